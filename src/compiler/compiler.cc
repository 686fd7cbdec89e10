#include "compiler/compiler.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/memory_account.h"
#include "base/thread_pool.h"
#include "compiler/specialize.h"
#include "graph/calls.h"
#include "graph/validate.h"
#include "passes/fold_constants.h"
#include "passes/look_up_rows.h"
#include "passes/rewrite.h"
#include "platform/memory.h"
#include "platform/processor.h"

namespace ferrule {
namespace {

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
  if (options.threads == 0) options.threads = platform::default_thread_count();
  // More threads than processors would only add context switches.
  return make_thread_pool(std::min(options.threads, platform::available_processors()));
}

/// The bytes that `plan` holds in folded, rearranged and packed constants.
size_t computed_bytes(const Plan& plan, const Module& module) {
  std::set<const void*> counted = {nullptr};
  for (const Graph& graph : module.graphs) {
    for (const TensorDef& tensor : graph.tensors) counted.insert(tensor.constant.identity());
  }
  size_t bytes = 0;
  for (const TensorDef& tensor : plan.graph->tensors) {
    if (counted.insert(tensor.constant.identity()).second) bytes += tensor.info.byte_size();
  }
  for (const Step& step : plan.steps) bytes += step.packed_bytes;
  return bytes;
}

/// Whether the inputs have a free axis other than the batch.
bool has_free_length(const Graph& graph) {
  return std::ranges::any_of(graph.inputs, [&](TensorId id) {
    const TensorDef& input = graph.tensor(id);
    return (input.free_axes & ~kResizableInput) > (input.info.shape.rank() > 1 ? 1U : 0U);
  });
}

/// The operators that no rewrite may merge with others.
std::set<int> operators_apart(const RoutingState& routing) {
  std::set<int> apart;
  for (size_t op = 0; op < routing.operator_options.size(); ++op) {
    const OperatorOptions& requested = routing.operator_options[op];
    if (!requested.backend.empty() || requested.keeps_fp32) apart.insert(static_cast<int>(op));
  }
  return apart;
}

template <typename Visit>
void for_each_constant(const Graph& graph, const Node& node, const Visit& visit) {
  for (const TensorId id : node.inputs) {
    if (id != TensorId::none && graph.tensor(id).constant) visit(graph.tensor(id).constant);
  }
}

template <typename Visit>
void for_each_constant(const Plan& plan, const Visit& visit) {
  for (const Step& step : plan.steps) {
    if (step.inputs.empty()) continue;  // An empty layer's step holds no weights.
    for (const NodeId id : step.nodes) for_each_constant(*plan.graph, plan.graph->node(id), visit);
  }
}

}  // namespace

Compiler::Compiler(const Model& model, CompileOptions options, std::unique_ptr<Backend> backend)
    : model_(model),
      options_(std::move(options)),
      scheduler_(choose_scheduler(options_)),
      signature_(choose_signature(model.module(), options_.signature)),
      partitioner_(model_.module(), signature_.graph, options_, std::move(backend)),
      entry_(std::shared_ptr<void>(),
             &model_.module().graphs[signature_.graph]) {  // `model_` owns it.
  if (!options_.signature.empty()) entry_ = with_ports(*entry_, signature_);
  // A hoisted node would take the options of its loop, and lose its own.
  if (options_.optimize && options_.assign.empty() && options_.keep_fp32.empty()) {
    hoisted_ = hoist_from_loops(model_.module());
  }
  Graph graph = module().graphs[signature_.graph];
  graph.inputs = entry_->inputs;
  graph.outputs = entry_->outputs;
  folded_entry_ = fold(std::move(graph), {}, /*has_final_shapes=*/false);
  whole_ = std::make_shared<const CompiledGraph>(
      folded_entry_, folded_entry_, PlanRequest{.end = static_cast<int>(entry_->operators.size())},
      partitioner_.start_routing(signature_.graph, /*is_entry=*/true));
}

