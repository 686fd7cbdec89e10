#include "backends/vulkan/vulkan_backend.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/vulkan/kernels.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "ops/movement/concat.h"

namespace ferrule {
namespace vulkan {
namespace {

/// Keeps every position that a shader works out well within an int32.
constexpr size_t kMostBytes = size_t{1} << 29;

const StepMaker* step_maker_for(const Op& op) {
  for (const StepMaker* maker :
       {&kConvolutions, &kMatrixProducts, &kUnaryFunctions, &kBinaryFunctions, &kPools,
        &kReductions, &kSoftmaxes, &kResamplings, &kMovements}) {
    if (maker->covers(op)) return maker;
  }
  return nullptr;
}

Refusal refuse_sizes(const Candidate& candidate) {
  const Node& node = candidate.node;
  for (const std::vector<TensorId>* ids : {&node.inputs, &node.outputs}) {
    for (const TensorId id : *ids) {
      if (id == TensorId::none) continue;
      const TensorInfo& info = candidate.graph.info(id);
      // An empty list, such as the new shape of a scalar, never reaches a shader. Nor does an
      // empty part of a concatenation.
      const bool is_list =
          id != ids->front() && candidate.graph.tensor(id).constant && !is_float(info.dtype);
      const bool is_part = ids == &node.inputs && node.op.is<ops::Concat>();
      if (info.byte_size() == 0 && !is_list && !is_part) return "it has an empty tensor";
      if (info.byte_size() > candidate.largest_binding) {
        return fmt::format("a tensor takes {} bytes, and the GPU binds at most {}",
                           info.byte_size(), candidate.largest_binding);
      }
    }
  }
  return std::nullopt;
}

/// Finds what crosses the ends of a joined step, whose parts it lists in `batch` too.
void connect(const Partition& partition, Step& joined, Batch& batch) {
  std::unordered_map<TensorId, int32_t> reads;
  for (const NodeId id : partition.nodes) {
    for (const TensorId tensor : partition.graph.node(id).inputs) ++reads[tensor];
  }
  std::unordered_set<TensorId> on_device;
  for (const Step& part : joined.parts) {
    const auto& work = dynamic_cast<const PartKernel&>(*part.kernel).work();
    batch.parts.push_back(work);
    for (size_t i = 0; i < part.inputs.size(); ++i) {
      if (!on_device.insert(part.inputs[i]).second) continue;
      joined.inputs.push_back(part.inputs[i]);
      batch.inputs.push_back(work->inputs[i]);
    }
    for (size_t i = 0; i < part.outputs.size(); ++i) {
      const TensorId id = part.outputs[i];
      on_device.insert(id);
      if (partition.uses[index_of(id)] <= reads[id]) continue;
      joined.outputs.push_back(id);
      batch.outputs.push_back(work->outputs[i]);
    }
  }
}

class VulkanBackend final : public Backend {
 public:
  VulkanBackend(std::shared_ptr<Pipelines> pipelines, Precision precision)
      : pipelines_(std::move(pipelines)),
        adapter_(pipelines_->device().adapter()),
        precision_(precision),
        target_(adapter_.gpu.name + (adapter_.gpu.kind == "software" ? " (software)" : "")),
        constants_(pipelines_->device()) {}

  std::string_view name() const noexcept override { return "vulkan"; }
  std::string_view target() const noexcept override { return target_; }

  /// Guesses: a submit, then a copy within memory or one more across a bus.
  TransferCost transfer_cost() const noexcept override {
    return {100e-6, adapter_.gpu.unified_memory ? 1 / 8e9 : 1 / 4e9};
  }

  Refusal refusal(const Graph& graph, const Node& node) const override {
    const StepMaker* maker = step_maker_for(node.op);
    if (maker == nullptr)
      return fmt::format("no shader computes the {} op that this needs", node.op.name());
    const size_t range =
        std::min<size_t>(adapter_.properties.limits.maxStorageBufferRange, kMostBytes);
    const Candidate candidate{graph, node, range / kBindingAlignment * kBindingAlignment};
    if (Refusal reason = refuse_sizes(candidate)) return reason;
    return maker->refusal(candidate);
  }

  std::vector<Step> compile(const Partition& partition) override {
    StepBuilder builder(partition, precision_, adapter_.tuning, constants_);
    std::vector<Step> steps;
    for (const NodeId id : partition.nodes) {
      check_interrupt();
      if (builder.is_claimed(id) || is_fused_pad(builder, id)) continue;
      const Node& node = builder.node(id);
      builder.begin_step(id);
      auto [step, work] = builder.end_step(step_maker_for(node.op)->make(builder, node));
      step.kernel =
          std::make_shared<PartKernel>(pipelines_, std::make_shared<Work>(std::move(work)));
      steps.push_back(std::move(step));
    }
    std::ranges::sort(steps, {}, [](const Step& step) { return step.nodes.back(); });
    return steps;
  }

  std::vector<Step> join(std::vector<Step> steps, const Partition& partition) override {
    if (steps.empty()) return steps;
    std::vector<Step> result(1);
    Step& joined = result[0];
    joined.name = "vulkan";
    joined.nodes.assign(partition.nodes.begin(), partition.nodes.end());
    joined.stores_halves = std::ranges::any_of(steps, &Step::stores_halves);
    joined.parts = std::move(steps);
    Batch batch{.share_memory = partition.share_memory};
    connect(partition, joined, batch);

    std::vector<const Work*> parts;
    parts.reserve(batch.parts.size());
    for (const auto& part : batch.parts) parts.push_back(part.get());
    joined.packed_bytes = constant_bytes(parts);
    const auto kernel = std::make_shared<BatchKernel>(pipelines_, std::move(batch));
    const std::array<size_t, 3>& sizes = kernel->schedule().layout.sizes;
    joined.device_arena_bytes = std::accumulate(sizes.begin(), sizes.end(), size_t{0});
    joined.kernel = kernel;
    return result;
  }

 private:
  std::shared_ptr<Pipelines> pipelines_;
  const Adapter& adapter_;
  Precision precision_;
  std::string target_;
  ConstantStore constants_;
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
  const vulkan::System& system = vulkan::vulkan_system();
  if (system.adapters.empty()) {
    fail(ErrorCode::unsupported, "the vulkan backend cannot start: {}, or use the cpu backend",
         system.problem);
  }
  const vulkan::Adapter& adapter = system.adapters[vulkan::choose_gpu(list_gpus(), options.device)];
  return make_vulkan_backend(vulkan::open_shared(adapter, options.cache_dir), options.precision);
}

std::unique_ptr<Backend> make_vulkan_backend(std::shared_ptr<vulkan::Pipelines> pipelines,
                                             Precision precision) {
  return std::make_unique<vulkan::VulkanBackend>(std::move(pipelines), precision);
}

}  // namespace ferrule
