#include "diff/faulty_backend.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <utility>

#include "backends/reference/reference_backend.h"
#include "backends/registry.h"
#include "compiler/program_impl.h"
#include "graph/node_operands.h"
#include "ops/quantization/requantize.h"
#include "ops/spatial/conv.h"
#include "tensor/convert.h"

namespace ferrule::testing {
namespace {

using Values = std::map<TensorId, Tensor>;

/// Claims two workers on any machine, and runs their tasks one after the other.
class TwoWorkers final : public Scheduler {
 public:
  int workers() const noexcept override { return 2; }
  void parallel_for(size_t count, Task task, const void* context) noexcept override {
    for (size_t i = 0; i < count; ++i) task(context, i, static_cast<int>(i % 2));
  }
};

/// Sets `count` elements from `first` to the bytes of a quantized 0x55 or of about 1.5e13.
void scribble(Tensor& tensor, size_t first, size_t count = 1) {
  const size_t size = dtype_size(tensor.dtype());
  std::ranges::fill(tensor.mutable_bytes().subspan(first * size, count * size), std::byte{0x55});
}

double relative_change(const Tensor& right, const Tensor& wrong) {
  const std::vector<double> a = stored_values(right);
  const std::vector<double> b = stored_values(wrong);
  double change = 0;
  double peak = 1e-30;
  for (size_t i = 0; i < a.size(); ++i) {
    change = std::max(change, std::isnan(b[i]) ? 1e30 : std::abs(a[i] - b[i]));
    peak = std::max(peak, std::abs(a[i]));
  }
  return change / peak;
}

class FaultyKernel final : public Kernel {
 public:
  FaultyKernel(const Graph& graph, Step step, Plant plant)
      : graph_(graph), step_(std::move(step)), plant_(std::move(plant)) {}

  ScratchSize scratch() const noexcept override { return {.shared = 1}; }

  // NOLINTNEXTLINE(bugprone-exception-escape): a test may end at an exception.
  Status run(const StepContext& context) const noexcept override {
    const Tensor right = compute(context, false);
    const Tensor wrong = compute(context, true);
    *plant_.effect = std::max(*plant_.effect, relative_change(right, wrong));
    std::span<const std::byte> bytes = wrong.bytes();
    if (plant_.kind == FaultKind::unwritten_row) {
      bytes = bytes.first(bytes.size() - dtype_size(wrong.dtype()) * wrong.shape().back());
    }
    std::ranges::copy(bytes, context.outputs[0]);
    if (plant_.kind == FaultKind::write_past_end) context.outputs[0][bytes.size()] = std::byte{1};
    return {};
  }

 private:
  Tensor compute(const StepContext& context, bool sabotage) const {
    Values values;
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      if (step_.inputs[i] == TensorId::none) continue;
      const TensorInfo& info = graph_.info(step_.inputs[i]);
      values[step_.inputs[i]] = Tensor::from_bytes(info, {context.inputs[i], info.byte_size()});
    }
    for (const NodeId id : step_.nodes) {
      Node node = graph_.node(id);
      const bool is_victim = sabotage && id == step_.nodes.front();
      Values operands = values;
      if (is_victim) damage_operands(node, operands);
      std::vector<const Tensor*> inputs;
      inputs.reserve(node.inputs.size());
      for (const TensorId input : node.inputs) {
        inputs.push_back(input == TensorId::none ? nullptr : &operands.at(input));
      }
      Tensor& result = values[node.outputs[0]] = evaluate_node(graph_, node, inputs)[0];
      if (is_victim) damage_result(result, context);
    }
    return values.at(step_.outputs[0]);
  }

  void damage_operands(Node& node, Values& operands) const {
    const auto* conv = node.op.as<ops::Conv>();
    if (conv == nullptr) return;
    if (plant_.kind == FaultKind::shifted_padding) {
      // As if each row were padded with one column fewer on the left.
      Tensor& image = operands.at(node.inputs[0]);
      const std::span<std::byte> bytes = image.mutable_bytes();
      std::shift_left(bytes.begin(), bytes.end(), image.shape().back() * dtype_size(image.dtype()));
    } else if (plant_.kind == FaultKind::dropped_bias) {
      node.inputs.resize(2);
    } else if (plant_.kind == FaultKind::dropped_activation) {
      node.op = ops::Conv{conv->window, Activation::none, conv->rounding};
    } else if (plant_.kind == FaultKind::dropped_term) {
      Tensor& filter = operands.at(node.inputs[1]);
      const size_t size = dtype_size(filter.dtype());
      const size_t row = filter.bytes().size() / static_cast<size_t>(filter.shape()[0]);
      for (size_t end = row; end <= filter.bytes().size(); end += row) {
        std::ranges::fill(filter.mutable_bytes().subspan(end - size, size), std::byte{0});
      }
    } else if (plant_.kind == FaultKind::wrong_rounding) {
      node.op = ops::Conv{conv->window, conv->activation, ops::Rounding::float64};
    }
  }