bool Compiler::serves_all_shapes(const PlanRequest& request) const {
  // Which operators go to a device depends on the shapes, and must be as in a whole run.
  if (uses_device(options_)) return request == whole_->request();
  return request.begin == 0 && request.overridden.empty();
}

std::shared_ptr<const CompiledGraph> Compiler::compile_entry(const PlanRequest& request) {
  if (request == whole_->request()) return whole_;
  return recent_.get(request, [&] {
    return std::make_shared<const CompiledGraph>(folded_entry_, folded_entry_, request,
                                                 whole_->routing());
  });
}

std::shared_ptr<const CompiledGraph> Compiler::compile_subgraph(size_t number) {
  std::unique_lock lock(subgraphs_mutex_);
  if (const auto found = subgraphs_.find(number); found != subgraphs_.end()) return found->second;
  lock.unlock();
  const std::shared_ptr<const Graph> folded =
      fold(module().graphs[number], {}, /*has_final_shapes=*/false);
  auto compiled = std::make_shared<const CompiledGraph>(
      folded, folded, PlanRequest{.end = static_cast<int>(folded->operators.size())},
      partitioner_.start_routing(file_number(number), /*is_entry=*/false));
  lock.lock();
  return subgraphs_.try_emplace(number, std::move(compiled)).first->second;
}

std::shared_ptr<const CompiledGraph> Compiler::compile_shaped(const Graph& shaped,
                                                              const PlanRequest& request,
                                                              const RoutingState* routing) {
  return std::make_shared<const CompiledGraph>(
      fold(shaped, request.overridden, /*has_final_shapes=*/true), entry_, request,
      routing != nullptr ? *routing : whole_->routing());
}

std::shared_ptr<const Plan> Compiler::plan(const CompiledGraph& compiled, Stage stage,
                                           const ViewTensor& view) {
  if (auto found = compiled.find_plan(stage, view)) return found;
  const std::lock_guard lock(compile_mutex_);
  if (auto found = compiled.find_plan(stage, view)) return found;
  std::shared_ptr<const Plan> plan =
      make_plan(compiled, stage, view, stage_options(stage), /*keeps_plain=*/false).plan;
  compiled.add_plan(stage, plan);
  return plan;
}

Compiler::ExamplePlan Compiler::plan_example(const CompiledGraph& compiled, Stage stage,
                                             const ViewTensor& view, bool keeps_plain) {
  StageOptions options = stage_options(stage);
  options.keeps_ids = true;
  options.ends_at_misfit = !stage.sees_values;
  const std::lock_guard lock(compile_mutex_);
  return make_plan(compiled, stage, view, options, keeps_plain);
}

std::shared_ptr<const Plan> Compiler::replan(const Plan& plan, StepOptions options) {
  const std::lock_guard lock(compile_mutex_);
  Plan other{.graph = plan.graph,
             .links = plan.links,
             .options = std::move(options),
             .routing = plan.routing};
  complete_plan(other, partitioner_);
  return std::make_shared<const Plan>(std::move(other));
}

void Compiler::hold_first_plan(const ExamplePlan& first) {
  first_plan_ = first.plan;
  if (!first.has_misfit) whole_->add_plan({}, first.plan);
  std::set<const void*> held;
  for_each_constant(*first.plan, [&](const ConstantValue& constant) {
    for (const ConstantValue& stored : constant.stored_sources()) held.insert(stored.identity());
  });
  std::set<size_t> called;
  std::vector<size_t> pending;
  const auto pin = [&](const Graph& graph, const Node& node) {
    for_each_constant(graph, node, [&](const ConstantValue& constant) {
      for (const ConstantValue& stored : constant.stored_sources()) {
        if (!held.contains(stored.identity())) stored.pin();
      }
    });
    for (const size_t number : called_graphs(node)) {
      if (called.insert(number).second) pending.push_back(number);
    }
  };
  for (const NodeId id : whole_->nodes()) pin(whole_->graph(), whole_->graph().node(id));
  while (!pending.empty()) {
    const Graph& subgraph = module().graphs[pending.back()];
    pending.pop_back();
    for (const Node& node : subgraph.nodes) pin(subgraph, node);
    for (const TensorId id : subgraph.outputs) subgraph.tensor(id).constant.pin();
  }
}

