// A Conv or FullyConnected node with int8 weights on int16 values. The GEMM makes the sums in 32
// bits, and the reference's own code scales them in 64.
#include <algorithm>
#include <cstdlib>

#include "backends/cpu/conv/gemm_convolution.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/task_grid.h"
#include "graph/node_operands.h"
#include "ops/linear/matmul.h"
#include "ops/linear/weighted_sum.h"
#include "ops/spatial/conv.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kBias = 2;
/// With regions of this many pixels, the sums of one region and one panel fit the first-level
/// cache.
constexpr size_t kInt16RegionPixels = 96;

/// Whether no input can take a sum past 32 bits.
bool has_narrow_sums(const Tensor& weights) {
  const std::span<const int8_t> values = weights.values<int8_t>();
  const size_t depth = values.size() / static_cast<size_t>(weights.shape()[0]);
  for (size_t first = 0; first < values.size(); first += depth) {
    int64_t total = 0;
    for (const int8_t weight : values.subspan(first, depth)) total += std::abs(weight);
    if (total >= 1 << 16) return false;
  }
  return true;
}

/// The step's inputs are the node's.
template <typename OpType>
class Int16Kernel final : public Kernel {
 public:
  Int16Kernel(const Target& target, const Shapes& shapes, const GemmConvolution& convolution)
      : op_(convolution.layer().node->op.get<OpType>()),
        operands_(shapes, *convolution.layer().node),
        convolution_(convolution.bound(shapes)) {
    const Geometry& geometry = convolution_.layer().geometry;
    const size_t width = geometry.output_width();
    column_parts_ = divide_up(width, kInt16RegionPixels);
    row_parts_ =
        divide_up(geometry.output_height(), std::max<size_t>(kInt16RegionPixels / width, 1));
    const size_t regions = geometry.images * row_parts_ * column_parts_;
    const double cycles =
        convolution_.cycles() +
        12.0 * static_cast<double>(geometry.output_pixels() * geometry.output_channels);
    const size_t busy_workers = std::min<size_t>(task_count(cycles, target.workers()),
                                                 static_cast<size_t>(target.workers()));
    grid_ = TaskGrid(regions, convolution_.panels().size(), divide_up(busy_workers, regions), 1,
                     cycles, target.workers(), scratch_);
    convolution_.reserve(scratch_, divide_up(geometry.output_height(), row_parts_),
                         divide_up(width, column_parts_));
    for (const Panel& panel : convolution_.panels()) {
      sums_stride_ = std::max(sums_stride_, panel.tile.vectors * target.lanes());
    }
    sums_at_ = scratch_.reserve(kInt16RegionPixels * sums_stride_ * sizeof(int32_t));
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    const Geometry& geometry = convolution_.layer().geometry;
    grid_.run(context, [&](const TaskGrid::Task& task) {
      const size_t band = task.region / column_parts_;
      const Region region{
          band / row_parts_, part_of(geometry.output_height(), row_parts_, band % row_parts_),
          part_of(geometry.output_width(), column_parts_, task.region % column_parts_)};
      if (!task.holds_region) convolution_.load(context, region, task.scratch);
      for (size_t i = task.slices.begin; i < task.slices.end; ++i) {
        const Panel& panel = convolution_.panels()[i];
        std::byte* const sums = task.scratch + sums_at_;
        convolution_.multiply(context, region, task.scratch, panel, sums,
                              sums_stride_ * sizeof(int32_t));
        store({operands_.view(), context.inputs, context.outputs}, convolution_.pixels_of(region),
              panel.columns, reinterpret_cast<const int32_t*>(sums));
      }
    });
    return {};
  }

 private:
  void store(const EvalContext& node, IndexRange pixels, IndexRange channels,
             const int32_t* sums) const noexcept {
    const int64_t stride = node.output().shape.back();
    for (size_t column = 0; column < channels.size(); ++column) {
      const auto channel = static_cast<int64_t>(channels.begin + column);
      const ops::SumStore output(node, node.has_input(kBias) ? node.integer(kBias, channel) : 0,
                                 op_.activation, op_.accumulator_scale(node, channel), op_.rounding,
                                 op_.wide_sums);
      for (size_t row = 0; row < pixels.size(); ++row) {
        output.store(static_cast<int64_t>(pixels.begin + row) * stride + channel,
                     static_cast<uint64_t>(int64_t{sums[row * sums_stride_ + column]}));
      }
    }
  }

  const OpType& op_;
  NodeOperands operands_;
  GemmConvolution convolution_;
  size_t row_parts_ = 1;
  size_t column_parts_ = 1;
  TaskGrid grid_;
  ScratchLayout scratch_;
  size_t sums_stride_ = 0;
  size_t sums_at_ = 0;
};

bool covers_int16(const Graph& graph, const Node& node) {
  return arithmetic_of(graph, node) == LayerArithmetic::int16;
}

Refusal refuse_int16(const Graph& graph, const Node& node) {
  if (Refusal reason = refuse_computed_weights(graph, node)) return reason;
  const ConstantValue& weights = graph.tensor(node.inputs[1]).constant;
  if (weights.info().dtype != DType::int8 || graph.info(node.outputs[0]).dtype != DType::int16) {
    return "its int16 kernel takes int8 weights and gives int16";
  }
  if (!has_narrow_sums(*weights.load())) return "its sums of int16 values could overflow 32 bits";
  return refuse_wide_window(graph, node);
}

Step make_int16_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.inputs = node.inputs};
  step.outputs = {builder.claim(step, id)};
  step.inputs[1] = TensorId::none;  // The kernel reads the weights in their packed form.
  Layer layer{.node = &node, .geometry = geometry_of(builder.graph(), node)};
  const bool is_conv = node.op.is<ops::Conv>();
  if (is_conv) {
    layer.groups =
        layer.geometry.input_channels / static_cast<size_t>(builder.info(node.inputs[1]).shape[3]);
  }
  const GemmConvolution convolution(builder, std::move(layer));
  step.name = convolution.name();
  step.packed_bytes = convolution.packed_bytes();
  if (is_conv) {
    builder.finish<Int16Kernel<ops::Conv>>(step, convolution);
  } else {
    builder.finish<Int16Kernel<ops::FullyConnected>>(step, convolution);
  }
  return step;
}

}  // namespace

extern const StepMaker int16_step = {
    .covers = covers_int16, .refuse = refuse_int16, .make = make_int16_step};

}  // namespace ferrule::cpu
