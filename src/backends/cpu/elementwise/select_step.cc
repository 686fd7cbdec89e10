#include <algorithm>
#include <array>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "kernels/elementwise/select.h"
#include "ops/core/broadcast.h"
#include "ops/elementwise/compare.h"

namespace ferrule::cpu {
namespace {

class SelectKernel final : public Kernel {
 public:
  SelectKernel(const Target& target, const Shapes& shapes, const Node& node)
      : value_bytes_(dtype_size(shapes.graph().info(node.outputs[0]).dtype)),
        select_(target.kernels<kernels::SelectKernels>().for_size(value_bytes_)),
        shape_(shapes[node.outputs[0]]),
        columns_(static_cast<size_t>(shape_.back())),
        rows_(static_cast<size_t>(shape_.element_count()) / columns_),
        tasks_(
            std::min(rows_, task_count(static_cast<double>(rows_ * columns_), target.workers()))) {
    for (size_t i = 0; i < strides_.size(); ++i) {
      strides_[i] = ops::broadcast_strides(shapes[node.inputs[i]].extents(), shape_.rank());
    }
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      for (size_t row = rows.begin; row < rows.end; ++row) select_row(context, row);
    });
    return {};
  }

 private:
  void select_row(const StepContext& context, size_t row) const noexcept {
    const int last = shape_.rank() - 1;
    std::array<int64_t, 3> starts{};
    auto rest = static_cast<int64_t>(row);
    for (int axis = last; axis-- > 0; rest /= shape_[axis]) {
      for (size_t i = 0; i < starts.size(); ++i)
        starts[i] += rest % shape_[axis] * strides_[i][axis];
    }
    const auto operand = [&](size_t i, size_t element_bytes) {
      return kernels::SelectOperand{context.inputs[i] + starts[i] * element_bytes,
                                    strides_[i][last] == 0};
    };
    select_({.condition = operand(0, 1),
             .if_true = operand(1, value_bytes_),
             .if_false = operand(2, value_bytes_),
             .output = context.outputs[0] + row * columns_ * value_bytes_,
             .count = columns_});
  }

  size_t value_bytes_;
  kernels::SelectFunction select_;
  Shape shape_;
  size_t columns_;
  size_t rows_;
  size_t tasks_;
  std::array<Index, 3> strides_;
};

bool covers_select(const Graph& /*graph*/, const Node& node) { return node.op.is<ops::Select>(); }

Refusal refuse_select(const Graph& graph, const Node& node) {
  const TensorInfo& output = graph.info(node.outputs[0]);
  const bool picks_rows =
      node.op.get<ops::Select>().by_rows && graph.info(node.inputs[0]).shape != output.shape;
  if (output.shape.rank() > 0 && !picks_rows) return {};
  return "it selects only among arrays, element by element";
}

Step make_select_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "select", .inputs = builder.node(id).inputs};
  step.outputs = {builder.claim(step, id)};
  builder.finish<SelectKernel>(step, std::cref(builder.node(id)));
  return step;
}

}  // namespace

extern const StepMaker select_step = {.covers = covers_select,
                                      .refuse = refuse_select,
                                      .make = make_select_step,
                                      .is_made_last = true};

}  // namespace ferrule::cpu