std::shared_ptr<const Graph> Compiler::fold(Graph graph, const std::vector<TensorId>& overridden,
                                            bool has_final_shapes) {
  if (options_.optimize) look_up_rows(graph, overridden);
  const std::lock_guard lock(compile_mutex_);
  fold_in_place(graph, overridden, has_final_shapes);
  return std::make_shared<const Graph>(std::move(graph));
}

void Compiler::fold_in_place(Graph& graph, const std::vector<TensorId>& overridden,
                             bool has_final_shapes) {
  fold_constants(graph, {.level = options_.optimize ? FoldLevel::all : FoldLevel::stored_weights,
                         .variables = overridden,
                         .has_final_shapes = has_final_shapes,
                         .derived = &derived_,
                         .max_bytes = options_.max_memory});
}

StageOptions Compiler::stage_options(Stage stage) const {
  // Shapes that depend on data stay off a device: each would cost it a new recording.
  const bool has_symbols = !uses_device(options_) || (binds_shapes() && !stage.sees_values);
  return {.has_symbols = has_symbols, .simplifies = options_.optimize};
}

Compiler::ExamplePlan Compiler::make_plan(const CompiledGraph& compiled, Stage stage,
                                          const ViewTensor& view, const StageOptions& options,
                                          bool keeps_plain) {
  derived_.prune();
  StageGraph cut = cut_stage(module(), compiled, stage, view, options);
  bool devices_bind = options.has_symbols && uses_device(options_);
  if (devices_bind && cut.links.next && !cut.has_misfit) {
    // Later stages leave the device. If only the expressions fall short, these shapes get a plan.
    StageOptions fixed = options;
    fixed.has_symbols = false;
    StageGraph longer = cut_stage(module(), compiled, stage, view, fixed);
    devices_bind = longer.links.next && longer.links.next->start <= cut.links.next->start;
    if (!devices_bind) cut = std::move(longer);
  }
  fold_in_place(cut.graph, {}, /*has_final_shapes=*/true);
  const auto plain = keeps_plain ? std::make_shared<const Graph>(cut.graph) : nullptr;
  RoutingState routing = compiled.routing();
  routing.devices_bind = devices_bind;
  if (options_.optimize) {
    for (const Node& node : cut.graph.nodes) {
      if (may_split_sums(cut.graph, node)) routing.split_operators.insert(node.source_op);
    }
    rewrite(cut.graph, operators_apart(routing), derived_);
  }
  // The signatures of a language model are for a prompt and for a token.
  const bool sizes_vary = routing.is_entry ? stage.sees_values || has_free_length(*entry_) ||
                                                 model_.module().signatures.size() > 1
                                           : !routing.is_loop_body && has_free_length(*entry_);
  Plan plan{.graph = std::make_shared<const Graph>(std::move(cut.graph)),
            .links = std::move(cut.links),
            .options = {.fuse = options_.optimize,
                        .share_memory = options_.optimize,
                        .workers = scheduler_->workers(),
                        .sizes_vary = sizes_vary},
            .routing = std::move(routing)};
  complete_plan(plan, partitioner_);
  if (options_.max_memory != 0)
    MemoryAccount(options_.max_memory).charge(computed_bytes(plan, model_.module()));
  bool has_read_weights = false;
  for_each_constant(plan, [&](const ConstantValue& constant) {
    constant.unpin();
    has_read_weights |= constant.is_deferred();
  });
  if (has_read_weights) platform::return_free_memory();
  return {plain, std::make_shared<const Plan>(std::move(plan)), cut.has_misfit};
}

}  // namespace ferrule
