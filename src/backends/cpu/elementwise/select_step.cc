// Select on values of 32 bits, as in the mask of an attention.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "ops/core/broadcast.h"
#include "ops/elementwise/compare.h"

namespace ferrule::cpu {
namespace {

// Every 64-bit processor has vectors of this size, so there is nothing to choose at run time.
constexpr size_t kLanes = 4;
using Values [[gnu::vector_size(4 * kLanes)]] = int32_t;
using Flags [[gnu::vector_size(kLanes)]] = uint8_t;

/// One input along the last axis: a run of values, or one value that repeats.
template <typename Vector, typename T>
struct Run {
  const std::byte* data;
  bool repeats;

  /// It may read past the run, as kernels do.
  Vector at(size_t i) const noexcept {
    Vector vector;
    std::memcpy(&vector, data + (repeats ? 0 : i * sizeof(T)), sizeof(vector));
    return repeats ? Vector{} + vector[0] : vector;
  }
};

class SelectKernel final : public Kernel {
 public:
  SelectKernel(const StepBuilder& builder, const Node& node)
      : shape_(builder.info(node.outputs[0]).shape),
        columns_(static_cast<size_t>(shape_.back())),
        rows_(static_cast<size_t>(shape_.element_count()) / columns_),
        tasks_(
            std::min(rows_, task_count(static_cast<double>(rows_ * columns_), builder.workers()))) {
    for (size_t i = 0; i < strides_.size(); ++i) {
      strides_[i] =
          ops::broadcast_strides(builder.info(node.inputs[i]).shape.extents(), shape_.rank());
    }
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const Span rows = part_of(rows_, tasks_, task);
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
    const auto values = [&](size_t i) {
      return Run<Values, int32_t>{context.inputs[i] + starts[i] * sizeof(int32_t),
                                  strides_[i][last] == 0};
    };
    const Run<Flags, uint8_t> condition{context.inputs[0] + starts[0], strides_[0][last] == 0};
    const auto yes = values(1);
    const auto no = values(2);
    const auto choose = [&](size_t i) -> Values {
      return __builtin_convertvector(condition.at(i), Values) != 0 ? yes.at(i) : no.at(i);
    };
    std::byte* const output = context.outputs[0] + row * columns_ * sizeof(int32_t);
    size_t i = 0;
    for (; i + kLanes <= columns_; i += kLanes) {
      const Values chosen = choose(i);
      std::memcpy(output + i * sizeof(int32_t), &chosen, sizeof(chosen));
    }
    const Values tail = choose(i);
    std::memcpy(output + i * sizeof(int32_t), &tail, (columns_ - i) * sizeof(int32_t));
  }

  Shape shape_;
  size_t columns_;
  size_t rows_;
  size_t tasks_;
  std::array<Index, 3> strides_;
};

}  // namespace

Refusal refuse_select(const Graph& graph, const Node& node) {
  const TensorInfo& output = graph.info(node.outputs[0]);
  const bool picks_rows =
      node.op.get<ops::Select>().by_rows && graph.info(node.inputs[0]).shape != output.shape;
  if (dtype_size(output.dtype) == sizeof(int32_t) && output.shape.rank() > 0 && !picks_rows)
    return {};
  return "it selects only among arrays of 32-bit values, element by element";
}

Step lower_select(StepBuilder& builder, NodeId id) {
  Step step{.name = "select", .inputs = builder.node(id).inputs};
  step.outputs = {builder.claim(step, id)};
  step.kernel = std::make_shared<SelectKernel>(builder, builder.node(id));
  return step;
}

}  // namespace ferrule::cpu
