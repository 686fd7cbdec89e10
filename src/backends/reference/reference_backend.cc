#include "backends/reference/reference_backend.h"

#include "graph/node_operands.h"

namespace ferrule {
namespace {

class ReferenceKernel final : public ReferenceCode {
 public:
  ReferenceKernel(const Graph& graph, const Node& node) : op_(node.op), operands_(graph, node) {}

  Status run(const StepContext& context) const noexcept override {
    return evaluate(op_,
                    {operands_.view(), context.inputs, context.outputs, context.shared_scratch});
  }

 private:
  const Op& op_;
  NodeOperands operands_;
};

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

Step make_reference_step(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  return {.name = "reference",
          .nodes = {id},
          .inputs = node.inputs,
          .outputs = node.outputs,
          .kernel = std::make_shared<ReferenceKernel>(graph, node),
          .shared_scratch_bytes = scratch_bytes(node.op, NodeOperands(graph, node).view())};
}

}  // namespace ferrule
