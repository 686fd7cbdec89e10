#include "backends/cpu/elementwise/maps.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/core/element.h"
#include "backends/cpu/core/scaling.h"
#include "graph/node_operands.h"
#include "kernels/core/dispatch.h"
#include "kernels/elementwise/cast.h"
#include "kernels/elementwise/convert.h"
#include "kernels/elementwise/exact.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/requantize.h"

namespace ferrule::cpu {
namespace {

/// The profile writes a kernel's name with hyphens.
std::string step_name(std::string_view op_name) {
  std::string name(op_name);
  std::ranges::replace(name, '_', '-');
  return name;
}

std::optional<UnaryMap> float_function(kernels::Isa isa, const Op& op) {
  const auto clamp = [&](float min, float max) {
    return UnaryMap{step_name(op.name()),
                    kernels::get<kernels::UnaryKernels>(isa).clamp,
                    {.min = min, .max = max}};
  };
  const auto& unary = op.get<ops::Unary>();
  if (unary.kind == ops::UnaryKind::relu) return clamp(0, std::numeric_limits<float>::infinity());
  if (unary.kind == ops::UnaryKind::relu6) return clamp(0, 6);
  if (unary.kind == ops::UnaryKind::relu_0_to_1) return clamp(0, 1);
  if (unary.kind == ops::UnaryKind::relu_n1_to_1) return clamp(-1, 1);
  std::optional<UnaryMap> map = named_unary_map(isa, op.name());
  if (map) map->params.scale = unary.alpha;
  return map;
}

std::optional<UnaryMap> plain_cast(kernels::Isa isa, DType input, DType output) {
  const auto from = element_of(input);
  const auto to = element_of(output);
  const kernels::UnaryFunction function =
      from && to ? kernels::get<kernels::CastKernels>(isa).find(*from, *to) : nullptr;
  return function == nullptr ? std::nullopt : std::optional(UnaryMap{"cast", function, {}, 2});
}

bool is_symmetric_int16(const TensorInfo& info) {
  return info.dtype == DType::int16 && info.quantization.zero_point() == 0;
}

std::optional<UnaryMap> conversion(kernels::Isa isa, const ops::Convert& convert,
                                   const TensorInfo& input, const TensorInfo& output) {
  const auto& table = kernels::get<kernels::ConvertKernels>(isa);
  const ops::ConvertKind kind = convert.kind;
  if (input.quantization.is_per_channel() || output.quantization.is_per_channel()) return {};
  if (is_bytes(input) && output.dtype == DType::float32) {
    const TensorInfo source = kind == ops::ConvertKind::cast ? TensorInfo{input.dtype} : input;
    return UnaryMap{"dequantize",
                    table.dequantize,
                    {.scale = source.quantization.scale(), .input = byte_input(source)}};
  }
  if (kind == ops::ConvertKind::quantize && input.dtype == DType::float32 && is_bytes(output)) {
    const kernels::ByteOutput byte_format = output_stage(output, Activation::none).bytes;
    return UnaryMap{"quantize",
                    convert.ties_to_even ? table.quantize_to_even : table.quantize,
                    {.scale = output.quantization.scale(), .output = byte_format},
                    4};
  }
  if (kind == ops::ConvertKind::cast || input.dtype == DType::float16)
    return plain_cast(isa, input.dtype, output.dtype);
  const auto& casts = kernels::get<kernels::CastKernels>(isa);
  if (is_symmetric_int16(input) && output.dtype == DType::float32)
    return UnaryMap{"dequantize", casts.dequantize_i16, {.scale = input.quantization.scale()}};
  if (input.dtype == DType::float32 && is_symmetric_int16(output)) {
    return UnaryMap{"quantize",
                    convert.ties_to_even ? casts.quantize_i16_to_even : casts.quantize_i16,
                    {.scale = output.quantization.scale()},
                    4};
  }
  return {};
}

std::optional<BinaryMap> float_pairs(kernels::Isa isa, ops::BinaryKind kind) {
  const auto& table = kernels::get<kernels::FloatBinaryKernels>(isa);
  switch (kind) {
    case ops::BinaryKind::add:
      return BinaryMap{"add", table.add};
    case ops::BinaryKind::div:
      return BinaryMap{"div", table.div, {}, 4};
    case ops::BinaryKind::maximum:
      return BinaryMap{"maximum", table.max};
    case ops::BinaryKind::minimum:
      return BinaryMap{"minimum", table.min};
    case ops::BinaryKind::mul:
      return BinaryMap{"mul", table.mul};
    case ops::BinaryKind::pow:
      return BinaryMap{"pow", table.pow, {}, 150};
    case ops::BinaryKind::prelu:
      return BinaryMap{"prelu", table.prelu};
    case ops::BinaryKind::squared_difference:
      return BinaryMap{"squared-difference", table.squared_difference};
    case ops::BinaryKind::sub:
      return BinaryMap{"sub", table.sub};
    default:
      return {};
  }
}

/// Gives `map` the inputs' zero points and `count` empty scale blocks.
std::byte* prepare_bytes(BinaryMap& map, const Operands& operands, size_t count, size_t lanes) {
  auto blocks = std::make_shared<AlignedBuffer>(count * kernels::scale_block_bytes(lanes));
  map.params = {.left = byte_input(operands.input(0)),
                .right = byte_input(operands.input(1)),
                .scales = blocks->data()};
  map.storage = blocks;
  return blocks->data();
}

std::optional<BinaryMap> quantized_sum(kernels::Isa isa, const Operands& operands, bool subtract) {
  constexpr int kShift = ops::QuantizedAdd::kLeftShift;
  const auto sum = ops::QuantizedAdd::from(operands);
  if (!fits_kernels(sum.output, 255 << kShift)) return {};
  const size_t lanes = kernels::lanes_of(isa);
  BinaryMap map{
      subtract ? "sub" : "add", kernels::get<kernels::QuantizedBinaryKernels>(isa).add, {}, 4};
  std::byte* blocks = prepare_bytes(map, operands, 3, lanes);
  const size_t block_bytes = kernels::scale_block_bytes(lanes);
  ScaleBlock(blocks, lanes).set_all(sum.output);
  ScaleBlock(blocks + block_bytes, lanes).set_all(sum.left, 0, kShift);
  ScaleBlock(blocks + 2 * block_bytes, lanes).set_all(sum.right, 0, kShift);

  const double output_scale = operands.output().quantization.scale();
  const double left = operands.input(0).quantization.scale() / output_scale;
  const double right = operands.input(1).quantization.scale() / output_scale;
  // Before its last rounding, the exact sum is within four of its own fine steps of the real one:
  // one for each input's rescaling, one for its first rounding, and less for the multipliers'
  // precision. The estimate rounds a scale, two products and a sum.
  const double fine_step = std::ldexp(2 * std::max(left, right), -kShift);
  const double estimate_error = 6 * kUnitRoundoff * (255 * (left + right) + 1);
  map.params.left_scale = static_cast<float>(left);
  map.params.right_scale = static_cast<float>(subtract ? -right : right);
  map.params.safe_distance = static_cast<float>(0.5 - 4 * fine_step - estimate_error);
  map.params.subtract = subtract;
  map.estimate = kernels::get<kernels::QuantizedBinaryKernels>(isa).estimate_add;
  return map;
}

/// Rounding twice is rounding once after `offset` is added away from zero.
void set_estimate(ops::FixedMultiplier multiplier, float& scale, float& offset) {
  scale = std::ldexp(static_cast<float>(multiplier.mantissa), multiplier.shift - 31);
  offset = multiplier.shift < 0 ? std::ldexp(1.0F, multiplier.shift - 1) : 0;
}

std::optional<BinaryMap> quantized_product(kernels::Isa isa, const Operands& operands) {
  const ops::FixedMultiplier multiplier = ops::product_multiplier(operands);
  if (!fits_kernels(multiplier, 255 * 255)) return {};
  const size_t lanes = kernels::lanes_of(isa);
  BinaryMap map{"mul", kernels::get<kernels::QuantizedBinaryKernels>(isa).mul, {}, 6};
  ScaleBlock(prepare_bytes(map, operands, 1, lanes), lanes).set_all(multiplier);
  map.estimate = kernels::get<kernels::QuantizedBinaryKernels>(isa).estimate_mul;
  set_estimate(multiplier, map.params.left_scale, map.params.product_offset);
  return map;
}

std::optional<BinaryMap> quantized_prelu(kernels::Isa isa, const Operands& operands) {
  const ops::FixedMultiplier product = ops::product_multiplier(operands);
  const ops::FixedMultiplier ratio = ops::float32_ratio(operands.input(0), operands.output());
  if (!fits_kernels(product, 255 * 255) || !fits_kernels(ratio, 255)) return {};
  const size_t lanes = kernels::lanes_of(isa);
  BinaryMap map{"prelu", kernels::get<kernels::QuantizedBinaryKernels>(isa).prelu, {}, 9};
  std::byte* blocks = prepare_bytes(map, operands, 2, lanes);
  ScaleBlock(blocks, lanes).set_all(product);
  ScaleBlock(blocks + kernels::scale_block_bytes(lanes), lanes).set_all(ratio);
  map.estimate = kernels::get<kernels::QuantizedBinaryKernels>(isa).estimate_prelu;
  set_estimate(product, map.params.left_scale, map.params.product_offset);
  set_estimate(ratio, map.params.right_scale, map.params.positive_offset);
  return map;
}

/// For a function of the stored values that has no rounding and no clamp.
std::optional<BinaryMap> exact_pairs(kernels::Isa isa, const Op& op, DType dtype) {
  const auto function =
      find_kernel(kernels::get<kernels::ExactKernels>(isa).binary, op.name(), dtype);
  return function == nullptr ? std::nullopt : std::optional(BinaryMap{op.name(), function});
}

BinaryMap through_floats(kernels::Isa isa, const Operands& operands, ops::BinaryKind kind) {
  const auto& table = kernels::get<kernels::QuantizedBinaryKernels>(isa);
  const bool multiplies = kind == ops::BinaryKind::mul;
  const bool subtracts = kind == ops::BinaryKind::sub;
  const float right_scale = operands.input(1).quantization.scale();
  return {multiplies ? "mul" : (subtracts ? "sub" : "add"),
          multiplies ? table.mul_through_f32 : table.add_through_f32,
          {.left = byte_input(operands.input(0)),
           .right = byte_input(operands.input(1)),
           .left_scale = operands.input(0).quantization.scale(),
           .right_scale = subtracts ? -right_scale : right_scale,
           .output_scale = operands.output().quantization.scale()},
          5};
}

}  // namespace

std::optional<UnaryMap> named_unary_map(kernels::Isa isa, std::string_view name) {
  const kernels::NamedUnaryFunction* found = kernels::get<kernels::UnaryKernels>(isa).find(name);
  if (found == nullptr) return {};
  return UnaryMap{step_name(name), found->function, {}, found->cycles_per_vector};
}

std::optional<UnaryMap> unary_map(kernels::Isa isa, const Graph& graph, const Node& node) {
  const TensorInfo& output = graph.info(node.outputs[0]);
  if (const auto* convert = node.op.as<ops::Convert>()) {
    return conversion(isa, *convert, graph.info(node.inputs[0]), output);
  }
  if (!node.op.is<ops::Unary>() || output.is_quantized()) return {};
  if (output.dtype == DType::float32) return float_function(isa, node.op);
  const auto function =
      find_kernel(kernels::get<kernels::ExactKernels>(isa).unary, node.op.name(), output.dtype);
  if (function == nullptr) return {};
  return UnaryMap{step_name(node.op.name()), function};
}

std::optional<BinaryMap> binary_map(kernels::Isa isa, const Graph& graph, const Node& node) {
  const auto* binary = node.op.as<ops::Binary>();
  if (binary == nullptr) {
    if (!node.op.is<ops::Compare>() || graph.info(node.inputs[0]).is_quantized()) return {};
    return exact_pairs(isa, node.op, graph.info(node.inputs[0]).dtype);
  }
  const TensorInfo& output = graph.info(node.outputs[0]);
  const ops::BinaryKind kind = binary->kind;
  const bool picks = kind == ops::BinaryKind::maximum || kind == ops::BinaryKind::minimum;
  if (!is_float(output.dtype) && (picks || !output.is_quantized())) {
    if (binary->activation != Activation::none) return {};
    return exact_pairs(isa, node.op, output.dtype);
  }
  const NodeOperands operands(graph, node);
  std::optional<BinaryMap> map;
  if (output.dtype == DType::float32) {
    map = float_pairs(isa, kind);
  } else if (is_bytes(output) && binary->goes_through_float32) {
    map = through_floats(isa, operands.view(), kind);
  } else if (is_bytes(output) && (kind == ops::BinaryKind::add || kind == ops::BinaryKind::sub)) {
    map = quantized_sum(isa, operands.view(), kind == ops::BinaryKind::sub);
  } else if (is_bytes(output) && kind == ops::BinaryKind::mul) {
    map = quantized_product(isa, operands.view());
  } else if (is_bytes(output) && kind == ops::BinaryKind::prelu) {
    map = quantized_prelu(isa, operands.view());
  }
  if (map) map->params.stage = output_stage(output, binary->activation);
  return map;
}

}  // namespace ferrule::cpu
