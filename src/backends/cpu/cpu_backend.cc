#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <cstdint>

#include "backends/cpu/core/step_maker.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/matmul.h"
#include "ops/movement/blocks.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/generate.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/reverse.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/sequence/real_fft_2d.h"
#include "ops/sequence/recurrent_layer.h"
#include "ops/sequence/recurrent_scan.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule {
namespace {

/// The operator families that one file lowers.
struct Family {
  cpu::Refusal (*refuse)(const Graph& graph, const Node& node);
  Step (*lower)(cpu::StepBuilder& builder, NodeId id);
  /// Light nodes are lowered last, so that the heavy ones have the first pick of their neighbours.
  bool is_light = false;
};

cpu::Refusal accept(const Graph& /*graph*/, const Node& /*node*/) { return {}; }

constexpr Family kMovement{accept, cpu::lower_movement, true};

std::optional<Family> layer_family_of(const Graph& graph, const Node& node) {
  using namespace cpu;
  if (node.op.is<ops::Conv, ops::FullyConnected>()) {
    if (graph.info(node.inputs[0]).dtype == DType::int16) return Family{refuse_int16, lower_int16};
    const bool quantizes_input = graph.info(node.inputs[0]).dtype == DType::float32 &&
                                 graph.info(node.inputs[1]).dtype == DType::int8;
    return quantizes_input ? Family{refuse_dynamic_range, lower_dynamic_range}
                           : Family{refuse_convolution, lower_convolution};
  }
  if (node.op.is<ops::DepthwiseConv>()) return Family{refuse_depthwise, lower_depthwise};
  if (node.op.is<ops::TransposeConv>()) {
    return Family{refuse_transpose_convolution, lower_transpose_convolution};
  }
  if (node.op.is<ops::BatchMatMul>()) return Family{refuse_matmul, lower_matmul};
  if (node.op.is<ops::RecurrentLayer>()) return Family{refuse_recurrent, lower_recurrent};
  if (node.op.is<ops::RecurrentScan>()) return Family{refuse_recurrence, lower_recurrence};
  if (node.op.is<ops::RealFft2d>()) return Family{refuse_fourier, lower_fourier};
  return {};
}

std::optional<Family> family_of(const Graph& graph, const Node& node) {
  using namespace cpu;
  if (works_on_rows(graph, node)) return Family{accept, lower_rows};
  const auto* pool = node.op.as<ops::Pool>();
  if ((pool != nullptr && pool->kind != ops::PoolKind::l2) || node.op.is<ops::Reduce>()) {
    return Family{refuse_pool, lower_pool};
  }
  if (node.op.is<ops::Softmax>()) return Family{refuse_softmax, lower_softmax};
  if (node.op.is<ops::Unary, ops::Binary, ops::Convert>()) {
    return Family{refuse_elementwise, lower_elementwise, true};
  }
  if (node.op.is<ops::Select>()) return Family{refuse_select, lower_select, true};
  if (const auto* resize = node.op.as<ops::ResizeImage>()) {
    return resize->kind == ops::ResizeKind::bilinear ? Family{refuse_resize, lower_resize}
                                                     : kMovement;
  }
  const bool moves =
      node.op.is<ops::Concat, ops::ExpandDims, ops::Gather, ops::GatherNd, ops::Pad, ops::Reshape,
                 ops::ShapeOf, ops::Slice, ops::Split, ops::Squeeze, ops::StridedSlice,
                 ops::Transpose, ops::MirrorPad, ops::SpaceToDepth, ops::SpaceToBatch, ops::Tile,
                 ops::BroadcastTo, ops::Reverse, ops::Fill>();
  return moves ? kMovement : layer_family_of(graph, node);
}

bool has_empty_operand(const Graph& graph, const Node& node) {
  const auto is_empty = [&](TensorId id) {
    return id != TensorId::none && graph.info(id).shape.element_count() == 0;
  };
  return std::ranges::any_of(node.inputs, is_empty) || std::ranges::any_of(node.outputs, is_empty);
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(kernels::Isa isa, std::shared_ptr<const FileBytes> file)
      : isa_(isa), table_(kernels::kernel_table(isa)), weights_(std::move(file)) {}

  std::string_view name() const noexcept override { return "cpu"; }
  std::string_view target() const noexcept override { return kernels::to_string(isa_); }

  std::optional<std::string> refusal(const Graph& graph, const Node& node) const override {
    const std::optional<Family> family = family_of(graph, node);
    if (!family) return "it has no kernel for this operator";
    if (family->lower != kMovement.lower && has_empty_operand(graph, node)) {
      return "it has an empty operand";
    }
    return family->refuse(graph, node);
  }

  std::vector<Step> compile(const Partition& partition) override {
    cpu::StepBuilder builder(partition, table_, weights_);
    std::vector<Step> steps;
    for (const bool light : {false, true}) {
      for (const NodeId id : partition.nodes) {
        if (builder.is_claimed(id)) continue;
        const Family family = family_of(builder.graph(), builder.node(id)).value();
        if (family.is_light != light) continue;
        std::ranges::sort(steps.emplace_back(family.lower(builder, id)).nodes);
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
