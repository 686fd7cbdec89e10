// Reading a number whatever the locale, on every system's C++ library.
#pragma once

#include <charconv>
#include <string_view>
#include <version>

#if !defined(__cpp_lib_to_chars)
#include <locale>
#include <sstream>
#endif

namespace ferrule::platform {

/// Whether all of `text` is one decimal number that `value` holds.
template <typename T>
bool read_number(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

#if !defined(__cpp_lib_to_chars)
// The libc++ of Emscripten and of macOS has from_chars() only for integers.
inline bool read_number(std::string_view text, double& value) {
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  return stream >> std::noskipws >> value && stream.eof();
}
#endif

}  // namespace ferrule::platform
