// Numbers in the text of options and file headers.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "platform/numbers.h"

namespace ferrule {

/// Nothing unless all of `text` is one decimal number that T holds. The locale plays no part.
template <typename T>
std::optional<T> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  return platform::read_number(text, value) ? std::optional(value) : std::nullopt;
}

/// The pieces between separators, empty ones included.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

}  // namespace ferrule
