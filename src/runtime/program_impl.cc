#include "runtime/program_impl.h"

#include <algorithm>
#include <utility>

#include "backends/reference/reference_backend.h"
#include "backends/registry.h"
#include "base/fail.h"
#include "base/thread_pool.h"
#include "graph/validate.h"
#include "passes/fold_constants.h"
#include "runtime/specialize.h"

namespace ferrule {
namespace {

constexpr size_t kCachedPlans = 16;
constexpr int kMaxThreads = 1024;

/// Sets `options.threads` to the count that the program reports.
std::shared_ptr<Scheduler> choose_scheduler(CompileOptions& options) {
  if (options.scheduler) options.threads = options.scheduler->workers();
  if (options.threads < (options.scheduler ? 1 : 0) || options.threads > kMaxThreads) {
    fail(ErrorCode::invalid_argument, "cannot run on {} threads; give 1 to {}", options.threads,
         kMaxThreads);
  }
  if (options.scheduler) return options.scheduler;
  if (options.threads == 1) return make_thread_pool(1);
  // Threads beyond the processors could only take turns, at a cost.
  const int processors = available_processors();
  if (options.threads == 0) options.threads = processors;
  return make_thread_pool(std::min(options.threads, processors));
}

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
    : model_(model), options_(std::move(options)), backend_(std::move(backend)) {
  scheduler_ = choose_scheduler(options_);
  if (!backend_) backend_ = make_backend(options_, model.module().file);
  if (options_.fallback) fallback_ = make_reference_backend();

  Specialization specialized = specialize(model_, options_);
  graph_index_ = specialized.graph_index;
  source_graph_ = std::move(specialized.graph);
  inputs_ = std::move(specialized.inputs);
  outputs_ = std::move(specialized.outputs);
  index_operators();

  main_plan_ = plan({.end = static_cast<int>(source_graph_->operators.size()),
                     .fuse = options_.optimize,
                     .share_memory = options_.optimize});
}

void ProgramImpl::index_operators() {
  const Graph& graph = *source_graph_;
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

std::shared_ptr<const Graph> ProgramImpl::optimized_graph(
    const std::vector<TensorId>& overridden) const {
  if (main_plan_ && overridden.empty()) return main_plan_->graph;
  auto graph = std::make_shared<Graph>(*source_graph_);
  fold_constants(*graph, options_.optimize ? FoldScope::all : FoldScope::stored_weights,
                 overridden);
  return graph;
}

std::shared_ptr<const Plan> ProgramImpl::plan(const PlanRequest& request) const {
  if (main_plan_ && main_plan_->request == request) return main_plan_;
  const std::lock_guard lock(mutex_);
  const auto cached = std::ranges::find(recent_plans_, request, &Plan::request);
  if (cached != recent_plans_.end()) {
    recent_plans_.splice(recent_plans_.begin(), recent_plans_, cached);
  } else {
    recent_plans_.push_front(
        std::make_shared<const Plan>(make_plan(optimized_graph(request.overridden), request,
                                               *backend_, fallback_.get(), scheduler_->workers())));
    if (recent_plans_.size() > kCachedPlans) recent_plans_.pop_back();
  }
  return recent_plans_.front();
}

TensorId ProgramImpl::resolve(const TensorRef& tensor) const {
  const Graph& graph = *source_graph_;
  if (const auto* output = std::get_if<TensorRef::OperatorOutput>(&tensor.value())) {
    return find_output(graph, *output);
  }
  if (const auto* file_id = std::get_if<TensorRef::FileId>(&tensor.value())) {
    return find_by_id(graph, file_id->id);
  }
  const auto& name = std::get<std::string>(tensor.value());
  if (!options_.signature.empty()) {
    for (const std::vector<TensorSpec>* ports : {&inputs_, &outputs_}) {
      const auto port = std::ranges::find(*ports, name, &TensorSpec::name);
      if (port != ports->end()) return find_by_id(graph, port->id);
    }
  }
  return find_by_name(graph, name);
}

const Tensor* ProgramImpl::known_value(TensorId tensor) const {
  if (options_.optimize) return main_plan_->graph->tensor(tensor).constant.get();
  const std::lock_guard lock(mutex_);
  if (!fully_folded_) {
    auto graph = std::make_shared<Graph>(*main_plan_->graph);
    fold_constants(*graph, FoldScope::all);
    fully_folded_ = std::move(graph);
  }
  return fully_folded_->tensor(tensor).constant.get();
}

void ProgramImpl::check_replaceable(TensorId tensor) const {
  Graph graph = *source_graph_;
  graph.tensor(tensor).constant = nullptr;
  std::erase_if(graph.nodes,
                [&](const Node& node) { return std::ranges::count(node.outputs, tensor) > 0; });
  try {
    infer_shapes(graph);
  } catch (const Error& error) {
    fail(ErrorCode::unsupported, "{} cannot be replaced, since a shape depends on it: {}",
         describe_tensor(graph, tensor), error.what());
  }
}

TensorSpec make_spec(const Graph& graph, TensorId id) {
  const TensorDef& tensor = graph.tensor(id);
  Index signature = tensor.info.shape.extents();
  for (int axis = 0; axis < signature.rank(); ++axis) {
    if ((tensor.free_axes >> axis & 1U) != 0) signature[axis] = -1;
  }
  return {tensor.source_id, tensor.name, tensor.info, signature};
}

}  // namespace ferrule
