// A transpose by constant axes, which workers share along its longest axis.
#include <algorithm>
#include <array>

#include "backends/cpu/core/tasks.h"
#include "backends/cpu/movement/transpose.h"
#include "ops/movement/common.h"

namespace ferrule::cpu {
namespace {

using ops::movement::CopyAxis;
using ops::movement::element_at;

class TransposeKernel final : public Kernel {
 public:
  TransposeKernel(const Target& target, const Shapes& shapes, const Node& node,
                  std::span<const int> axes)
      : dtype_(shapes.graph().info(node.inputs[0]).dtype) {
    const Shape output = shapes[node.outputs[0]];
    const Index from_strides = shapes[node.inputs[0]].strides();
    const Index to_strides = output.strides();
    for (int axis = 0; axis < output.rank(); ++axis) {
      loops_[axis] = {output[axis], to_strides[axis], from_strides[axes[axis]]};
    }
    longest_ = std::ranges::max_element(loops_, {}, &CopyAxis::count) - loops_.begin();
    tasks_ = std::min(task_count(static_cast<double>(output.element_count()) / 2, target.workers()),
                      divide_up(static_cast<size_t>(loops_[longest_].count), kUnit));
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      std::array loops = loops_;
      CopyAxis& divided = loops[longest_];
      const IndexRange part = part_of(static_cast<size_t>(divided.count), tasks_, task, kUnit);
      const auto first = static_cast<int64_t>(part.begin);
      divided.count = static_cast<int64_t>(part.size());
      ops::movement::copy_strided(
          element_at(context.outputs[0], first * divided.to_stride, dtype_),
          element_at(context.inputs[0], first * divided.from_stride, dtype_), loops, dtype_);
    });
    return {};
  }

 private:
  /// Parts hold whole squares of the vector transposition.
  static constexpr size_t kUnit = 16;

  DType dtype_;
  /// The loops beyond the tensor's rank have one iteration.
  std::array<CopyAxis, kMaxRank> loops_;
  ptrdiff_t longest_ = 0;
  size_t tasks_ = 1;
};

}  // namespace

Step make_transpose_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.name = "transpose", .inputs = {node.inputs[0]}, .outputs = node.outputs};
  builder.claim(step, id);
  builder.finish<TransposeKernel>(step, std::cref(node), permutation_of(builder, id));
  return step;
}

}  // namespace ferrule::cpu
