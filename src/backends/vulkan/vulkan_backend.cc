#include "backends/vulkan/vulkan_backend.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "backends/vulkan/partition.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/fail.h"

namespace ferrule {
namespace vulkan {
namespace {

/// Keeps every position that a shader works out well within an int32.
constexpr size_t kMostBytes = size_t{1} << 29;

class VulkanBackend final : public Backend {
 public:
  VulkanBackend(const std::shared_ptr<Pipelines>& pipelines, Precision precision)
      : resources_(std::make_shared<Resources>(pipelines, precision)),
        adapter_(pipelines->device().adapter()),
        target_(adapter_.gpu.name + (adapter_.gpu.kind == "software" ? " (software)" : "")) {}

  std::string_view name() const noexcept override { return "vulkan"; }
  std::string_view target() const noexcept override { return target_; }
  bool binds_shapes() const noexcept override { return true; }

  /// Guesses: a submit, then a copy within memory or one more across a bus.
  TransferCost transfer_cost() const noexcept override {
    return {100e-6, adapter_.gpu.unified_memory ? 1 / 8e9 : 1 / 4e9};
  }

  Refusal refusal(const Graph& graph, const Node& node) const override {
    const size_t range =
        std::min<size_t>(adapter_.properties.limits.maxStorageBufferRange, kMostBytes);
    return refuse_node({graph, node, range / kBindingAlignment * kBindingAlignment});
  }

  std::vector<Step> compile(const Partition& partition) override {
    return make_parts(*resources_, partition);
  }

  std::vector<Step> join(std::vector<Step> steps, const Partition& partition) override {
    if (steps.empty()) return steps;
    return {join_parts(resources_, std::move(steps), partition)};
  }

 private:
  std::shared_ptr<Resources> resources_;
  const Adapter& adapter_;
  std::string target_;
};

/// Programs that are alive together share a device, and so compile each pipeline once.
std::shared_ptr<Pipelines> open_shared(const Adapter& adapter,
                                       const std::filesystem::path& cache_folder) {
  static std::mutex mutex;
  static std::map<std::pair<const Adapter*, std::filesystem::path>, std::weak_ptr<Pipelines>> open;
  const std::scoped_lock lock(mutex);
  std::erase_if(open, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Pipelines>& entry = open[{&adapter, cache_folder}];
  std::shared_ptr<Pipelines> pipelines = entry.lock();
  if (!pipelines || pipelines->device().is_lost()) {
    pipelines = std::make_shared<Pipelines>(std::make_unique<Device>(adapter), cache_folder);
    entry = pipelines;
  }
  return pipelines;
}

}  // namespace
}  // namespace vulkan

std::vector<Gpu> list_gpus() {
  std::vector<Gpu> gpus;
  std::ranges::transform(vulkan::vulkan_system().adapters, std::back_inserter(gpus),
                         &vulkan::Adapter::gpu);
  return gpus;
}

std::unique_ptr<Backend> make_vulkan_backend(const CompileOptions& options) {
  if (vulkan::is_forked()) fail(ErrorCode::device, "{}", vulkan::kForkProblem);
  const vulkan::System& system = vulkan::vulkan_system();
  if (system.adapters.empty()) {
    fail(ErrorCode::unsupported, "the vulkan backend cannot start: {}, or use the cpu backend",
         system.problem);
  }
  const vulkan::Adapter& adapter = system.adapters[vulkan::choose_gpu(list_gpus(), options.device)];
  return make_vulkan_backend(vulkan::open_shared(adapter, options.cache_dir), options.precision);
}

std::unique_ptr<Backend> make_vulkan_backend(const std::shared_ptr<vulkan::Pipelines>& pipelines,
                                             Precision precision) {
  return std::make_unique<vulkan::VulkanBackend>(pipelines, precision);
}

}  // namespace ferrule
