#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <map>
#include <mutex>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/subnormals.h"
#include "base/fail.h"
#include "base/interrupt.h"

namespace ferrule {

// The build writes step_list.inc, with FERRULE_STEP(NAME_step) for each source NAME_step.cc.
namespace cpu {
#define FERRULE_STEP(name) extern const StepMaker name;
#include "backends/cpu/step_list.inc"
#undef FERRULE_STEP
}  // namespace cpu

namespace {

constexpr std::array kStepMakers = {
#define FERRULE_STEP(name) &cpu::name,
#include "backends/cpu/step_list.inc"
#undef FERRULE_STEP
};

/// Null if no maker covers `node`.
const cpu::StepMaker* find_maker(const Graph& graph, const Node& node) {
  const auto covers = [&](const cpu::StepMaker* maker) { return maker->covers(graph, node); };
  assert(std::ranges::count_if(kStepMakers, covers) <= 1);
  const auto found = std::ranges::find_if(kStepMakers, covers);
  return found == kStepMakers.end() ? nullptr : *found;
}

bool has_empty_operand(const Graph& graph, const Node& node) {
  const auto is_empty = [&](TensorId id) {
    return id != TensorId::none && graph.info(id).shape.element_count() == 0;
  };
  return std::ranges::any_of(node.inputs, is_empty) || std::ranges::any_of(node.outputs, is_empty);
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(kernels::Isa isa, std::shared_ptr<cpu::WeightCache> weights)
      : isa_(isa), weights_(std::move(weights)) {}

  std::string_view name() const noexcept override { return "cpu"; }
  std::string_view target() const noexcept override { return kernels::to_string(isa_); }

  std::optional<std::string> refusal(const Graph& graph, const Node& node) const override {
    const cpu::StepMaker* maker = find_maker(graph, node);
    if (maker == nullptr)
      return fmt::format("it has no kernel for the {} op that this needs", node.op.name());
    if (!maker->takes_empty_operands && has_empty_operand(graph, node)) {
      return "it has an empty operand";
    }
    return maker->refuse == nullptr ? std::nullopt : maker->refuse(graph, node);
  }

  std::vector<Step> compile(const Partition& partition) override {
    cpu::StepBuilder builder(partition, isa_, *weights_);
    std::vector<Step> steps;
    for (const bool last : {false, true}) {
      for (const NodeId id : partition.nodes) {
        if (builder.is_claimed(id)) continue;
        check_interrupt();
        const cpu::StepMaker& maker = *find_maker(builder.graph(), builder.node(id));
        if (maker.is_made_last != last) continue;
        Step& step = steps.emplace_back(maker.make(builder, id));
        std::ranges::sort(step.nodes);
        step.flushes_subnormals = cpu::should_flush_subnormals(partition.graph, step);
      }
    }
    std::ranges::sort(steps, {}, [](const Step& step) { return step.nodes.back(); });
    return steps;
  }

 private:
  kernels::Isa isa_;
  std::shared_ptr<cpu::WeightCache> weights_;
};

/// A cache lives as long as a program of its module does, so no other module can have that address.
std::shared_ptr<cpu::WeightCache> cache_of(const Module& module, kernels::Isa isa) {
  static std::mutex mutex;
  static std::map<std::pair<const Module*, kernels::Isa>, std::weak_ptr<cpu::WeightCache>> caches;
  const std::lock_guard lock(mutex);
  std::erase_if(caches, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<cpu::WeightCache>& entry = caches[{&module, isa}];
  std::shared_ptr<cpu::WeightCache> cache = entry.lock();
  if (!cache) entry = cache = std::make_shared<cpu::WeightCache>(0);
  return cache;
}

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(kernels::Isa isa, size_t max_packed_bytes,
                                          const Module* module) {
  // A program with a limit has weights of its own, so that it counts them all.
  const bool shares = module != nullptr && module->signatures.size() > 1 && max_packed_bytes == 0;
  return std::make_unique<CpuBackend>(
      isa, shares ? cache_of(*module, isa) : std::make_shared<cpu::WeightCache>(max_packed_bytes));
}

}  // namespace ferrule
