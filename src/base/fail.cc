#include "base/fail.h"

#include <fmt/format.h>

namespace ferrule {

void throw_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

std::string quote(std::string_view text) { return fmt::format("{:?}", text); }

std::string printable(std::string_view text) {
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace ferrule
