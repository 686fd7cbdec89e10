#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "ferrule/error.h"

namespace ferrule {

[[noreturn]] void throw_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args);

/// Throws an Error with a formatted message.
template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw_formatted(code, format, fmt::make_format_args(args...));
}

/// Text from a model or a user in double quotes, with control characters and invalid UTF-8 escaped,
/// so that it cannot steer a terminal. Every such text in a message goes through here.
std::string quote(std::string_view text);
/// quote() without the quotation marks, for untrusted text that stands in a place of its own.
std::string printable(std::string_view text);

/// The quoted `name`s of `items`, for a message that says what there is to choose from.
template <typename Items>
std::string list_names(const Items& items) {
  std::string list;
  for (const auto& item : items) list += (list.empty() ? "" : ", ") + quote(item.name);
  return list.empty() ? "none" : list;
}

}  // namespace ferrule
