#include "backends/cpu/elementwise/maps.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/core/scaling.h"
#include "graph/node_operands.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/requantize.h"

namespace ferrule::cpu {
namespace {

using kernels::KernelTable;

std::optional<UnaryMap> float_function(const KernelTable& table, const ops::Unary& unary) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  switch (unary.kind) {
    case ops::UnaryKind::abs:
      return UnaryMap{"abs", table.abs};
    case ops::UnaryKind::elu:
      return UnaryMap{"elu", table.elu, {}, 7};
    case ops::UnaryKind::erf:
      return UnaryMap{"erf", table.erf, {}, 8};
    case ops::UnaryKind::exp:
      return UnaryMap{"exp", table.exp, {}, 7};
    case ops::UnaryKind::gelu:
      return UnaryMap{"gelu", table.gelu, {}, 9};
    case ops::UnaryKind::gelu_tanh:
      return UnaryMap{"gelu-tanh", table.gelu_tanh, {}, 9};
    case ops::UnaryKind::hard_swish:
      return UnaryMap{"hard-swish", table.hard_swish, {}, 2};
    case ops::UnaryKind::leaky_relu:
      return UnaryMap{"leaky-relu", table.leaky_relu, {.scale = unary.alpha}};
    case ops::UnaryKind::log:
      return UnaryMap{"log", table.log, {}, 9};
    case ops::UnaryKind::logistic:
      return UnaryMap{"logistic", table.logistic, {}, 7};
    case ops::UnaryKind::neg:
      return UnaryMap{"neg", table.neg};
    case ops::UnaryKind::relu:
      return UnaryMap{"relu", table.clamp, {.min = 0, .max = kInfinity}};
    case ops::UnaryKind::relu6:
      return UnaryMap{"relu6", table.clamp, {.min = 0, .max = 6}};
    case ops::UnaryKind::relu_0_to_1:
      return UnaryMap{"relu-0-to-1", table.clamp, {.min = 0, .max = 1}};
    case ops::UnaryKind::relu_n1_to_1:
      return UnaryMap{"relu-n1-to-1", table.clamp, {.min = -1, .max = 1}};
    case ops::UnaryKind::rsqrt:
      return UnaryMap{"rsqrt", table.rsqrt, {}, 10};
    case ops::UnaryKind::sqrt:
      return UnaryMap{"sqrt", table.sqrt, {}, 5};
    case ops::UnaryKind::square:
      return UnaryMap{"square", table.square};
    case ops::UnaryKind::tanh:
      return UnaryMap{"tanh", table.tanh, {}, 7};
    default:
      return {};
  }
}

std::optional<UnaryMap> conversion(const KernelTable& table, const ops::Convert& convert,
                                   const TensorInfo& input, const TensorInfo& output) {
  const ops::ConvertKind kind = convert.kind;
  if (input.quantization.is_per_channel() || output.quantization.is_per_channel()) return {};
  if (is_bytes(input) && output.dtype == DType::float32) {
    const TensorInfo coding = kind == ops::ConvertKind::cast ? TensorInfo{input.dtype} : input;
    return UnaryMap{"dequantize",
                    table.dequantize,
                    {.scale = coding.quantization.scale(), .input = byte_input(coding)}};
  }
  if (kind == ops::ConvertKind::quantize && input.dtype == DType::float32 && is_bytes(output)) {
    const kernels::ByteOutput coding = output_stage(output, Activation::none).bytes;
    return UnaryMap{"quantize",
                    convert.ties_to_even ? table.quantize_to_even : table.quantize,
                    {.scale = output.quantization.scale(), .output = coding},
                    4};
  }
  return {};
}

std::optional<BinaryMap> float_pairs(const KernelTable& table, ops::BinaryKind kind) {
  switch (kind) {
    case ops::BinaryKind::add:
      return BinaryMap{"add", table.add_f32};
    case ops::BinaryKind::div:
      return BinaryMap{"div", table.div_f32, {}, 4};
    case ops::BinaryKind::maximum:
      return BinaryMap{"maximum", table.max_f32};
    case ops::BinaryKind::minimum:
      return BinaryMap{"minimum", table.min_f32};
    case ops::BinaryKind::mul:
      return BinaryMap{"mul", table.mul_f32};
    case ops::BinaryKind::prelu:
      return BinaryMap{"prelu", table.prelu_f32};
    case ops::BinaryKind::squared_difference:
      return BinaryMap{"squared-difference", table.squared_difference_f32};
    case ops::BinaryKind::sub:
      return BinaryMap{"sub", table.sub_f32};
    default:
      return {};
  }
}

/// Gives `map` the inputs' codings and `count` empty scale blocks.
std::byte* prepare_bytes(BinaryMap& map, const Operands& operands, size_t count, size_t lanes) {
  auto blocks = std::make_shared<AlignedBuffer>(count * kernels::scale_block_bytes(lanes));
  map.params = {.left = byte_input(operands.input(0)),
                .right = byte_input(operands.input(1)),
                .scales = blocks->data()};
  map.storage = blocks;
  return blocks->data();
}

std::optional<BinaryMap> quantized_sum(const KernelTable& table, const Operands& operands,
                                       bool subtract) {
  constexpr int kShift = ops::QuantizedAdd::kLeftShift;
  const auto sum = ops::QuantizedAdd::from(operands);
  if (!fits_kernels(sum.output, 255 << kShift)) return {};
  BinaryMap map{subtract ? "sub" : "add", table.add_q8, {}, 4};
  std::byte* blocks = prepare_bytes(map, operands, 3, table.lanes);
  const size_t block_bytes = kernels::scale_block_bytes(table.lanes);
  ScaleBlock(blocks, table.lanes).set_all(sum.output);
  ScaleBlock(blocks + block_bytes, table.lanes).set_all(sum.left, 0, kShift);
  ScaleBlock(blocks + 2 * block_bytes, table.lanes).set_all(sum.right, 0, kShift);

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
  return map;
}

std::optional<BinaryMap> quantized_product(const KernelTable& table, const Operands& operands) {
  const ops::FixedMultiplier multiplier = ops::product_multiplier(operands);
  if (!fits_kernels(multiplier, 255 * 255)) return {};
  BinaryMap map{"mul", table.mul_q8, {}, 6};
  ScaleBlock(prepare_bytes(map, operands, 1, table.lanes), table.lanes).set_all(multiplier);
  return map;
}

BinaryMap through_floats(const KernelTable& table, const Operands& operands, ops::BinaryKind kind) {
  const bool multiplies = kind == ops::BinaryKind::mul;
  const bool subtracts = kind == ops::BinaryKind::sub;
  const float right_scale = operands.input(1).quantization.scale();
  return {multiplies ? "mul" : (subtracts ? "sub" : "add"),
          multiplies ? table.mul_q8_through_f32 : table.add_q8_through_f32,
          {.left = byte_input(operands.input(0)),
           .right = byte_input(operands.input(1)),
           .left_scale = operands.input(0).quantization.scale(),
           .right_scale = subtracts ? -right_scale : right_scale,
           .output_scale = operands.output().quantization.scale()},
          5};
}

}  // namespace

