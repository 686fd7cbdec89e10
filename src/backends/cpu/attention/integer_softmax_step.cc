#include <algorithm>

#include "backends/cpu/attention/rows_step.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "backends/reference/reference_backend.h"
#include "ops/reduction/softmax.h"

namespace ferrule::cpu {
namespace {

/// A softmax of 8-bit rows. It shares the rows among the workers, and uses the reference backend's
/// fixed-point code.
template <typename T>
class SoftmaxKernel final : public ReferenceCode {
 public:
  SoftmaxKernel(const Target& target, const Shapes& shapes, const Node& node)
      : softmax_(node.op.get<ops::Softmax>().beta,
                 shapes.graph().info(node.inputs[0]).quantization.scale()),
        length_(static_cast<size_t>(shapes[node.inputs[0]].back())),
        rows_(shapes.element_count(node.inputs[0]) / length_),
        tasks_(std::min(
            rows_, task_count(2.0 * static_cast<double>(rows_ * length_), target.workers()))) {}

  Status run(const StepContext& context) const noexcept override {
    const auto* input = reinterpret_cast<const T*>(context.inputs[0]);
    auto* output = reinterpret_cast<T*>(context.outputs[0]);
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      for (size_t r = rows.begin; r < rows.end; ++r) {
        softmax_.row(input + r * length_, output + r * length_, static_cast<int64_t>(length_));
      }
    });
    return {};
  }

 private:
  ops::QuantizedSoftmax softmax_;
  size_t length_;
  size_t rows_;
  size_t tasks_;
};

bool covers_integer_softmax(const Graph& graph, const Node& node) {
  return node.op.is<ops::Softmax>() && !works_on_rows(graph, node);
}

Refusal refuse_integer_softmax(const Graph& graph, const Node& node) {
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (!(node.op.get<ops::Softmax>().beta > 0)) return "its softmax needs a positive beta";
  if (is_bytes(input) && graph.info(node.outputs[0]).dtype == input.dtype) return {};
  return "it has no softmax for these types";
}

Step make_integer_softmax_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "softmax", .inputs = builder.node(id).inputs};
  step.outputs = {builder.claim(step, id)};
  if (builder.info(step.inputs[0]).dtype == DType::int8) {
    builder.finish<SoftmaxKernel<int8_t>>(step, std::cref(builder.node(id)));
  } else {
    builder.finish<SoftmaxKernel<uint8_t>>(step, std::cref(builder.node(id)));
  }
  return step;
}

}  // namespace

extern const StepMaker integer_softmax_step = {.covers = covers_integer_softmax,
                                               .refuse = refuse_integer_softmax,
                                               .make = make_integer_softmax_step};

}  // namespace ferrule::cpu
