// Steps for unary and binary functions, and for conversions.
#include <algorithm>
#include <array>
#include <numeric>

#include "backends/vulkan/steps/shader_parameters.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
#include "graph/node_operands.h"
#include "ops/core/broadcast.h"
#include "ops/core/numeric_types.h"
#include "ops/elementwise/binary.h"
#include "ops/quantization/convert.h"

namespace ferrule::vulkan {
namespace {

/// The reference's result for each of the 256 input bytes; nothing if it reports an error for any.
std::optional<std::vector<std::byte>> byte_table(const Graph& graph, const Node& node) {
  std::array<uint8_t, 256> bytes{};
  std::iota(bytes.begin(), bytes.end(), uint8_t{0});
  TensorInfo from = graph.info(node.inputs[0]);
  TensorInfo to = graph.info(node.outputs[0]);
  from.shape = to.shape = Shape{std::ssize(bytes)};
  std::vector<std::byte> table(to.byte_size());
  const std::array<const TensorInfo*, 2> infos = {&from, &to};
  const auto* input = reinterpret_cast<const std::byte*>(bytes.data());
  std::byte* output = table.data();
  const EvalContext context{
      {std::span(infos).first(1), std::span(infos).last(1)}, {&input, 1}, {&output, 1}};
  return evaluate(node.op, context).ok() ? std::optional(table) : std::nullopt;
}

void dispatch_unary(StepBuilder& builder, const Node& node, const Function& function, float alpha) {
  const Operand input = builder.input(node.inputs[0]);
  builder.dispatch({.shader = Shader::unary,
                    .options = {function.code},
                    .operands = {builder.output(node.outputs[0]), input},
                    .parameters = parameter_bytes(
                        UnaryParameters{function.limits, narrow(input.elements), alpha}),
                    .groups = groups_for(divide_up(input.elements, 4))});
}

Refusal refuse_unary(const Candidate& candidate) {
  const TensorInfo& input = candidate.input(0);
  const TensorInfo& output = candidate.output();
  if (candidate.node.inputs.size() != 1 || candidate.node.outputs.size() != 1) {
    return "its parameters are known only at run time";
  }
  if (dtype_size(input.dtype) == 1 && host_format(output.dtype)) {
    if (input.quantization.is_per_channel() || output.quantization.is_per_channel()) {
      return "it has a scale for each channel";
    }
    if (!byte_table(candidate.graph, candidate.node)) {
      return "some input values are errors, which a shader cannot report";
    }
    return std::nullopt;
  }
  if (input.dtype != DType::float32 || output.dtype != DType::float32) {
    return candidate.refuse_types();
  }
  const auto* unary = candidate.node.op.as<ops::Unary>();
  if (unary != nullptr && !function_of(unary->kind)) return "no shader computes this function";
  return std::nullopt;
}

std::string make_unary(StepBuilder& builder, const Node& node) {
  if (builder.info(node.inputs[0]).dtype == DType::float32) {
    const auto* unary = node.op.as<ops::Unary>();
    if (unary == nullptr) {
      dispatch_unary(builder, node, {}, 0);
    } else {
      dispatch_unary(builder, node, function_of(unary->kind).value_or(Function{}), unary->alpha);
    }
    return "unary";
  }
  const Operand input = builder.input(node.inputs[0]);
  const Operand table =
      builder.table(byte_table(builder.graph(), node).value_or(std::vector<std::byte>{}),
                    host_format(builder.info(node.outputs[0]).dtype).value_or(kWord));
  builder.dispatch({.shader = Shader::look_up,
                    .operands = {builder.output(node.outputs[0]), input, table},
                    .parameters = parameter_bytes(UnaryParameters{.count = narrow(input.elements)}),
                    .groups = groups_for(divide_up(input.elements, 4))});
  return "table";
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

Refusal refuse_binary(const Candidate& candidate) {
  const bool quantized = candidate.output().is_quantized();
  if (!candidate.is_float_or_8_bit(2) || quantized != ops::is_8_bit(candidate.output().dtype)) {
    return candidate.refuse_types();
  }
  const auto& binary = candidate.node.op.get<ops::Binary>();
  if (operation_of(binary.kind, quantized) == kNoOperation) {
    return "no shader computes this function";
  }
  if (quantized && binary.goes_through_float32) {
    return "its bits depend on a division that Vulkan does not round exactly";
  }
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

/// Whether the node is pow(x, 2), which is how exporters write the square in a layer norm.
bool is_square(const Graph& graph, const Node& node) {
  const auto exponent = constant_input(graph, node, 1);
  return node.op.get<ops::Binary>().kind == ops::BinaryKind::pow && exponent &&
         exponent->element_count() == 1 && exponent->values<float>()[0] == 2;
}

std::string make_binary(StepBuilder& builder, const Node& node) {
  const auto& binary = node.op.get<ops::Binary>();
  const TensorInfo& output = builder.info(node.outputs[0]);
  const Limits limits = limits_of(binary.activation, output);
  if (is_square(builder.graph(), node)) {
    dispatch_unary(builder, node, {kSquare, limits}, 0);
    return "unary";
  }
  const int rank = output.shape.rank();
  const Index a = ops::broadcast_strides(builder.info(node.inputs[0]).shape.extents(), rank);
  const Index b = ops::broadcast_strides(builder.info(node.inputs[1]).shape.extents(), rank);
  std::vector<Loop> nest(rank);
  for (int axis = 0; axis < rank; ++axis) nest[axis] = {output.shape[axis], a[axis], b[axis]};

  const bool quantized = output.is_quantized();
  const int operation = operation_of(binary.kind, quantized);
  BinaryParameters parameters{loops_of(nest), limits};
  if (quantized)
    add_quantization(NodeOperands(builder.graph(), node).view(), operation, parameters);
  const Loops& loops = parameters.loops;
  builder.dispatch({Shader::binary,
                    quantized,
                    {flag(loops.rank == 1 || loops.axes[0].dimension % 4 == 0), operation},
                    {builder.output(node.outputs[0]), builder.input(node.inputs[0]),
                     builder.input(node.inputs[1])},
                    parameter_bytes(parameters),
                    groups_for(divide_up(loops.count, 4))});
  return "binary";
}

}  // namespace

const StepMaker kUnaryFunctions = {[](const Op& op) { return op.is<ops::Unary, ops::Convert>(); },
                                   refuse_unary, make_unary};
const StepMaker kBinaryFunctions = {[](const Op& op) { return op.is<ops::Binary>(); },
                                    refuse_binary, make_binary};

}  // namespace ferrule::vulkan
