#include "compiler/program_impl.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "compiler/specialize.h"
#include "graph/node_operands.h"
#include "ops/quantization/explicit_scales.h"
#include "passes/fold_constants.h"

namespace ferrule {
namespace {

constexpr size_t kCachedPlans = 16;

TensorId find_output(const Graph& graph, TensorRef::OperatorOutput wanted) {
  if (wanted.op < 0 || wanted.op >= std::ssize(graph.operators)) {
    fail(ErrorCode::invalid_argument, "there is no operator {}: the model has {}, numbered from 0",
         wanted.op, graph.operators.size());
  }
  const std::vector<TensorId>& outputs = graph.operators[static_cast<size_t>(wanted.op)].outputs;
  if (wanted.output < 0 || wanted.output >= std::ssize(outputs)) {
    fail(ErrorCode::invalid_argument, "{} has no output {}: it has {}, numbered from 0",
         describe_operator(graph, wanted.op), wanted.output, outputs.size());
  }
  return outputs[static_cast<size_t>(wanted.output)];
}

TensorId find_by_id(const Graph& graph, int id) {
  // Importers keep the file's order wherever they can.
  if (id >= 0 && id < std::ssize(graph.tensors) && graph.tensor(TensorId{id}).source_id == id) {
    return TensorId{id};
  }
  const auto found = std::ranges::find(graph.tensors, id, &TensorDef::source_id);
  if (id < 0 || found == graph.tensors.end()) {
    fail(ErrorCode::invalid_argument, "the model has no tensor number {}", id);
  }
  return static_cast<TensorId>(found - graph.tensors.begin());
}

TensorId find_by_name(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.tensors, name, &TensorDef::name);
  if (found == graph.tensors.end()) {
    fail(ErrorCode::invalid_argument, "the model has no tensor called {}", quote(name));
  }
  if (std::ranges::count(graph.tensors, name, &TensorDef::name) > 1) {
    fail(ErrorCode::invalid_argument,
         "several tensors are called {}; give the number of the operator instead", quote(name));
  }
  return static_cast<TensorId>(found - graph.tensors.begin());
}

}  // namespace

ProgramImpl::ProgramImpl(const Model& model, CompileOptions options,
                         std::unique_ptr<Backend> backend)
    : compiler_(std::make_shared<Compiler>(model, std::move(options), std::move(backend))) {
  take_shapes(
      input_shapes(*compiler_->entry(), compiler_->signature(), compiler_->options().shapes));
}

ProgramImpl::ProgramImpl(const ProgramImpl& sibling, const std::vector<Shape>& inputs)
    : compiler_(sibling.compiler_) {
  take_shapes(inputs);
}

void ProgramImpl::take_shapes(const std::vector<Shape>& inputs) {
  shaped_ = compiler_->shape(compiler_->entry(), inputs);
  inputs_ = specs_of(source_graph(), compiler_->signature().inputs);
  outputs_ = specs_of(source_graph(), compiler_->signature().outputs);
  index_operators();
}

void ProgramImpl::index_operators() {
  const Graph& graph = source_graph();
  producers_.assign(graph.tensors.size(), -1);
  last_readers_.assign(graph.tensors.size(), -1);
  int number = 0;
  for (const SourceOperator& op : graph.operators) {
    for (const TensorId id : op.inputs) {
      if (id != TensorId::none) last_readers_[index_of(id)] = number;
    }
    for (const TensorId id : op.outputs) producers_[index_of(id)] = number;
    ++number;
  }
  for (const TensorId id : graph.outputs) last_readers_[index_of(id)] = number;
}

std::shared_ptr<const Plan> ProgramImpl::plan(const PlanRequest& request) const {
  if (shaped_.plan->request == request) return shaped_.plan;
  const std::lock_guard lock(mutex_);
  const auto cached = std::ranges::find(recent_plans_, request, &Plan::request);
  if (cached != recent_plans_.end()) {
    recent_plans_.splice(recent_plans_.begin(), recent_plans_, cached);
  } else {
    recent_plans_.push_front(compiler_->plan(shaped_, request));
    if (recent_plans_.size() > kCachedPlans) recent_plans_.pop_back();
  }
  return recent_plans_.front();
}

TensorId ProgramImpl::resolve(const TensorRef& tensor) const {
  const Graph& graph = source_graph();
  if (const auto* output = std::get_if<TensorRef::OperatorOutput>(&tensor.value())) {
    return find_output(graph, *output);
  }
  if (const auto* file_id = std::get_if<TensorRef::FileId>(&tensor.value())) {
    return find_by_id(graph, file_id->id);
  }
  const auto& name = std::get<std::string>(tensor.value());
  if (!options().signature.empty()) {
    for (const std::vector<TensorSpec>* ports : {&inputs_, &outputs_}) {
      const auto port = std::ranges::find(*ports, name, &TensorSpec::name);
      if (port != ports->end()) return find_by_id(graph, port->id);
    }
  }
  return find_by_name(graph, name);
}

const Graph& ProgramImpl::fully_folded() const {
  if (options().optimize) return *shaped_.folded;
  const std::lock_guard lock(mutex_);
  if (!fully_folded_) {
    compiler_->check_constants();
    auto graph = std::make_shared<Graph>(*shaped_.folded);
    fold_constants(*graph, {.max_bytes = options().max_memory});
    fully_folded_ = std::move(graph);
  }
  return *fully_folded_;
}

std::shared_ptr<const Tensor> ProgramImpl::known_value(TensorId tensor) const {
  const Graph& graph = fully_folded();
  if (graph.tensor(tensor).constant) {
    compiler_->check_constants();
    return graph.tensor(tensor).constant;
  }
  // Folding leaves quantized weights unexpanded where only integer layers may need them.
  for (const Node& node :
       std::ranges::equal_range(graph.nodes, producer(tensor), {}, &Node::source_op)) {
    if (!node.op.is<ops::ExpandWeights>() || node.outputs[0] != tensor) continue;
    const Tensor* stored = graph.tensor(node.inputs[0]).constant.get();
    if (stored == nullptr) break;
    compiler_->check_constants();
    return std::make_shared<const Tensor>(std::move(evaluate_node(graph, node, {&stored, 1})[0]));
  }
  return nullptr;
}

TensorSpec make_spec(const Graph& graph, TensorId id) {
  const TensorDef& tensor = graph.tensor(id);
  Index signature = tensor.info.shape.extents();
  for (int axis = 0; axis < signature.rank(); ++axis) {
    if ((tensor.free_axes >> axis & 1U) != 0) signature[axis] = -1;
  }
  return {tensor.source_id, tensor.name, tensor.info, signature, tensor.dynamic};
}

}  // namespace ferrule
