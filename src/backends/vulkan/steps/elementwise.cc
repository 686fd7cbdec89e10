// Steps for unary and binary functions, and for conversions.
#include "backends/vulkan/steps/elementwise.h"

#include "backends/vulkan/steps/byte_tables.h"
#include "backends/vulkan/steps/exact.h"
#include "base/arithmetic.h"
#include "graph/node_operands.h"
#include "ops/core/numeric_types.h"
#include "ops/elementwise/binary.h"
#include "ops/quantization/convert.h"

namespace ferrule::vulkan {
namespace {

bool takes_a_byte_table(const Graph& graph, const Node& node) {
  const DType to = graph.info(node.outputs[0]).dtype;
  return dtype_size(graph.info(node.inputs[0]).dtype) == 1 && host_format(to) && to != DType::int64;
}

bool keeps_floats(const Graph& graph, const Node& node) {
  return graph.info(node.inputs[0]).dtype == DType::float32 &&
         graph.info(node.outputs[0]).dtype == DType::float32;
}

Refusal refuse_unary(const Candidate& candidate) {
  const Node& node = candidate.node;
  if (takes_a_byte_table(candidate.graph, node)) return refuse_byte_table(candidate);
  const auto* unary = node.op.as<ops::Unary>();
  if (!keeps_floats(candidate.graph, node)) {
    return unary == nullptr ? refuse_conversion(candidate) : candidate.refuse_types();
  }
  if (unary != nullptr && !function_of(unary->kind)) return "no shader computes this function";
  return std::nullopt;
}

std::string make_unary(StepBuilder& builder, const Node& node) {
  if (takes_a_byte_table(builder.graph(), node)) return make_byte_table(builder, node);
  if (!keeps_floats(builder.graph(), node)) return make_conversion(builder, node);
  const Operand from = builder.input(node.inputs[0]);
  const Operand to = builder.output(node.outputs[0]);
  if (const auto* unary = node.op.as<ops::Unary>()) {
    dispatch_unary(builder, to, from, function_of(unary->kind).value_or(Function{}), unary->alpha);
  } else {
    dispatch_unary(builder, to, from, {});
  }
  return "unary";
}

constexpr int kNoOperation = -1;

int operation_of(ops::BinaryKind kind, bool quantized) {
  using enum ops::BinaryKind;
  // clang-format off
  switch (kind) {
    case add:                return kAdd;
    case maximum:            return kMaximum;
    case minimum:            return kMinimum;
    case mul:                return kMultiply;
    case prelu:              return kPrelu;
    case sub:                return kSubtract;
    case div:                return quantized ? kNoOperation : kDivide;
    case pow:                return quantized ? kNoOperation : kPower;
    case squared_difference: return quantized ? kNoOperation : kSquaredDifference;
    default:                 return kNoOperation;
  }
  // clang-format on
}

/// Whether binary.comp computes the node. For bytes it may otherwise look the results up.
bool has_arithmetic(const ops::Binary& binary, const TensorInfo& output) {
  const bool quantized = ops::is_8_bit(output.dtype) && output.is_quantized();
  return (output.dtype == DType::float32 || (quantized && !binary.goes_through_float32)) &&
         operation_of(binary.kind, quantized) != kNoOperation;
}

Refusal refuse_binary(const Candidate& candidate) {
  using enum ops::BinaryKind;
  const auto& binary = candidate.node.op.get<ops::Binary>();
  const DType dtype = candidate.output().dtype;
  if (has_arithmetic(binary, candidate.output())) return std::nullopt;
  if (dtype != DType::float32 && dtype_size(dtype) > 1) return refuse_integer_arithmetic(candidate);
  const bool may_fail = binary.kind == div || binary.kind == floor_div ||
                        binary.kind == floor_mod || binary.kind == truncated_mod;
  if (dtype == DType::float32 || may_fail) return "no shader computes this function";
  return std::nullopt;
}

void add_quantization(const Operands& operands, int operation, BinaryParameters& parameters) {
  if (operation == kMaximum || operation == kMinimum) {  // These compare the stored values.
    parameters.limits.zero = 0;
    return;
  }
  parameters.a_zero = operands.input(0).quantization.zero_point();
  parameters.b_zero = operands.input(1).quantization.zero_point();
  if (operation == kMultiply || operation == kPrelu) {
    parameters.multiplier = multiplier_of(ops::product_multiplier(operands));
    parameters.a_multiplier =
        multiplier_of(ops::float32_ratio(operands.input(0), operands.output()));
    return;
  }
  const auto sum = ops::QuantizedAdd::from(operands);
  parameters.a_multiplier = multiplier_of(sum.left);
  parameters.b_multiplier = multiplier_of(sum.right);
  parameters.multiplier = multiplier_of(sum.output);
  parameters.left_shift = sum.left_shift;
}

void dispatch_pairs(StepBuilder& builder, bool quantized, int operation,
                    const std::array<Operand, 3>& operands, const BinaryParameters& parameters,
                    bool is_aligned) {
  builder.dispatch({{"binary", quantized},
                    {flag(parameters.loops.rank == 1 || is_aligned), operation},
                    {operands[0], operands[1], operands[2]},
                    parameter_bytes(parameters),
                    groups_for(divide_up(parameters.loops.count, 4)),
                    2});
}

std::string make_binary(StepBuilder& builder, const Node& node) {
  const auto& binary = node.op.get<ops::Binary>();
  const TensorInfo& output = builder.info(node.outputs[0]);
  if (!has_arithmetic(binary, output)) {
    return dtype_size(output.dtype) == 1 ? make_pair_table(builder, node)
                                         : make_integer_arithmetic(builder, node);
  }
  const Limits limits = limits_of(binary.activation, output);
  const Operand to = builder.output(node.outputs[0]);
  const Operand a = builder.input(node.inputs[0]);
  if (is_squaring_power(builder.graph(), node)) {
    dispatch_unary(builder, to, a, {kSquare, limits});
    return "unary";
  }
  const bool quantized = output.is_quantized();
  const int operation = operation_of(binary.kind, quantized);
  BinaryParameters parameters{
      broadcast_loops(output.shape, builder.info(node.inputs[0]).shape.extents(),
                      builder.info(node.inputs[1]).shape.extents()),
      limits};
  if (quantized) {
    add_quantization(NodeOperands(builder.graph(), node).view(), operation, parameters);
  }
  dispatch_pairs(
      builder, quantized, operation, {to, a, builder.input(node.inputs[1])}, parameters,
      parameters.loops.axes[0].dimension % 4 == 0 && builder.keeps_alignment(node.outputs[0]));
  return "binary";
}

}  // namespace

void dispatch_unary(StepBuilder& builder, const Operand& to, const Operand& from,
                    const Function& function, float alpha) {
  builder.dispatch({{"unary"},
                    {function.code},
                    {to, from},
                    parameter_bytes(UnaryParameters{function.limits, narrow(from.elements), alpha}),
                    groups_for(divide_up(from.elements, 4))});
}

void dispatch_binary(StepBuilder& builder, int operation, const Operand& to, const Operand& a,
                     const Operand& b, const Loops& loops) {
  dispatch_pairs(builder, /*quantized=*/false, operation, {to, a, b}, {loops, no_limits()},
                 /*is_aligned=*/false);
}

bool is_squaring_power(const Graph& graph, const Node& node) {
  const auto* binary = node.op.as<ops::Binary>();
  return binary != nullptr && binary->kind == ops::BinaryKind::pow &&
         scalar_constant(graph, node.inputs[1]) == 2.0F;
}

const StepMaker kUnaryFunctions = {[](const Op& op) { return op.is<ops::Unary, ops::Convert>(); },
                                   refuse_unary, make_unary};
const StepMaker kBinaryFunctions = {[](const Op& op) { return op.is<ops::Binary>(); },
                                    refuse_binary, make_binary};

}  // namespace ferrule::vulkan