  void damage_result(Tensor& result, const StepContext& context) const {
    const size_t count = result.element_count();
    const auto channels = static_cast<size_t>(result.shape().back());
    const FaultKind kind = plant_.kind;
    if (kind == FaultKind::wrong_tail_lane) {
      for (size_t end = channels; end <= count; end += channels) scribble(result, end - 1);
    } else if (kind == FaultKind::unwritten_row) {
      scribble(result, count - channels, step_.nodes.size() == 1 ? channels : 0);
    } else if ((kind == FaultKind::bad_fusion && step_.nodes.size() > 1) ||
               (kind == FaultKind::race && context.scheduler->workers() > 1) ||
               (kind == FaultKind::stale_scratch && *context.shared_scratch != std::byte{0})) {
      scribble(result, count / 2, count - count / 2);
    }
    if (result.dtype() != DType::float32) return;
    const std::span<float> values = result.mutable_values<float>();
    if (kind == FaultKind::nan) values[count / 3] = std::numeric_limits<float>::quiet_NaN();
    for (float& value : values) {
      if (kind == FaultKind::last_bit) value = std::nextafter(value, 0.0F);
      if (kind == FaultKind::reduced_precision) {  // To bfloat16.
        value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xFFFF0000U);
      }
    }
  }

  const Graph& graph_;
  Step step_;
  Plant plant_;
};

class FaultyBackend final : public Backend {
 public:
  FaultyBackend(std::unique_ptr<Backend> real, Plant plant)
      : real_(std::move(real)), plant_(std::move(plant)) {}

  std::string_view name() const noexcept override { return "faulty"; }
  std::string_view target() const noexcept override { return real_->target(); }

  std::optional<std::string> refusal(const Graph& graph, const Node& node) const override {
    if (!is_victim(graph, node)) return real_->refusal(graph, node);
    return plant_.kind == FaultKind::refusal ? std::optional("planted") : std::nullopt;
  }

  std::vector<Step> compile(const Partition& partition) override {
    const std::span<const NodeId> nodes = partition.nodes;
    const auto victim = std::ranges::find_if(
        nodes, [&](NodeId id) { return is_victim(partition.graph, partition.graph.node(id)); });
    if (victim == nodes.end()) return real_->compile(partition);

    std::vector<Step> steps;
    const auto compile_real = [&](auto first, auto last) {
      Partition part = partition;
      part.nodes = {first, last};
      if (first != last) std::ranges::move(real_->compile(part), std::back_inserter(steps));
    };
    compile_real(nodes.begin(), victim);
    steps.push_back(make_faulty_step(partition, {victim, nodes.end()}));
    compile_real(victim + std::ssize(steps.back().nodes), nodes.end());
    return steps;
  }

 private:
  bool is_victim(const Graph& graph, const Node& node) const {
    return graph.tensor(node.outputs[0]).name == plant_.tensor;
  }

  /// `nodes` starts with the victim.
  Step make_faulty_step(const Partition& partition, std::span<const NodeId> nodes) const {
    const Graph& graph = partition.graph;
    Step step = make_reference_step(graph, nodes[0]);
    const TensorId input = step.inputs[0];
    const TensorId result = step.outputs[0];
    const bool fits = graph.info(result).byte_size() <= graph.info(input).byte_size();
    if (plant_.kind == FaultKind::unsafe_in_place) {
      if (fits) step.aliases.push_back({MemoryAlias::Kind::overwrite, input, result});
      return step;
    }
    if (plant_.kind == FaultKind::overlapping_slots && fits) {
      step.aliases.push_back({MemoryAlias::Kind::output_in_input, input, result});
    }
    if (plant_.fused && partition.fuse && nodes.size() > 1 &&
        partition.uses[index_of(result)] == 1) {
      const Node& next = graph.node(nodes[1]);
      if (std::ranges::count(next.inputs, result) == 1) {
        step.nodes.push_back(nodes[1]);
        std::ranges::remove_copy(next.inputs, std::back_inserter(step.inputs), result);
        step.outputs = next.outputs;
      }
    }
    step.name = "faulty";

    step.tile_error = plant_.tile_error;
    step.kernel = std::make_shared<FaultyKernel>(graph, step, plant_);
    return step;
  }

  std::unique_ptr<Backend> real_;
  Plant plant_;
};

}  // namespace

Program compile_faulty(const Model& model, const Plant& plant) {
  const CompileOptions options{.scheduler = std::make_shared<TwoWorkers>()};
  return Program(std::make_shared<const ProgramImpl>(
      model, options, std::make_unique<FaultyBackend>(make_backend(options), plant)));
}

}  // namespace ferrule::testing