std::optional<UnaryMap> unary_map(const KernelTable& table, const Graph& graph, const Node& node) {
  const TensorInfo& output = graph.info(node.outputs[0]);
  if (const auto* convert = node.op.as<ops::Convert>()) {
    return conversion(table, *convert, graph.info(node.inputs[0]), output);
  }
  const auto* unary = node.op.as<ops::Unary>();
  if (unary == nullptr || output.dtype != DType::float32) return {};
  return float_function(table, *unary);
}

std::optional<BinaryMap> binary_map(const KernelTable& table, const Graph& graph,
                                    const Node& node) {
  const auto* binary = node.op.as<ops::Binary>();
  if (binary == nullptr) return {};
  const NodeOperands operands(graph, node);
  const TensorInfo& output = graph.info(node.outputs[0]);
  const ops::BinaryKind kind = binary->kind;
  std::optional<BinaryMap> map;
  if (output.dtype == DType::float32) {
    map = float_pairs(table, kind);
  } else if (is_bytes(output) && binary->goes_through_float32) {
    map = through_floats(table, operands.view(), kind);
  } else if (is_bytes(output) && (kind == ops::BinaryKind::add || kind == ops::BinaryKind::sub)) {
    map = quantized_sum(table, operands.view(), kind == ops::BinaryKind::sub);
  } else if (is_bytes(output) && kind == ops::BinaryKind::mul) {
    map = quantized_product(table, operands.view());
  }
  if (map) map->params.stage = output_stage(output, binary->activation);
  return map;
}

}  // namespace ferrule::cpu
