#include "runtime/graph_runner.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "runtime/execution_host.h"

namespace ferrule {

GraphRunner::GraphRunner(ExecutionHost& host) : host_(host), tensors_(host.memory()) {}

void GraphRunner::load(std::shared_ptr<const CompiledGraph> compiled) {
  if (compiled == compiled_) return;
  stages_.clear();
  compiled_ = std::move(compiled);
}

void GraphRunner::run(StepObserver* observer, std::span<const TensorId> spent) {
  for (std::optional<Stage> stage = compiled_->first_stage(); stage;) {
    PlanRunner& runner = bind(*stage);
    start_updates(runner, spent);
    run_stage(runner, observer);
    stage = runner.plan()->links.next;
  }
}

void GraphRunner::call(std::span<const Value> inputs, std::vector<Value>& outputs) {
  const Graph& graph = compiled_->graph();
  for (size_t i = 0; i < inputs.size(); ++i) tensors_.set(graph.inputs[i], inputs[i]);
  run();
  outputs.clear();
  for (const TensorId id : graph.outputs) {
    outputs.push_back(graph.tensor(id).constant ? compiled_->constant_output(outputs.size())
                                                : tensors_[id]);
  }
  for (const auto* ids : {&graph.inputs, &graph.outputs}) {
    for (const TensorId id : *ids) tensors_.set(id, nullptr);
  }
}

void GraphRunner::release_memory() {
  stages_.clear();
  workspace_ = {};
  tensors_.shrink();
}

InputView GraphRunner::view(TensorId id) const noexcept {
  const Tensor& value = *tensors_[id];
  return {&value.shape(), value.bytes().data()};
}

bool GraphRunner::try_variant(Variant& variant, PlanRunner& runner) {
  view_inputs(*variant.plan, [this](TensorId id) { return view(id); }, views_);
  const ShapeBinding::Outcome outcome = variant.binding.bind(views_);
  if (outcome == ShapeBinding::Outcome::misfit) return false;
  if (outcome == ShapeBinding::Outcome::changed || runner.plan() != variant.plan.get()) {
    runner.bind(variant.plan, variant.binding.values());
  }
  return true;
}

PlanRunner& GraphRunner::bind(Stage stage) {
  auto& [variants, runner] =
      stages_.try_emplace(stage, host_.compiler().scheduler(), host_).first->second;
  for (auto variant = variants.begin(); variant != variants.end(); ++variant) {
    if (!try_variant(*variant, runner)) continue;
    variants.splice(variants.begin(), variants, variant);
    return runner;
  }
  const std::shared_ptr<const Plan> plan =
      host_.compiler().plan(*compiled_, stage, [this](TensorId id) { return view(id); });
  variants.push_front({plan, ShapeBinding(*plan->links.shapes)});
  if (!try_variant(variants.front(), runner))
    throw std::logic_error("a plan does not fit the shapes that it was made for");
  if (variants.size() > CompiledGraph::kMostVariants) variants.pop_back();
  return runner;
}

void GraphRunner::start_updates(const PlanRunner& runner, std::span<const TensorId> spent) {
  const Plan& plan = *runner.plan();
  updated_.clear();
  for (const InPlaceUpdate& update : plan.updates) {
    const TensorId input = plan.links.base_id(update.input);
    if (!std::ranges::binary_search(spent, input) || !tensors_.is_exclusive(input) ||
        tensors_[input]->shape() != runner.shapes()[update.output]) {
      continue;
    }
    updated_.push_back(plan.links.base_id(update.output));
    tensors_.release(updated_.back());
    tensors_.hand_over(input, updated_.back());
  }
  std::ranges::sort(updated_);
}

void GraphRunner::run_stage(PlanRunner& runner, StepObserver* observer) {
  runner.place(workspace_, [this, &runner](TensorId id, bool is_output) {
    const Plan& plan = *runner.plan();
    const TensorId base_id = plan.links.base_id(id);
    // The cast is safe: steps write only to those of a plan's inputs that they update.
    return is_output && !std::ranges::binary_search(updated_, base_id)
               ? tensors_.allocate(base_id, plan.graph->info(id), runner.shapes()[id])
               : const_cast<std::byte*>(tensors_[base_id]->bytes().data());
  });
  runner.run(observer);
  const Plan& plan = *runner.plan();
  for (const TensorId id : plan.graph->outputs) {
    if (plan.graph->tensor(id).constant) {
      tensors_.set(plan.links.base_id(id), plan.constants.at(id));
    } else if (plan.graph->tensor(id).dynamic) {
      tensors_.set(plan.links.base_id(id), std::move(runner.dynamic_value(id)));
    }
  }
  for (const TensorId id : plan.links.expiring) tensors_.release(id);
}

}  // namespace ferrule
