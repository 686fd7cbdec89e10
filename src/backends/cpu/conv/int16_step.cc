// A Conv or FullyConnected node on int16 values. The GEMM makes the sums in 32 bits. With int8
// weights they are then scaled to int16. ONNX's integer layers have int16 weights, and give the
// sums as they are.
#include <algorithm>

#include "backends/cpu/conv/gemm_convolution.h"
#include "backends/cpu/conv/int16_scaler.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/task_grid.h"
#include "ops/spatial/conv.h"

namespace ferrule::cpu {
namespace {

/// With regions of this many pixels, the sums of one region and one panel fit the first-level
/// cache.
constexpr size_t kInt16RegionPixels = 96;

class Int16Kernel final : public Kernel {
 public:
  Int16Kernel(const Target& target, const Shapes& shapes, const GemmConvolution& convolution,
              std::shared_ptr<const Int16Scaler> scaler)
      : convolution_(convolution.bound(shapes)), scaler_(std::move(scaler)) {
    const Geometry& geometry = convolution_.layer().geometry;
    const size_t width = geometry.output_width();
    column_parts_ = divide_up(width, kInt16RegionPixels);
    row_parts_ =
        divide_up(geometry.output_height(), std::max<size_t>(kInt16RegionPixels / width, 1));
    const size_t regions = geometry.images * row_parts_ * column_parts_;
    const double cycles = convolution_.cycles();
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
        multiply(context, region, convolution_.panels()[i], task.scratch);
      }
    });
    return {};
  }

 private:
  void multiply(const StepContext& context, const Region& region, const Panel& panel,
                std::byte* scratch) const noexcept {
    const IndexRange pixels = convolution_.pixels_of(region);
    convolution_.multiply(context, region, scratch, panel, scratch + sums_at_,
                          sums_stride_ * sizeof(int32_t));
    const auto* sums = reinterpret_cast<const int32_t*>(scratch + sums_at_);
    if (scaler_ != nullptr)
      return scaler_->store(sums, sums_stride_, pixels, panel.columns, context.outputs[0]);
    const size_t channels = convolution_.layer().geometry.output_channels;
    int32_t* const output = reinterpret_cast<int32_t*>(context.outputs[0]) + panel.columns.begin;
    for (size_t pixel = pixels.begin; pixel < pixels.end; ++pixel, sums += sums_stride_)
      std::copy_n(sums, panel.columns.size(), output + pixel * channels);
  }

  GemmConvolution convolution_;
  /// Null for a layer that gives its sums.
  std::shared_ptr<const Int16Scaler> scaler_;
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

bool gives_sums(const Graph& graph, const Node& node) {
  const bool has_bias = node.inputs.size() > 2 && node.inputs[2] != TensorId::none;
  return graph.info(node.outputs[0]).dtype == DType::int32 && !has_bias;
}

Refusal refuse_int16(const Graph& graph, const Node& node) {
  const auto refuse = gives_sums(graph, node) ? refuse_computed_weights : refuse_int16_layer;
  if (Refusal reason = refuse(graph, node)) return reason;
  return refuse_wide_window(graph, node);
}

Step make_int16_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.inputs = {node.inputs[0]}};
  step.outputs = {builder.claim(step, id)};
  Layer layer{.node = &node, .geometry = geometry_of(builder.graph(), node)};
  if (node.op.is<ops::Conv>()) {
    layer.groups =
        layer.geometry.input_channels / static_cast<size_t>(builder.info(node.inputs[1]).shape[3]);
  }
  const GemmConvolution convolution(builder, std::move(layer));
  step.name = convolution.name();
  step.packed_bytes = convolution.packed_bytes();
  std::shared_ptr<const Int16Scaler> scaler;
  if (!gives_sums(builder.graph(), node))
    scaler = std::make_shared<const Int16Scaler>(builder.isa(), builder.graph(), node);
  builder.finish<Int16Kernel>(step, convolution, std::move(scaler));
  return step;
}

}  // namespace

extern const StepMaker int16_step = {
    .covers = covers_int16, .refuse = refuse_int16, .make = make_int16_step};

}  // namespace ferrule::cpu
