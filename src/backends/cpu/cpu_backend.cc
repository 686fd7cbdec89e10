#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <cstdint>

#include "backends/cpu/families.h"

namespace ferrule {
namespace {

/// The operator families, grouped by the file that lowers them.
enum class Kind : uint8_t {
  none,
  convolution,
  depthwise,
  pool,
  resize,
  softmax,
  elementwise,
  movement
};

template <typename... Families>
bool is_one_of(const Node& node) {
  return (std::holds_alternative<Families>(node.op) || ...);
}

Kind kind_of(const Node& node) {
  if (is_one_of<ops::Conv, ops::FullyConnected>(node)) return Kind::convolution;
  if (is_one_of<ops::DepthwiseConv>(node)) return Kind::depthwise;
  if (is_one_of<ops::Pool, ops::Reduce>(node)) return Kind::pool;
  if (is_one_of<ops::Softmax>(node)) return Kind::softmax;
  if (is_one_of<ops::Unary, ops::Binary, ops::Convert>(node)) return Kind::elementwise;
  if (const auto* resize = std::get_if<ops::Resize>(&node.op)) {
    return resize->kind == ops::ResizeKind::bilinear ? Kind::resize : Kind::movement;
  }
  const bool moves = is_one_of<ops::Concat, ops::ExpandDims, ops::Gather, ops::GatherNd, ops::Pad,
                               ops::Reshape, ops::ShapeOf, ops::Slice, ops::Split, ops::Squeeze,
                               ops::StridedSlice, ops::Transpose>(node);
  return moves ? Kind::movement : Kind::none;
}

bool has_empty_operand(const Graph& graph, const Node& node) {
  const auto is_empty = [&](TensorId id) {
    return id != TensorId::none && graph.info(id).shape.element_count() == 0;
  };
  return std::ranges::any_of(node.inputs, is_empty) || std::ranges::any_of(node.outputs, is_empty);
}

Step lower(cpu::Lowering& lowering, NodeId id) {
  switch (kind_of(lowering.node(id))) {
    case Kind::convolution:
      return cpu::lower_convolution(lowering, id);
    case Kind::depthwise:
      return cpu::lower_depthwise(lowering, id);
    case Kind::pool:
      return cpu::lower_pool(lowering, id);
    case Kind::resize:
      return cpu::lower_resize(lowering, id);
    case Kind::softmax:
      return cpu::lower_softmax(lowering, id);
    case Kind::elementwise:
      return cpu::lower_elementwise(lowering, id);
    default:
      return cpu::lower_movement(lowering, id);
  }
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(kernels::Isa isa, std::shared_ptr<const FileBytes> file)
      : isa_(isa), table_(kernels::kernel_table(isa)), weights_(std::move(file)) {}

  std::string_view name() const noexcept override { return "cpu"; }
  std::string_view target() const noexcept override { return kernels::to_string(isa_); }

  std::optional<std::string> refusal(const Graph& graph, const Node& node) const override {
    const Kind kind = kind_of(node);
    if (kind != Kind::movement && has_empty_operand(graph, node)) return "it has an empty operand";
    switch (kind) {
      case Kind::convolution:
        return cpu::refuse_convolution(graph, node);
      case Kind::depthwise:
        return cpu::refuse_depthwise(graph, node);
      case Kind::pool:
        return cpu::refuse_pool(graph, node);
      case Kind::resize:
        return cpu::refuse_resize(graph, node);
      case Kind::softmax:
        return cpu::refuse_softmax(graph, node);
      case Kind::elementwise:
        return cpu::refuse_elementwise(table_, graph, node);
      case Kind::movement:
        return std::nullopt;
      case Kind::none:
        break;
    }
    return "it has no kernel for this operator";
  }

  std::vector<Step> compile(const Partition& partition) override {
    cpu::Lowering lowering(partition, table_, weights_);
    std::vector<Step> steps;
    // The light nodes go last, so that the heavy ones have the first pick of their neighbours.
    for (const bool light : {false, true}) {
      for (const NodeId id : partition.nodes) {
        const Kind kind = kind_of(lowering.node(id));
        if (lowering.is_claimed(id) ||
            light != (kind == Kind::elementwise || kind == Kind::movement)) {
          continue;
        }
        std::ranges::sort(steps.emplace_back(lower(lowering, id)).nodes);
      }
    }
    std::ranges::sort(steps, {}, [](const Step& step) { return step.nodes.back(); });
    return steps;
  }

 private:
  kernels::Isa isa_;
  const kernels::KernelTable& table_;
  cpu::WeightCache weights_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(kernels::Isa isa, std::shared_ptr<const FileBytes> file) {
  return std::make_unique<CpuBackend>(isa, std::move(file));
}

}  // namespace ferrule
