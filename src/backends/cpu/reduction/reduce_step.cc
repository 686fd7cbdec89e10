// The Reduce nodes that neither the pools nor the row programs take: those of integers, and those
// of several trailing axes.
#include <algorithm>

#include "backends/cpu/attention/rows_step.h"
#include "backends/cpu/core/element.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "backends/cpu/reduction/axes.h"
#include "base/fail.h"
#include "kernels/attention/rows.h"
#include "ops/core/numeric_types.h"
#include "ops/reduction/reduce.h"

namespace ferrule::cpu {
namespace {

using ops::ReduceKind;

bool scales_sums(const Graph& graph, const Node& node) {
  const ReduceKind kind = node.op.get<ops::Reduce>().kind;
  return graph.info(node.inputs[0]).is_quantized() &&
         (kind == ReduceKind::sum || kind == ReduceKind::mean);
}

kernels::RowFunction float_reduction(kernels::Isa isa, const Graph& graph, const Node& node) {
  if (graph.info(node.inputs[0]).dtype != DType::float32) return nullptr;
  const auto& rows = kernels::get<kernels::RowKernels>(isa);
  // clang-format off
  switch (node.op.get<ops::Reduce>().kind) {
    case ReduceKind::max:  return rows.max;
    case ReduceKind::mean: return rows.mean;
    case ReduceKind::min:  return rows.min;
    case ReduceKind::sum:  return rows.sum;
    default:               return nullptr;
  }
  // clang-format on
}

kernels::ReduceFunction integer_reduction(kernels::Isa isa, const Graph& graph, const Node& node) {
  return find_kernel(kernels::get<kernels::IntegerReduceKernels>(isa).named,
                     scales_sums(graph, node) ? "reduce_sum" : node.op.name(),
                     graph.info(node.inputs[0]).dtype);
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Target& target, const Shapes& shapes, const Node& node, AxisRange axes)
      : on_floats_(float_reduction(target.isa(), shapes.graph(), node)),
        on_integers_(integer_reduction(target.isa(), shapes.graph(), node)),
        sizes_(reduced_sizes(shapes[node.inputs[0]], axes)),
        input_(shapes.graph().info(node.inputs[0])),
        output_(shapes.graph().info(node.outputs[0])),
        tasks_(std::min(sizes_.groups,
                        task_count(static_cast<double>(shapes.element_count(node.inputs[0])) / 8,
                                   target.workers()))) {
    if (scales_sums(shapes.graph(), node))
      multiplier_ = reduction_multiplier(shapes.graph(), node, static_cast<int64_t>(sizes_.count));
  }

  ScratchSize scratch() const noexcept override {
    return {.shared = multiplier_ ? sizes_.groups * sizes_.columns * sizeof(int32_t) : 0};
  }

  Status run(const StepContext& context) const noexcept override {
    const size_t row_bytes = sizes_.columns * dtype_size(input_.dtype);
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange groups = part_of(sizes_.groups, tasks_, task);
      const std::byte* const input = context.inputs[0] + groups.begin * sizes_.count * row_bytes;
      std::byte* const output = context.outputs[0] + groups.begin * row_bytes;
      if (on_floats_ != nullptr) return on_floats_({input, output, groups.size(), sizes_.count});
      if (!multiplier_)
        return on_integers_({input, output, groups.size(), sizes_.count, sizes_.columns});
      std::byte* const sums =
          context.shared_scratch + groups.begin * sizes_.columns * sizeof(int32_t);
      on_integers_({input, sums, groups.size(), sizes_.count, sizes_.columns});
      scale({reinterpret_cast<const int32_t*>(sums), groups.size() * sizes_.columns}, output);
    });
    return {};
  }

 private:
  void scale(std::span<const int32_t> sums, std::byte* output) const noexcept {
    const auto zero_sum = static_cast<int32_t>(sizes_.count) * input_.quantization.zero_point();
    const ops::QuantizedOutput quantized(output_);
    ops::visit_among<int8_t, uint8_t, int16_t>(output_.dtype, [&]<typename T>(T) {
      std::ranges::transform(sums, reinterpret_cast<T*>(output), [&](int32_t sum) {
        return quantized.store<T>(multiplier_->apply(sum - zero_sum));
      });
    });
  }

  kernels::RowFunction on_floats_;
  kernels::ReduceFunction on_integers_;
  kernels::ReduceArgs sizes_;
  /// Their shapes are those of the example.
  const TensorInfo& input_;
  const TensorInfo& output_;
  size_t tasks_;
  std::optional<ops::FixedMultiplier> multiplier_;
};

bool covers_reduce(const Graph& graph, const Node& node) {
  return node.op.is<ops::Reduce>() && !works_on_rows(graph, node) && !reduces_as_pool(graph, node);
}

Refusal refuse_reduce(const Graph& graph, const Node& node) {
  const kernels::Isa any = kernels::supported_isas().front();
  const DType dtype = graph.info(node.inputs[0]).dtype;
  if (float_reduction(any, graph, node) == nullptr &&
      integer_reduction(any, graph, node) == nullptr) {
    return fmt::format("it has no {} kernel for {}", node.op.name(), to_string(dtype));
  }
  const std::optional<AxisRange> axes = reduced_range(graph, node);
  if (!axes) return kNeedsNeighbouringAxes;
  const Dim count = graph.dims(node.inputs[0]).product(axes->first, axes->last);
  if (scales_sums(graph, node) && guard_less(INT32_MAX >> 8 * dtype_size(dtype), count))
    return "its sum could overflow 32 bits";
  return {};
}

Step make_reduce_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.name = "reduce", .inputs = {node.inputs[0]}};
  step.outputs = {builder.claim(step, id)};
  builder.finish<ReduceKernel>(step, std::cref(node), reduced_range(builder.graph(), node).value());
  return step;
}

}  // namespace

extern const StepMaker reduce_step = {
    .covers = covers_reduce, .refuse = refuse_reduce, .make = make_reduce_step};

}  // namespace ferrule::cpu
