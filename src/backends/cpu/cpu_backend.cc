#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <cstdint>

#include "backends/cpu/families.h"
#include "ops/binary.h"
#include "ops/blocks.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/gather.h"
#include "ops/generate.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/repeat.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/reverse.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/transpose.h"
#include "ops/unary.h"

namespace ferrule {
namespace {

/// The operator families, grouped by the file that lowers them.
enum class Kind : uint8_t {
  none,
  convolution,
  dynamic_range,
  depthwise,
  pool,
  resize,
  softmax,
  elementwise,
  movement
};

Kind kind_of(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Conv, ops::FullyConnected>()) {
    const bool quantizes_input = graph.info(node.inputs[0]).dtype == DType::float32 &&
                                 graph.info(node.inputs[1]).dtype == DType::int8;
    return quantizes_input ? Kind::dynamic_range : Kind::convolution;
  }
  if (node.op.is<ops::DepthwiseConv>()) return Kind::depthwise;
  if (const auto* pool = node.op.as<ops::Pool>()) {
    return pool->kind == ops::PoolKind::l2 ? Kind::none : Kind::pool;
  }
  if (node.op.is<ops::Reduce>()) return Kind::pool;
  if (node.op.is<ops::Softmax>()) return Kind::softmax;
  if (node.op.is<ops::Unary, ops::Binary, ops::Convert>()) return Kind::elementwise;
  if (const auto* resize = node.op.as<ops::Resize>()) {
    return resize->kind == ops::ResizeKind::bilinear ? Kind::resize : Kind::movement;
  }
  const bool moves =
      node.op.is<ops::Concat, ops::ExpandDims, ops::Gather, ops::GatherNd, ops::Pad, ops::Reshape,
                 ops::ShapeOf, ops::Slice, ops::Split, ops::Squeeze, ops::StridedSlice,
                 ops::Transpose, ops::MirrorPad, ops::SpaceToDepth, ops::SpaceToBatch, ops::Tile,
                 ops::BroadcastTo, ops::Reverse, ops::Fill>();
  return moves ? Kind::movement : Kind::none;
}

bool has_empty_operand(const Graph& graph, const Node& node) {
  const auto is_empty = [&](TensorId id) {
    return id != TensorId::none && graph.info(id).shape.element_count() == 0;
  };
  return std::ranges::any_of(node.inputs, is_empty) || std::ranges::any_of(node.outputs, is_empty);
}

Step lower(cpu::Lowering& lowering, NodeId id) {
  switch (kind_of(lowering.graph(), lowering.node(id))) {
    case Kind::convolution:
      return cpu::lower_convolution(lowering, id);
    case Kind::dynamic_range:
      return cpu::lower_dynamic_range(lowering, id);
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
    const Kind kind = kind_of(graph, node);
    if (kind != Kind::movement && has_empty_operand(graph, node)) return "it has an empty operand";
    switch (kind) {
      case Kind::convolution:
        return cpu::refuse_convolution(graph, node);
      case Kind::dynamic_range:
        return cpu::refuse_dynamic_range(graph, node);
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
        const Kind kind = kind_of(lowering.graph(), lowering.node(id));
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
