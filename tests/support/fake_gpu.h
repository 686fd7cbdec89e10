// A stand-in for a GPU backend that computes with the reference's kernels, so that tests can choose
// what it refuses, what transfers cost, and which faults it has.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "backends/reference/reference_backend.h"
#include "compiler/program_impl.h"
#include "graph/node_operands.h"

namespace ferrule::testing {

struct FakeGpuTraits {
  std::set<std::string> refused_types;
  TransferCost cost{.seconds_per_step = 1e-4, .seconds_per_byte = 1e-10};
  /// An operator whose result is zero in a joined step, and right when it runs alone.
  int wrong_when_joined = -1;
  bool is_lost = false;
};

class FakeGpu final : public Backend {
 public:
  explicit FakeGpu(FakeGpuTraits traits) : traits_(std::move(traits)) {}

  std::string_view name() const noexcept override { return "vulkan"; }
  std::string_view target() const noexcept override { return "fake (software)"; }
  TransferCost transfer_cost() const noexcept override { return traits_.cost; }

  std::optional<std::string> refusal(const Graph& graph, const Node& node) const override {
    const std::string& type = graph.numbered_operators()[static_cast<size_t>(node.source_op)].type;
    return traits_.refused_types.contains(type) ? std::optional("it is refused") : std::nullopt;
  }

  std::vector<Step> compile(const Partition& partition) override {
    return make_reference_backend()->compile(partition);
  }

  std::vector<Step> join(std::vector<Step> steps, const Partition& partition) override {
    Step joined{.name = "joined", .nodes = {partition.nodes.begin(), partition.nodes.end()}};
    std::map<TensorId, int32_t> other_reads;
    for (const Step& part : steps) {
      for (const TensorId id : part.inputs) {
        if (id != TensorId::none) --other_reads[id];
      }
      for (const TensorId id : part.outputs) other_reads[id] = partition.uses[index_of(id)];
    }
    for (const auto& [id, reads] : other_reads) {
      if (reads != 0) (reads < 0 ? joined.inputs : joined.outputs).push_back(id);
    }
    joined.kernel = std::make_shared<Submit>(partition.graph, joined, traits_);
    joined.parts = std::move(steps);
    return {joined};
  }

 private:
  class Submit final : public Kernel {
   public:
    Submit(const Graph& graph, Step step, const FakeGpuTraits& traits)
        : graph_(graph), step_(std::move(step)), traits_(traits) {}

    // NOLINTNEXTLINE(bugprone-exception-escape): a test may end at an exception.
    Status run(const StepContext& context) const noexcept override {
      if (traits_.is_lost) return {"the device was lost", 0, ErrorCode::device};
      std::map<TensorId, Tensor> values;
      for (size_t i = 0; i < step_.inputs.size(); ++i) {
        const TensorInfo& info = graph_.info(step_.inputs[i]);
        values[step_.inputs[i]] = Tensor::from_bytes(info, {context.inputs[i], info.byte_size()});
      }
      for (const NodeId id : step_.nodes) compute(graph_.node(id), values);
      for (size_t i = 0; i < step_.outputs.size(); ++i) {
        std::ranges::copy(values.at(step_.outputs[i]).bytes(), context.outputs[i]);
      }
      // Its clock gives part i a time of i + 1 nanoseconds.
      double seconds = 0;
      for (double& part : context.part_seconds) part = seconds += 1e-9;
      return {};
    }

   private:
    void compute(const Node& node, std::map<TensorId, Tensor>& values) const {
      std::vector<const Tensor*> inputs;
      inputs.reserve(node.inputs.size());
      for (const TensorId id : node.inputs) {
        inputs.push_back(id == TensorId::none ? nullptr : &values.at(id));
      }
      Tensor& result = values[node.outputs[0]] = evaluate_node(graph_, node, inputs)[0];
      if (node.source_op == traits_.wrong_when_joined) {
        std::ranges::fill(result.mutable_bytes(), std::byte{0});
      }
    }

    const Graph& graph_;
    Step step_;
    const FakeGpuTraits& traits_;
  };

  FakeGpuTraits traits_;
};

inline Program compile_on_fake_gpu(const Model& model, const FakeGpuTraits& traits,
                                   CompileOptions options = {}) {
  options.backend = "vulkan";
  return Program(
      std::make_shared<const ProgramImpl>(model, options, std::make_unique<FakeGpu>(traits)));
}

}  // namespace ferrule::testing
