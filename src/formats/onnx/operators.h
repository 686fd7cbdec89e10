#pragma once

#include <string_view>

#include "formats/onnx/source.h"

namespace ferrule::onnx {

/// The rule for an operator type; null for a type that Ferrule lacks.
const LoweringRule* find_rule(std::string_view type);

}  // namespace ferrule::onnx
