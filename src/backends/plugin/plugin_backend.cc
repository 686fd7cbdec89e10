#include "backends/plugin/plugin_backend.h"

#include <exception>
#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/plugin/device.h"
#include "base/fail.h"
#include "graph/run_node.h"

namespace ferrule {
namespace plugin {
namespace {

/// A part of a joined step runs only in `diff`, so it is compiled when it first does.
class PartitionKernel final : public Kernel {
 public:
  PartitionKernel(std::shared_ptr<Device> device, const Graph& graph, const Step& step)
      : device_(std::move(device)),
        graph_(graph),
        ends_{.nodes = step.nodes, .inputs = step.inputs, .outputs = step.outputs} {}

  void* compiled() const {
    const std::lock_guard lock(mutex_);
    if (!compiled_) compiled_ = device_->compile(graph_, ends_);
    return *compiled_;
  }

  Status run(const StepContext& context) const noexcept override {
    // A Status only points to its message, which the caller reads at once.
    thread_local std::exception_ptr latest_failure;
    try {
      device_->run(compiled(), context);
      return {};
    } catch (const std::exception& error) {
      latest_failure = std::current_exception();
      return {.problem = error.what(), .code = ErrorCode::device};
    }
  }

 private:
  std::shared_ptr<Device> device_;
  const Graph& graph_;
  Step ends_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<void*> compiled_;
};

/// Lists the tensors that cross the ends of the step's nodes.
void find_ends(const Partition& partition, Step& step) {
  std::unordered_map<TensorId, int32_t> reads;
  for (const NodeId id : step.nodes) {
    for (const TensorId input : partition.graph.node(id).inputs) ++reads[input];
  }
  std::unordered_set<TensorId> known;
  for (const NodeId id : step.nodes) {
    const Node& node = partition.graph.node(id);
    for (const TensorId input : node.inputs) {
      if (is_computed(partition.graph, input) && known.insert(input).second)
        step.inputs.push_back(input);
    }
    for (const TensorId output : node.outputs) {
      known.insert(output);
      if (step.nodes.size() == 1 || partition.uses[index_of(output)] > reads[output])
        step.outputs.push_back(output);
    }
  }
}

class PluginBackend final : public Backend {
 public:
  explicit PluginBackend(std::shared_ptr<Device> device)
      : device_(std::move(device)), target_(printable(device_->table().name)) {}

  std::string_view name() const noexcept override { return device_->path(); }
  std::string_view target() const noexcept override { return target_; }
  TransferCost transfer_cost() const noexcept override {
    return {device_->table().seconds_per_run, device_->table().seconds_per_byte};
  }

  std::optional<std::string> refusal(const Graph& graph, const Node& node) const override {
    return device_->refusal(graph, node);
  }

  std::vector<Step> compile(const Partition& partition) override {
    if (partition.fuse && device_->table().fuses_roundings)
      return {make_step(partition, partition.nodes)};
    std::vector<Step> steps;
    for (const NodeId& id : partition.nodes) steps.push_back(make_step(partition, {&id, 1}));
    return steps;
  }

  std::vector<Step> join(std::vector<Step> steps, const Partition& partition) override {
    if (partition.fuse && steps.size() > 1) {
      Step joined = make_step(partition, partition.nodes);
      joined.parts = std::exchange(steps, {});
      steps.push_back(std::move(joined));
    }
    for (const Step& step : steps) dynamic_cast<const PartitionKernel&>(*step.kernel).compiled();
    return steps;
  }

 private:
  Step make_step(const Partition& partition, std::span<const NodeId> nodes) const {
    const Graph& graph = partition.graph;
    Step step{.name = target_, .nodes = {nodes.begin(), nodes.end()}};
    if (nodes.size() == 1) step.name += fmt::format(" {}", graph.node(nodes[0]).op.name());
    find_ends(partition, step);
    std::unordered_set<TensorId> constants;
    for (const NodeId id : nodes) {
      for (const TensorId input : graph.node(id).inputs) {
        if (input != TensorId::none && graph.tensor(input).constant &&
            constants.insert(input).second)
          step.packed_bytes += graph.info(input).byte_size();
      }
    }
    step.kernel = std::make_shared<PartitionKernel>(device_, graph, step);
    return step;
  }

  std::shared_ptr<Device> device_;
  std::string target_;
};

}  // namespace
}  // namespace plugin

std::unique_ptr<Backend> make_plugin_backend(const CompileOptions& options) {
  return std::make_unique<plugin::PluginBackend>(
      std::make_shared<plugin::Device>(options.backend, options.backend_options));
}

}  // namespace ferrule
