#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/fail.h"
#include "base/file.h"

namespace ferrule::processing {

inline std::string_view as_text(std::span<const std::byte> bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline bool has_at(std::string_view text, size_t offset, std::string_view part) noexcept {
  return text.size() >= offset && text.substr(offset).starts_with(part);
}

/// Returns `decode(bytes of the file)`, and adds the file's name to its errors.
template <typename Decode>
auto read_file(const std::filesystem::path& path, Decode decode) {
  const auto file = FileBytes::map(path);
  try {
    return decode(file->bytes());
  } catch (const Error& error) {
    fail(error.code(), "cannot read {}: {}", quote(path.string()), error.what());
  }
}

}  // namespace ferrule::processing
