#pragma once

#include <string_view>

#include "formats/onnx/source.h"

namespace ferrule::onnx {

/// Null for a type that Ferrule lacks.
const LoweringRule* find_rule(std::string_view type);

}  // namespace ferrule::onnx
