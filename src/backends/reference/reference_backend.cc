#include "backends/reference/reference_backend.h"

#include <algorithm>
#include "graph/node_operands.h"
#include "graph/symbolic/shape_program.h"
#include "graph/symbolic/shape_values.h"

namespace ferrule {
namespace {

class ReferenceKernel final : public ReferenceCode {
 public:
  ReferenceKernel(const Shapes& shapes, const Node& node) : op_(node.op), operands_(shapes, node) {}

  ScratchSize scratch() const noexcept override {
    return {.shared = scratch_bytes(op_, operands_.view())};
  }
  Status run(const StepContext& context) const noexcept override {
    return evaluate(op_,
                    {operands_.view(), context.inputs, context.outputs, context.shared_scratch});
  }

 private:
  const Op& op_;
  NodeOperands operands_;
};

/// Gives the first output bytes that were known when the step was bound.
class KnownBytesKernel final : public ReferenceCode {
 public:
  explicit KnownBytesKernel(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}

  Status run(const StepContext& context) const noexcept override {
    std::copy_n(bytes_.data(), bytes_.size(), context.outputs[0]);
    return {};
  }

 private:
  std::vector<std::byte> bytes_;
};

/// Such a node has nothing to compute, so its weights need not be in memory.
bool is_empty_layer(const Graph& graph, const Node& node) {
  const auto is_empty = [&](TensorId id) { return graph.info(id).shape.element_count() == 0; };
  const auto is_weight = [&](TensorId id) {
    return id != TensorId::none && graph.tensor(id).constant.is_deferred();
  };
  return node.outputs.size() == 1 && is_empty(node.outputs[0]) &&
         std::ranges::any_of(node.inputs, is_weight);
}

class ReferenceBackend final : public Backend {
 public:
  std::string_view name() const noexcept override { return "reference"; }
  std::string_view target() const noexcept override { return "scalar"; }

  std::optional<std::string> refusal(const Graph& /*graph*/, const Node& /*node*/) const override {
    return std::nullopt;
  }

  std::vector<Step> compile(const Partition& partition) override {
    std::vector<Step> steps;
    steps.reserve(partition.nodes.size());
    for (const NodeId id : partition.nodes) {
      steps.push_back(make_reference_step(partition.graph, id));
    }
    return steps;
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

std::shared_ptr<const Kernel> make_reference_kernel(const Shapes& shapes, const Node& node) {
  return std::make_shared<ReferenceKernel>(shapes, node);
}

Step make_reference_step(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  Step step{.name = "reference", .nodes = {id}, .inputs = node.inputs, .outputs = node.outputs};
  if (const auto* values = node.op.as<ops::ShapeValues>()) {
    step.name = "shape";
    step.bind = [values, &info = graph.info(node.outputs[0])](const Shapes& shapes) {
      std::vector<std::byte> bytes(info.byte_size());
      store_elements(values->elements, shapes.values(), info.dtype, bytes.data());
      return std::make_shared<KnownBytesKernel>(std::move(bytes));
    };
    step.kernel = step.bind(graph);
  } else if (is_empty_layer(graph, node)) {
    step.inputs.clear();
    step.kernel = std::make_shared<KnownBytesKernel>(std::vector<std::byte>());
  } else {
    set_kernel(step, graph,
               [&node](const Shapes& shapes) { return make_reference_kernel(shapes, node); });
  }
  return step;
}

}  // namespace ferrule
