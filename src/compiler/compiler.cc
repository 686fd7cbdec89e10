#include "compiler/compiler.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/memory_account.h"
#include "base/thread_pool.h"
#include "compiler/model_files.h"
#include "compiler/specialize.h"
#include "platform/processor.h"

namespace ferrule {
namespace {

constexpr size_t kCachedShapes = 32;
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
  // More threads than processors would only add context switches.
  const int processors = platform::available_processors();
  if (options.threads == 0) options.threads = processors;
  return make_thread_pool(std::min(options.threads, processors));
}

/// The bytes that `plan` holds in folded, rearranged and packed constants.
size_t computed_bytes(const Plan& plan, const Module& module) {
  std::set<const Tensor*> counted = {nullptr};
  for (const Graph& graph : module.graphs) {
    for (const TensorDef& tensor : graph.tensors) counted.insert(tensor.constant.get());
  }
  size_t bytes = 0;
  for (const TensorDef& tensor : plan.graph->tensors) {
    if (counted.insert(tensor.constant.get()).second) bytes += tensor.info.byte_size();
  }
  for (const Step& step : plan.steps) bytes += step.packed_bytes;
  return bytes;
}

}  // namespace

Compiler::Compiler(const Model& model, CompileOptions options, std::unique_ptr<Backend> backend)
    : model_(model),
      reads_files_(!plans_during_calls(model.module())),
      options_(std::move(options)),
      scheduler_(choose_scheduler(options_)),
      signature_(choose_signature(model.module(), options_.signature)),
      partitioner_(model_.module(), signature_.graph, options_, std::move(backend)),
      entry_(subgraph(signature_.graph)) {
  if (!options_.signature.empty()) entry_ = with_ports(*entry_, signature_);
}

std::shared_ptr<const Graph> Compiler::subgraph(size_t number) const {
  return {std::shared_ptr<void>(), &model_.module().graphs[number]};  // `model_` owns it.
}

Compiler::Specialization Compiler::shape(const std::shared_ptr<const Graph>& graph,
                                         const std::vector<Shape>& inputs) {
  const std::lock_guard lock(mutex_);
  const auto cached = std::ranges::find_if(recent_, [&](const CacheEntry& entry) {
    return entry.graph == graph && entry.inputs == inputs;
  });
  if (cached != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, cached);
    return cached->shaped;
  }
  check_constants();
  const bool is_entry = graph == entry_;
  Specialization shaped{is_entry ? resize_entry(model_.module(), graph, inputs)
                                 : resize_graph(model_.module(), *graph, inputs)};
  // A use count of 0 marks a graph from subgraph(). Any other is a dynamic node planned as a
  // one-node graph, which has no constants to fold and is too short-lived to key `weights_`.
  FoldedWeights* weights = is_entry || graph.use_count() == 0 ? &weights_[graph.get()] : nullptr;
  shaped.folded = fold(*shaped.source, {}, weights);
  shaped.plan = make(shaped.folded,
                     {.end = static_cast<int>(graph->operators.size()),
                      .fuse = options_.optimize,
                      .share_memory = options_.optimize},
                     partitioner_.start_routing(*graph, is_entry));
  recent_.push_front({graph, inputs, shaped});
  if (recent_.size() > kCachedShapes) recent_.pop_back();
  return shaped;
}

std::shared_ptr<const Plan> Compiler::plan(const Specialization& shaped,
                                           const PlanRequest& request) {
  const std::lock_guard lock(mutex_);
  check_constants();
  return make(request.overridden.empty() ? shaped.folded
                                         : fold(*shaped.source, request.overridden, nullptr),
              request, shaped.plan->routing);
}

std::shared_ptr<const Plan> Compiler::replan(const Plan& plan, const PlanRequest& request) {
  const std::lock_guard lock(mutex_);
  check_constants();
  return finish(plan.graph, request, plan.routing);
}

void Compiler::check_constants() const {
  if (reads_files_) check_files_unchanged(model_.module());
}

std::shared_ptr<const Graph> Compiler::fold(const Graph& source,
                                            const std::vector<TensorId>& overridden,
                                            FoldedWeights* weights) const {
  auto graph = std::make_shared<Graph>(source);
  fold_constants(*graph, {.level = options_.optimize ? FoldLevel::all : FoldLevel::stored_weights,
                          .variables = overridden,
                          .weights = weights,
                          .max_bytes = options_.max_memory});
  return graph;
}

std::shared_ptr<const Plan> Compiler::make(std::shared_ptr<const Graph> folded,
                                           const PlanRequest& request, RoutingState routing) {
  if (options_.optimize) {
    OperatorRange range{request.begin, request.end, request.keep};
    for (size_t op = 0; op < routing.operator_options.size(); ++op) {
      const OperatorOptions& requested = routing.operator_options[op];
      if (!requested.backend.empty() || requested.keeps_fp32)
        range.apart.insert(static_cast<int>(op));
    }
    for (const Node& node : folded->nodes) {
      if (may_split_sums(node.op)) routing.split_operators.insert(node.source_op);
    }
    folded = rewrite(std::move(folded), range, derived_);
  }
  return finish(std::move(folded), request, std::move(routing));
}

std::shared_ptr<const Plan> Compiler::finish(std::shared_ptr<const Graph> graph,
                                             const PlanRequest& request, RoutingState routing) {
  Plan plan =
      make_plan(std::move(graph), request, partitioner_, std::move(routing), scheduler_->workers());
  if (options_.max_memory != 0) {
    MemoryAccount(options_.max_memory).charge(computed_bytes(plan, model_.module()));
  }
  const auto keep = [&](TensorId id) {
    if (id == TensorId::none || !plan.graph->tensor(id).constant) return;
    plan.constants.try_emplace(id,
                               copy_if_mapped(model_.module(), plan.graph->tensor(id).constant));
  };
  for (const Step& step : plan.steps) std::ranges::for_each(step.inputs, keep);
  std::ranges::for_each(plan.graph->outputs, keep);
  check_constants();
  return std::make_shared<const Plan>(std::move(plan));
}

}  // namespace ferrule
