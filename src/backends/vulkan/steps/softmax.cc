// Softmax and its logarithm.
#include "ops/reduction/softmax.h"

#include "backends/vulkan/steps/elementwise.h"
#include "backends/vulkan/steps/rows.h"
#include "backends/vulkan/steps/step_maker.h"
#include "ops/reduction/integer_softmax.h"

namespace ferrule::vulkan {
namespace {

Refusal refuse_softmax(const Candidate& candidate) {
  if (candidate.input(0).dtype == DType::float32) return std::nullopt;
  if (!candidate.is_float_or_8_bit(1) || candidate.node.op.is<ops::LogSoftmax>()) {
    return candidate.refuse_types();
  }
  if (guard_less(kLongestRow, candidate.graph.dims(candidate.node.inputs[0]).back())) {
    return "its rows are too long for a shader's loops";
  }
  return std::nullopt;
}

/// For rows that are too long for one work group, each stage is a dispatch.
void dispatch_stages(StepBuilder& builder, const Node& node, float beta) {
  const Operand x = builder.input(node.inputs[0]);
  const int64_t length = builder.info(node.inputs[0]).shape.back();
  const int64_t rows = x.elements / length;
  const Loops by_row = loops_of({{rows, length, 1}, {length, 1, 0}});
  const auto reduced = [&](int operation, const Operand& from) {
    Operand to = builder.temporary(rows);
    dispatch_reduction(builder, row_reduction(operation, rows, length), to, from);
    return to;
  };
  const auto applied = [&](int function, const Operand& from) {
    Operand to = builder.temporary(from.elements);
    dispatch_unary(builder, to, from, {function});
    return to;
  };
  const Operand distances = builder.temporary(x.elements);
  dispatch_binary(builder, kSubtract, distances, x, reduced(kMaximum, x), by_row);
  const Operand exponents = builder.temporary(x.elements);
  dispatch_binary(builder, kMultiply, exponents, distances,
                  builder.table(bytes_of(std::vector{beta})), loops_of({{x.elements, 1, 0}}));
  const Operand terms = applied(kExp, exponents);
  const Operand totals = reduced(kAdd, terms);
  const Operand result = builder.output(node.outputs[0]);
  if (node.op.is<ops::LogSoftmax>()) {
    dispatch_binary(builder, kSubtract, result, exponents, applied(kLog, totals), by_row);
  } else {
    dispatch_binary(builder, kDivide, result, terms, totals, by_row);
  }
}

std::string make_softmax(StepBuilder& builder, const Node& node) {
  const TensorInfo& input = builder.info(node.inputs[0]);
  const auto* softmax = node.op.as<ops::Softmax>();
  const float beta = softmax != nullptr ? softmax->beta : 1;
  if (!builder.is_at_most(node.inputs[0], -1, kLongestRow)) {
    dispatch_stages(builder, node, beta);
    return "long softmax";
  }
  Dispatch dispatch{{"softmax", input.is_quantized()},
                    {flag(softmax == nullptr)},
                    {builder.output(node.outputs[0])}};
  if (input.is_quantized()) {
    const ops::QuantizedSoftmax arithmetic(beta, input.quantization.scale());
    dispatch.operands[2] = builder.table(
        bytes_of(std::vector(arithmetic.exponentials(), arithmetic.exponentials() + 256)));
  }
  dispatch_rows(builder, std::move(dispatch), node.inputs[0], beta);
  return "softmax";
}

}  // namespace

const StepMaker kSoftmaxes = {[](const Op& op) { return op.is<ops::Softmax, ops::LogSoftmax>(); },
                              refuse_softmax, make_softmax};

}  // namespace ferrule::vulkan
