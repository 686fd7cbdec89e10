#include "compiler/program_impl.h"

#include <algorithm>
#include <utility>

#include <array>
#include "backends/registry.h"
#include "base/fail.h"
#include "compiler/specialize.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/quantization/explicit_scales.h"
#include "passes/fold_constants.h"

namespace ferrule {
namespace {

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

/// What those nodes read becomes an output.
Graph without_dynamic_nodes(Graph graph) {
  std::erase_if(graph.nodes, [&graph](const Node& node) {
    if (!is_dynamic(graph, node)) return false;
    std::ranges::copy_if(node.inputs, std::back_inserter(graph.outputs),
                         [&graph](TensorId id) { return is_computed(graph, id); });
    return true;
  });
  return graph;
}

/// For the fallbacks that planning the first stage does not see.
void refuse_fallbacks(const Graph& graph, const Backend& backend,
                      std::span<const Fallback> fallbacks) {
  std::vector<Fallback> refused;
  std::ranges::copy_if(fallbacks, std::back_inserter(refused),
                       [](const Fallback& each) { return each.reason == kUnknownShapes; });
  if (!refused.empty()) throw refusal_error(graph, backend, refused);
}

}  // namespace

ProgramImpl::ProgramImpl(const Model& model, CompileOptions options,
                         std::unique_ptr<Backend> backend)
    : compiler_(std::make_shared<Compiler>(model, std::move(options), std::move(backend))) {
  take_shapes(
      input_shapes(*compiler_->entry(), compiler_->signature(), compiler_->options().shapes));

  const std::shared_ptr<const CompiledGraph> graph = whole();
  const Compiler::ExamplePlan made = compiler_->plan_example(
      *graph, {}, [this](TensorId id) { return view(id); }, /*keeps_plain=*/false);
  main_plan_ = made.plan;
  has_misfit_ = made.has_misfit;
  compiler_->hold_first_plan(made);
  if (!compiler_->options().fallback)
    refuse_fallbacks(source_graph(), compiler_->backend(), fallbacks());
}

ProgramImpl::ProgramImpl(const ProgramImpl& sibling, const std::vector<Shape>& inputs)
    : compiler_(sibling.compiler_) {
  take_shapes(inputs);
  // A plan that is for these shapes alone may be refused.
  if (!compiler_->binds_shapes()) main_plan();
}

void ProgramImpl::take_shapes(const std::vector<Shape>& inputs) {
  source_ = resize_entry(model().module(), compiler_->entry(), inputs);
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

std::shared_ptr<const CompiledGraph> ProgramImpl::compiled(const PlanRequest& request) const {
  if (compiler_->serves_all_shapes(request)) return compiler_->compile_entry(request);
  return recent_.get(request, [&] {
    return compiler_->compile_shaped(source_graph(), request,
                                     uses_device(options()) ? &main_plan().routing : nullptr);
  });
}

const Plan& ProgramImpl::main_plan() const {
  const std::lock_guard lock(mutex_);
  if (main_plan_) return *main_plan_;
  const auto view = [this](TensorId id) { return this->view(id); };
  // A plan without symbols has no example but these shapes, and is worth sharing.
  if (!compiler_->binds_shapes()) return *(main_plan_ = compiler_->plan(*whole(), {}, view));
  const Compiler::ExamplePlan made =
      compiler_->plan_example(*whole(), {}, view, /*keeps_plain=*/false);
  main_plan_ = made.plan;
  has_misfit_ = made.has_misfit;
  return *main_plan_;
}

std::vector<Fallback> ProgramImpl::fallbacks() const {
  // Placeholders that do not fit say nothing of where a real call will run.
  if (!main_plan().links.next || has_misfit_ || !is_device_backend(options().backend))
    return main_plan().fallbacks;
  // A run plans the later stages, but their nodes of fixed shapes can be tried now.
  const std::shared_ptr<const CompiledGraph> fixed = compiler_->compile_shaped(
      without_dynamic_nodes(source_graph()), {.end = operator_count()}, nullptr);
  const auto view = [this](TensorId id) { return this->view(id); };
  std::vector<Fallback> all =
      compiler_->plan_example(*fixed, {}, view, /*keeps_plain=*/false).plan->fallbacks;
  for (const Node& node : source_graph().nodes) {
    if (node.op.needs_host() || !is_dynamic(source_graph(), node)) continue;
    all.push_back({node.source_op, "cpu", std::string(kUnknownShapes)});
  }
  std::ranges::stable_sort(all, {}, &Fallback::op);
  all.erase(std::ranges::unique(all, {}, &Fallback::op).begin(), all.end());
  return all;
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
  const std::lock_guard lock(mutex_);
  if (!fully_folded_) {
    auto graph = std::make_shared<Graph>(source_graph());
    fold_constants(*graph, {.max_bytes = options().max_memory});
    fully_folded_ = std::move(graph);
  }
  return *fully_folded_;
}

bool ProgramImpl::is_folded(TensorId tensor) const {
  return (options().optimize ? fully_folded() : whole()->graph()).tensor(tensor).constant !=
         nullptr;
}

std::shared_ptr<const Tensor> ProgramImpl::known_value(TensorId tensor) const {
  const Graph& graph = fully_folded();
  if (graph.tensor(tensor).constant) return graph.tensor(tensor).constant.load();
  // Folding leaves quantized weights unexpanded where only integer layers may need them.
  for (const Node& node :
       std::ranges::equal_range(graph.nodes, producer(tensor), {}, &Node::source_op)) {
    if (!node.op.is<ops::ExpandWeights>() || node.outputs[0] != tensor) continue;
    const std::shared_ptr<const Tensor> stored = graph.tensor(node.inputs[0]).constant.load();
    if (stored == nullptr) break;
    return std::make_shared<const Tensor>(
        std::move(evaluate_node(graph, node, std::array{stored.get()})[0]));
  }
  return nullptr;
}

TensorSpec make_spec(const Graph& graph, TensorId id) {
  const TensorDef& tensor = graph.tensor(id);
  Index signature = tensor.info.shape.extents();
  if (tensor.dynamic && tensor.type && !tensor.type->is_list()) {
    // Even the fixed dimensions of its guess may have been inferred from other guesses.
    const Index declared = tensor.type->dimensions.value_or(Index());
    signature =
        declared.rank() == signature.rank() ? declared : Index::filled(signature.rank(), -1);
  }
  for (int axis = 0; axis < signature.rank(); ++axis) {
    if ((tensor.free_axes >> axis & 1U) != 0) signature[axis] = -1;
  }
  return {tensor.source_id, tensor.name, tensor.info, signature, tensor.dynamic, tensor.type};
}

}  // namespace ferrule
