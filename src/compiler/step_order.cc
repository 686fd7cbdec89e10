#include "compiler/step_order.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace ferrule {
namespace {

using StepOrder = std::vector<size_t>;

/// For each step, those that must run before it, the latest first.
std::vector<std::vector<size_t>> find_dependencies(const std::vector<Step>& steps) {
  std::vector<std::vector<size_t>> dependencies(steps.size());
  std::unordered_map<TensorId, size_t> writers;
  std::vector<size_t> last_host_step;
  for (size_t i = 0; i < steps.size(); ++i) {
    // Host steps keep their order, since they may share variables.
    if (!steps[i].kernel) dependencies[i] = std::exchange(last_host_step, {i});
    for (const TensorId id : steps[i].inputs) {
      if (const auto writer = writers.find(id); writer != writers.end())
        dependencies[i].push_back(writer->second);
    }
    std::ranges::sort(dependencies[i], std::greater());
    for (const TensorId id : steps[i].outputs) writers[id] = i;
  }
  return dependencies;
}

StepOrder depth_first_order(const std::vector<Step>& steps) {
  std::vector<std::vector<size_t>> waiting = find_dependencies(steps);
  std::vector<bool> is_needed(steps.size());
  for (const std::vector<size_t>& dependencies : waiting) {
    for (const size_t step : dependencies) is_needed[step] = true;
  }
  StepOrder order;
  std::vector<bool> is_visited(steps.size());
  std::vector<size_t> path;
  for (size_t root = 0; root < steps.size(); ++root) {
    if (!is_needed[root]) path.push_back(root);
    while (!path.empty()) {
      std::vector<size_t>& dependencies = waiting[path.back()];
      if (dependencies.empty()) {
        order.push_back(path.back());
        path.pop_back();
        continue;
      }
      const size_t next = dependencies.back();
      dependencies.pop_back();
      if (!is_visited[next]) path.push_back(next);
      is_visited[next] = true;
    }
  }
  return order;
}

template <typename T>
void permute(std::vector<T>& values, const StepOrder& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const size_t i : order) result.push_back(std::move(values[i]));
  values = std::move(result);
}

void reorder(Plan& plan, const StepOrder& order) {
  permute(plan.steps, order);
  permute(plan.backends, order);
  permute(plan.follows_shapes, order);
}

}  // namespace

void order_steps_for_memory(Plan& plan) {
  const StepOrder order = depth_first_order(plan.steps);
  if (std::ranges::is_sorted(order)) return;
  reorder(plan, order);
  MemoryPlan memory = place_tensors(plan);
  // The file's order is easier to follow in a profile, so a gain below an eighth does not count.
  if (memory.arena_bytes < plan.memory.arena_bytes / 8 * 7) {
    plan.memory = std::move(memory);
    return;
  }
  StepOrder back(order.size());
  for (size_t i = 0; i < order.size(); ++i) back[order[i]] = i;
  reorder(plan, back);
}

}  // namespace ferrule
