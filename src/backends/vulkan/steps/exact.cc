#include "backends/vulkan/steps/exact.h"

#include <bit>
#include <cmath>
#include <limits>

#include "backends/vulkan/steps/byte_tables.h"
#include "backends/vulkan/steps/shader_parameters.h"
#include "base/arithmetic.h"
#include "ops/core/numeric_types.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/quantization/convert.h"

namespace ferrule::vulkan {
namespace {

/// Whether wide.glsl reads and orders the type's stored values rightly.
bool is_signed_or_byte(DType dtype) {
  return host_format(dtype) && dtype != DType::uint32 && dtype != DType::float32;
}

/// For the shaders that include elements.glsl.
void dispatch_elements(StepBuilder& builder, const Node& node, Dispatch dispatch,
                       ElementParameters parameters = {}) {
  dispatch.operands[0] = builder.output(node.outputs[0]);
  std::array<Index, 3> extents;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    dispatch.operands[i + 1] = builder.input(node.inputs[i]);
    extents[i] = builder.info(node.inputs[i]).shape.extents();
  }
  const Shape& shape = builder.info(node.outputs[0]).shape;
  if (const auto* select = node.op.as<ops::Select>(); select != nullptr && select->by_rows) {
    if (extents[0].rank() > shape.rank()) extents[0] = {};
    while (extents[0].rank() < shape.rank()) extents[0].push_back(1);
    extents[1] = extents[2] = shape.extents();
  }
  parameters.loops = broadcast_loops(shape, extents[0], extents[1], extents[2]);
  dispatch.parameters = parameter_bytes(parameters);
  dispatch.groups = groups_for(divide_up(parameters.loops.count, 4));
  dispatch.turns = 8;
  builder.dispatch(std::move(dispatch));
}

std::optional<int> integer_operation(ops::BinaryKind kind) {
  using enum ops::BinaryKind;
  // clang-format off
  switch (kind) {
    case add:           return kAdd;
    case div:           return kDivide;
    case floor_div:     return kFloorDivide;
    case floor_mod:     return kFloorRemainder;
    case maximum:       return kMaximum;
    case minimum:       return kMinimum;
    case mul:           return kMultiply;
    case sub:           return kSubtract;
    case truncated_mod: return kRemainder;
    default:            return std::nullopt;
  }
  // clang-format on
}

int outcomes_of(ops::Relation relation) {
  using enum ops::Relation;
  // clang-format off
  switch (relation) {
    case equal:         return kEqual;
    case greater:       return kGreater;
    case greater_equal: return kGreater | kEqual;
    case less:          return kLess;
    case less_equal:    return kLess | kEqual;
    case not_equal:     break;
  }
  // clang-format on
  return kLess | kGreater | kUnordered;
}

Refusal refuse_comparison(const Candidate& candidate) {
  const TensorInfo& input = candidate.input(0);
  const bool is_plain = is_signed_or_byte(input.dtype) && !input.is_quantized();
  if (is_plain || input.dtype == DType::float32 || dtype_size(input.dtype) == 1)
    return std::nullopt;
  return candidate.refuse_types();
}

std::string make_comparison(StepBuilder& builder, const Node& node) {
  const TensorInfo& input = builder.info(node.inputs[0]);
  if (input.is_quantized() || input.dtype == DType::boolean) return make_pair_table(builder, node);
  dispatch_elements(builder, node, {{"compare"}, {flag(input.dtype == DType::float32)}},
                    {.relation = outcomes_of(node.op.get<ops::Compare>().relation)});
  return "compare";
}

Refusal refuse_selection(const Candidate& candidate) {
  return host_format(candidate.output().dtype) ? std::nullopt : candidate.refuse_types();
}

std::string make_selection(StepBuilder& builder, const Node& node) {
  dispatch_elements(builder, node, {{"select"}});
  return "select";
}

ElementParameters range_of(DType dtype) {
  ElementParameters parameters{};
  ops::visit_among<int8_t, uint8_t, int16_t, int32_t>(dtype, [&]<typename T>(T) {
    parameters.lowest = int{std::numeric_limits<T>::min()};
    parameters.highest = int{std::numeric_limits<T>::max()};
  });
  return parameters;
}

/// The inverse of float_rank() in wide.glsl.
float float_of_rank(int64_t rank) {
  return std::copysign(std::bit_cast<float>(static_cast<int32_t>(std::abs(rank))),
                       static_cast<float>(rank));
}

/// The table that cast.comp describes. Quantizing is monotonic, so bisection finds its steps.
std::vector<int32_t> quantization_steps(const Op& op, const TensorInfo& to) {
  const TensorInfo from{DType::float32};
  const std::array<const TensorInfo*, 2> infos = {&from, &to};
  const auto quantized = [&](float value) {
    const auto* input = reinterpret_cast<const std::byte*>(&value);
    std::byte result{};
    std::byte* output = &result;
    static_cast<void>(evaluate(
        op, {{std::span(infos).first(1), std::span(infos).last(1)}, {&input, 1}, {&output, 1}}));
    return to.dtype == DType::int8 ? int{static_cast<int8_t>(result)} : static_cast<int>(result);
  };
  std::vector<int32_t> steps = {quantized(std::numeric_limits<float>::quiet_NaN())};
  const int64_t infinity = std::bit_cast<int32_t>(std::numeric_limits<float>::infinity());
  const ElementParameters range = range_of(to.dtype);
  int64_t low = -infinity;
  for (int wanted = range.lowest + 1; wanted <= range.highest; ++wanted) {
    for (int64_t high = infinity; low < high;) {
      const int64_t middle = (low + high) >> 1;
      if (quantized(float_of_rank(middle)) >= wanted) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    steps.push_back(narrow(low));
  }
  return steps;
}

}  // namespace

Refusal refuse_integer_arithmetic(const Candidate& candidate) {
  const auto& binary = candidate.node.op.get<ops::Binary>();
  if (!is_signed_or_byte(candidate.output().dtype) || candidate.output().is_quantized()) {
    return candidate.refuse_types();
  }
  if (!integer_operation(binary.kind) || binary.activation != Activation::none) {
    return "no shader computes this function";
  }
  return std::nullopt;
}

std::string make_integer_arithmetic(StepBuilder& builder, const Node& node) {
  const int operation = integer_operation(node.op.get<ops::Binary>().kind).value_or(kAdd);
  Dispatch dispatch{{"integer"}, {operation}};
  dispatch.operands[3] = builder.fault(ops::kDivisionByZero);
  dispatch_elements(builder, node, std::move(dispatch));
  return "integer";
}

Refusal refuse_conversion(const Candidate& candidate) {
  const DType from = candidate.input(0).dtype;
  const TensorInfo& to = candidate.output();
  const auto is_known = [](DType dtype) {
    return is_signed_or_byte(dtype) || dtype == DType::float32;
  };
  const ops::ConvertKind kind = candidate.node.op.get<ops::Convert>().kind;
  const bool casts = kind == ops::ConvertKind::cast && is_known(from) && is_known(to.dtype);
  const bool quantizes = kind == ops::ConvertKind::quantize && from == DType::float32 &&
                         ops::is_8_bit(to.dtype) && !to.quantization.is_per_channel();
  return casts || quantizes ? std::nullopt : candidate.refuse_types();
}

std::string make_conversion(StepBuilder& builder, const Node& node) {
  const DType from = builder.info(node.inputs[0]).dtype;
  TensorInfo to = builder.info(node.outputs[0]);
  Dispatch dispatch{{"cast"}};
  int conversion = from == DType::float32 ? kToInteger : kKeepBits;
  if (to.dtype == DType::float32) conversion = kToFloat;
  if (to.dtype == DType::boolean || from == DType::boolean) conversion = kToBoolean;
  if (node.op.get<ops::Convert>().kind == ops::ConvertKind::quantize) {
    conversion = kQuantize;
    to.shape = {};
    std::string key = to_string(node.op);
    append_key(key, to);
    dispatch.operands[2].constant = builder.constants().get(
        {}, std::move(key), [&] { return Packed{bytes_of(quantization_steps(node.op, to))}; });
  }
  dispatch.options = {conversion, flag(from == DType::float32)};
  dispatch_elements(builder, node, std::move(dispatch), range_of(to.dtype));
  return conversion == kQuantize ? "quantize" : "cast";
}

const StepMaker kComparisons = {[](const Op& op) { return op.is<ops::Compare>(); },
                                refuse_comparison, make_comparison};
const StepMaker kSelections = {[](const Op& op) { return op.is<ops::Select>(); }, refuse_selection,
                               make_selection};

}  // namespace ferrule::vulkan
