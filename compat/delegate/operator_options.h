#pragma once

#include <string_view>

#include "description/description.h"

namespace ferrule::compat {

/// The options that a file would have for the builtin operator `name`, from the struct into which
/// LiteRT has parsed them.
fb::OptionsUnion operator_options(std::string_view name, const void* parsed);

}  // namespace ferrule::compat
