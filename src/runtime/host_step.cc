#include "runtime/host_step.h"

#include <algorithm>
#include <utility>

#include "ferrule/error.h"
#include "graph/run_node.h"
#include "runtime/execution_host.h"
#include "runtime/subgraph_runner.h"

namespace ferrule {
namespace {

/// In multiply-accumulates or input elements. Planning for a new shape takes about as long as the
/// reference needs for this much work.
constexpr int64_t kWorkWorthPlanning = 16'384;

bool is_worth_planning(const Node& node, const Operands& operands) {
  const auto is_large = [](const TensorInfo* info) {
    return info != nullptr && info->shape.element_count() >= kWorkWorthPlanning;
  };
  return macs(node.op, operands) >= kWorkWorthPlanning ||
         std::ranges::any_of(operands.inputs, is_large);
}

}  // namespace

HostStep::HostStep(const Graph& graph, const Node& node, std::vector<TensorId> expiring)
    : graph_(graph),
      node_(node),
      expiring_(std::move(expiring)),
      views_(node.inputs.size()),
      inputs_(node.inputs.size()),
      outputs_(node.outputs.size()) {}

HostStep::~HostStep() = default;

void HostStep::run(ExecutionHost& host, const StepContext& context, std::span<Value> dynamic) {
  gather_inputs(context, dynamic);
  compute(host);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Value result = std::move(outputs_[i]);
    std::byte* target = context.outputs[i];
    if (graph_.tensor(node_.outputs[i]).dynamic) {
      Value& stored = dynamic[index_of(node_.outputs[i])];
      // A view does not own its memory, which later steps may overwrite, so it is copied.
      if (!is_view(result)) {
        stored = std::move(result);
        continue;
      }
      const std::shared_ptr<Tensor> copy = host.allocate(result->info());
      target = copy->mutable_bytes().data();
      stored = copy;
    }
    // GCC 12 compiles std::copy_n to memmove, but std::ranges::copy to a loop over bytes.
    std::copy_n(result->bytes().data(), result->bytes().size(), target);
  }
  std::ranges::fill(inputs_, nullptr);
  for (const TensorId id : expiring_) dynamic[index_of(id)] = nullptr;
}

void HostStep::gather_inputs(const StepContext& context, std::span<const Value> dynamic) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorId id = node_.inputs[i];
    if (id == TensorId::none) continue;
    const TensorDef& tensor = graph_.tensor(id);
    if (tensor.constant || tensor.dynamic) {
      inputs_[i] = tensor.constant ? tensor.constant : dynamic[index_of(id)];
      continue;
    }
    if (views_[i].bytes().data() != context.inputs[i] || context.inputs[i] == nullptr) {
      views_[i] = Tensor::borrow(tensor.info, {context.inputs[i], tensor.info.byte_size()});
    }
    inputs_[i] = view_of(&views_[i]);
  }
}

void HostStep::compute(ExecutionHost& host) {
  if (node_.op.needs_host()) return run_host_node(graph_, node_, {host, inputs_, outputs_});
  const FittedNode fitted(graph_, node_, inputs_);
  // A node that is still dynamic in a one-node graph has shapes that depend on its inputs' values,
  // so planning it again would not help.
  if (graph_.nodes.size() > 1 && !fitted.may_read_values() &&
      is_worth_planning(node_, fitted.operands())) {
    compute_on_backend(host);
  } else {
    fitted.compute(host, outputs_);
  }
}

void HostStep::compute_on_backend(ExecutionHost& host) {
  if (!isolated_) isolated_ = std::make_unique<SubgraphRunner>(host, isolate(graph_, node_));
  std::vector<Value> computed;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (is_computed(graph_, node_.inputs[i])) computed.push_back(inputs_[i]);
  }
  try {
    outputs_ = isolated_->run(computed);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_input) throw;
    // The error has the operator's number in the one-node graph. The reference refuses the same
    // data, and reports the number in the model.
    FittedNode(graph_, node_, inputs_).compute(host, outputs_);
  }
}

}  // namespace ferrule
