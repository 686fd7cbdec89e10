#include "formats/paddle/description.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "formats/limits.h"

namespace ferrule::paddle {
namespace {

constexpr std::array kElementTypes = {
    ElementType{0, "bool", "0.t_bool", 1, DType::boolean},
    ElementType{1, "int16", "0.t_i16", 2, DType::int16},
    ElementType{2, "int32", "0.t_i32", 4, DType::int32},
    ElementType{3, "int64", "0.t_i64", 8, DType::int64},
    ElementType{4, "float16", "0.t_f16", 2, DType::float16},
    ElementType{5, "float32", "0.t_f32", 4, DType::float32},
    ElementType{6, "float64", "0.t_f64", 8, DType::float64},
    ElementType{20, "uint8", "0.t_ui8", 1, DType::uint8},
    ElementType{21, "int8", "0.t_i8", 1, DType::int8},
    ElementType{22, "bfloat16", "0.t_bf16", 2, std::nullopt},
    ElementType{23, "complex64", "0.t_c64", 8, std::nullopt},
    ElementType{24, "complex128", "0.t_c128", 16, std::nullopt},
    ElementType{32, "float8_e4m3fn", "0.t_f8e4m3fn", 1, std::nullopt},
    ElementType{33, "float8_e5m2", "0.t_f8e5m2", 1, std::nullopt},
};

}  // namespace

const ElementType* type_with_code(int64_t code) noexcept {
  for (const ElementType& type : kElementTypes) {
    if (type.code == code) return &type;
  }
  return nullptr;
}

const ElementType* type_with_name(std::string_view name_or_tag) noexcept {
  for (const ElementType& type : kElementTypes) {
    if (type.name == name_or_tag || type.tag == name_or_tag) return &type;
  }
  return nullptr;
}

std::string TensorType::problem() const {
  if (element == nullptr) return "is not a dense tensor of numbers";
  if (!element->dtype) return fmt::format("has the type {}", element->name);
  if (dimensions.size() > kMaxRank) {
    return fmt::format("has {} axes, over the limit of {}", dimensions.size(), kMaxRank);
  }
  return {};
}

std::optional<lowering::PartialInfo> TensorType::info() const {
  if (!problem().empty()) return std::nullopt;
  Index index;
  for (const int64_t dimension : dimensions) index.push_back(std::max(dimension, lowering::kFree));
  return lowering::PartialInfo{*element->dtype, index, {}};
}

size_t Description::add(Variable variable) {
  check_count(variables.size() + 1, kMaxTensors, "variables or more");
  variables.push_back(std::move(variable));
  return variables.size() - 1;
}

void Description::add(Operator op) {
  check_count(operators.size() + 1, kMaxOperators, "operators or more");
  operators.push_back(std::move(op));
}

VariableIds in_order(std::vector<Port> ports) {
  std::ranges::stable_sort(ports, {}, &Port::column);
  VariableIds variables;
  for (const Port& port : ports) variables.push_back(port.variable);
  return variables;
}

}  // namespace ferrule::paddle
