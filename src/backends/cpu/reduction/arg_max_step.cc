#include <algorithm>

#include "backends/cpu/core/element.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "backends/cpu/reduction/axes.h"
#include "base/fail.h"
#include "ops/reduction/reduce.h"

namespace ferrule::cpu {
namespace {

kernels::ArgMaxFunction arg_max_function(kernels::Isa isa, const Graph& graph, const Node& node) {
  const auto element = element_of(graph.info(node.inputs[0]).dtype);
  return element ? kernels::get<kernels::ArgMaxKernels>(isa).arg_max[*element] : nullptr;
}

class ArgMaxKernel final : public Kernel {
 public:
  ArgMaxKernel(const Target& target, const Shapes& shapes, const Node& node, AxisRange axis)
      : function_(arg_max_function(target.isa(), shapes.graph(), node)),
        whole_{reduced_sizes(shapes[node.inputs[0]], axis), node.op.get<ops::ArgMax>().smallest,
               shapes.graph().info(node.outputs[0]).dtype == DType::int64},
        input_group_bytes_(shapes.byte_size(node.inputs[0]) / whole_.groups),
        output_group_bytes_(shapes.byte_size(node.outputs[0]) / whole_.groups),
        tasks_(std::min(whole_.groups,
                        task_count(static_cast<double>(shapes.element_count(node.inputs[0])) / 4,
                                   target.workers()))) {}

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange groups = part_of(whole_.groups, tasks_, task);
      kernels::ArgMaxArgs args = whole_;
      args.input = context.inputs[0] + groups.begin * input_group_bytes_;
      args.output = context.outputs[0] + groups.begin * output_group_bytes_;
      args.groups = groups.size();
      function_(args);
    });
    return {};
  }

 private:
  kernels::ArgMaxFunction function_;
  kernels::ArgMaxArgs whole_;
  size_t input_group_bytes_;
  size_t output_group_bytes_;
  size_t tasks_;
};

bool covers_arg_max(const Graph& /*graph*/, const Node& node) { return node.op.is<ops::ArgMax>(); }

Refusal refuse_arg_max(const Graph& graph, const Node& node) {
  if (arg_max_function(kernels::supported_isas().front(), graph, node) == nullptr)
    return fmt::format("it has no arg max of {}", to_string(graph.info(node.inputs[0]).dtype));
  const std::optional<AxisRange> axis = reduced_range(graph, node);
  if (!axis) return kNeedsNeighbouringAxes;
  if (guard_less(INT32_MAX, graph.dims(node.inputs[0])[axis->first]))
    return "its positions could overflow 32 bits";
  return {};
}

Step make_arg_max_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.name = "arg-max", .inputs = {node.inputs[0]}};
  step.outputs = {builder.claim(step, id)};
  builder.finish<ArgMaxKernel>(step, std::cref(node), reduced_range(builder.graph(), node).value());
  return step;
}

}  // namespace

extern const StepMaker arg_max_step = {
    .covers = covers_arg_max, .refuse = refuse_arg_max, .make = make_arg_max_step};

}  // namespace ferrule::cpu
