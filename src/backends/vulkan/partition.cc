#include "backends/vulkan/partition.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/vulkan/kernels.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "graph/symbolic/shape_values.h"

namespace ferrule::vulkan {
namespace {

/// `sized` is the partition's graph, or a copy with other shapes.
std::vector<Step> make_sized_parts(Resources& resources, const Partition& partition,
                                   const Graph& sized) {
  if (is_forked()) fail(ErrorCode::device, "{}", kForkProblem);
  StepBuilder builder(resources, partition, sized);
  std::vector<Step> steps;
  for (const NodeId id : partition.nodes) {
    check_interrupt();
    if (builder.is_claimed(id) || is_fused_pad(builder, id)) continue;
    builder.begin_step(id);
    auto [step, work] = builder.end_step(make_step(builder, builder.node(id)));
    step.kernel =
        std::make_shared<PartKernel>(resources.pipelines, std::make_shared<Work>(std::move(work)));
    steps.push_back(std::move(step));
  }
  std::ranges::sort(steps, {}, [](const Step& step) { return step.nodes.back(); });
  return steps;
}

/// Finds what crosses the ends of a joined step.
void connect(const Partition& partition, Step& joined) {
  std::unordered_map<TensorId, int32_t> reads;
  for (const NodeId id : partition.nodes) {
    for (const TensorId tensor : partition.graph.node(id).inputs) ++reads[tensor];
  }
  std::unordered_set<TensorId> on_device;
  for (const Step& part : joined.parts) {
    for (const TensorId id : part.inputs) {
      if (on_device.insert(id).second) joined.inputs.push_back(id);
    }
    for (const TensorId id : part.outputs) {
      on_device.insert(id);
      if (partition.uses[index_of(id)] > reads[id]) joined.outputs.push_back(id);
    }
  }
}

Batch batch_of(std::span<const Step> parts, std::span<const TensorId> inputs,
               std::span<const TensorId> outputs, bool share_memory) {
  Batch batch{.share_memory = share_memory};
  std::unordered_map<TensorId, Operand> operands;
  for (const Step& part : parts) {
    const Work& work =
        *batch.parts.emplace_back(dynamic_cast<const PartKernel&>(*part.kernel).work());
    for (size_t i = 0; i < part.inputs.size(); ++i)
      operands.emplace(part.inputs[i], work.inputs[i]);
    for (size_t i = 0; i < part.outputs.size(); ++i) operands[part.outputs[i]] = work.outputs[i];
  }
  for (const TensorId id : inputs) batch.inputs.push_back(operands.at(id));
  for (const TensorId id : outputs) batch.outputs.push_back(operands.at(id));
  return batch;
}

/// The graph with the numbers of one call in place of its expressions.
Graph with_shapes(const Shapes& shapes) {
  Graph graph{.tensors = shapes.graph().tensors, .nodes = shapes.graph().nodes};
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    graph.tensors[i].info.shape = shapes[static_cast<TensorId>(i)];
    graph.tensors[i].symbolic_dims.clear();
  }
  for (Node& node : graph.nodes) {
    if (!node.op.is<ops::ShapeValues>()) continue;
    ops::ShapeValues values = node.op.get<ops::ShapeValues>();
    for (Dim& element : values.elements) element = shapes.values()[element];
    node.op = std::move(values);
  }
  return graph;
}

Binder binder_of(std::shared_ptr<Resources> resources, const Partition& partition,
                 const Step& joined) {
  const auto copy = [](auto span) { return std::vector(span.begin(), span.end()); };
  return [resources = std::move(resources), partition, nodes = joined.nodes,
          uses = copy(partition.uses), keeps_fp32 = copy(partition.keeps_fp32),
          inputs = joined.inputs, outputs = joined.outputs](const Shapes& shapes) {
    Partition own = partition;
    own.nodes = nodes;
    own.uses = uses;
    own.keeps_fp32 = keeps_fp32;
    const std::vector<Step> parts = make_sized_parts(*resources, own, with_shapes(shapes));
    return std::make_shared<BatchKernel>(resources->pipelines,
                                         batch_of(parts, inputs, outputs, own.share_memory));
  };
}

}  // namespace

std::vector<Step> make_parts(Resources& resources, const Partition& partition) {
  return make_sized_parts(resources, partition, partition.graph);
}

Step join_parts(std::shared_ptr<Resources> resources, std::vector<Step> parts,
                const Partition& partition) {
  Step joined{.name = "vulkan",
              .nodes = {partition.nodes.begin(), partition.nodes.end()},
              .stores_halves = std::ranges::any_of(parts, &Step::stores_halves)};
  joined.parts = std::move(parts);
  connect(partition, joined);
  Batch batch = batch_of(joined.parts, joined.inputs, joined.outputs, partition.share_memory);

  std::vector<const Work*> works;
  works.reserve(batch.parts.size());
  for (const auto& work : batch.parts) works.push_back(work.get());
  joined.packed_bytes = constant_bytes(works);
  const auto kernel = std::make_shared<BatchKernel>(resources->pipelines, std::move(batch));
  joined.device_arena_bytes = kernel->device_bytes();
  joined.kernel = kernel;
  const Graph& graph = partition.graph;
  if (std::ranges::any_of(joined.nodes, [&](NodeId id) { return varies(graph, graph.node(id)); })) {
    joined.bind = binder_of(std::move(resources), partition, joined);
  } else {
    kernel->record();  // A model that does not fit is then refused when it is compiled.
  }
  return joined;
}

}  // namespace ferrule::vulkan
