// Chooses the algorithm for a Conv or FullyConnected node, and runs the default: one GEMM over the
// image (GemmConvolution).
#include <algorithm>

#include "backends/cpu/conv/depthwise_step.h"
#include "backends/cpu/conv/gemm_convolution.h"
#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/conv/winograd_row.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/task_grid.h"
#include "base/fail.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kKibibyte = 1024;

/// A region's rows are read once per panel, and all the weights once per region. Small weights
/// share the second-level cache with a region and its results; larger ones come from beyond it, and
/// call for regions as large as it can hold.
size_t region_pixels(const GemmConvolution& convolution) {
  const Geometry& geometry = convolution.layer().geometry;
  const size_t input_bytes = convolution.row_pixel_bytes() *
                             static_cast<size_t>(std::min(geometry.y.stride, geometry.y.kernel) *
                                                 std::min(geometry.x.stride, geometry.x.kernel));
  const size_t output_bytes = geometry.output_channels * geometry.element_bytes;
  if (convolution.packed_bytes() > 160 * kKibibyte) {
    return std::clamp<size_t>(192 * kKibibyte / input_bytes, 24, 256);
  }
  return std::clamp<size_t>(96 * kKibibyte / (input_bytes + output_bytes), 48, 1024);
}

/// A pointwise layer reads no neighbouring pixels, so it can treat an image as one long row, which
/// tasks can divide anywhere.
Geometry flattened(const Layer& layer) {
  Geometry geometry = layer.geometry;
  const size_t images = layer.gate ? geometry.images : 1;
  const auto pixels = static_cast<ptrdiff_t>(geometry.output_pixels() / images);
  geometry.images = images;
  geometry.y = {1, 1};
  geometry.x = {pixels, pixels};
  return geometry;
}

class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const Target& target, GemmConvolution convolution)
      : convolution_(std::move(convolution)) {
    if (convolution_.layer().is_pointwise())
      convolution_.set_geometry(flattened(convolution_.layer()));
    const int workers = target.workers();
    const Geometry& geometry = convolution_.layer().geometry;
    const size_t height = geometry.output_height();
    const size_t width = geometry.output_width();
    const size_t limit = region_pixels(convolution_);
    const size_t tasks = task_count(convolution_.cycles(), workers);
    // Workers divide either the pixels or the weights, and each reads all of the other, so the
    // larger is divided. Pixels count double, since they would come from another core's cache.
    const bool cut_pixels = geometry.output_pixels() * convolution_.row_pixel_bytes() * 2 >=
                            convolution_.packed_bytes();
    const size_t image_tasks = cut_pixels ? divide_up(tasks, geometry.images) : 1;
    unit_ = convolution_.panels().front().tile.rows;
    if (height == 1 || width > 2 * limit) {
      row_parts_ = height;
      column_parts_ = balanced_parts(divide_up(width, limit), divide_up(image_tasks, height),
                                     workers, divide_up(width, unit_));
    } else {
      row_parts_ =
          balanced_parts(divide_up(height, divide_up(limit, width)), image_tasks, workers, height);
    }
    const size_t regions = geometry.images * row_parts_ * column_parts_;
    const size_t busy_workers = std::min(tasks, static_cast<size_t>(workers));
    const Panel& first = convolution_.panels().front();
    if (geometry.output_pixels() == 1 && first.tile.run_together != nullptr) {
      slice_panels_ = kernels::GemmTile::kPanelsTogether;
    }
    const size_t slice_bytes = slice_panels_ * first.columns.size() * geometry.element_bytes;
    grid_ = TaskGrid(regions, divide_up(convolution_.panels().size(), slice_panels_),
                     cut_pixels ? divide_up(busy_workers, regions) : busy_workers,
                     TaskGrid::least_slices(slice_bytes), convolution_.cycles(), workers, scratch_);
    convolution_.reserve(
        scratch_, divide_up(height, row_parts_),
        std::min(width, divide_up(divide_up(width, unit_), column_parts_) * unit_));
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    grid_.run(context, [&](const TaskGrid::Task& task) {
      const Region region = region_of(task.region);
      if (!task.holds_region) convolution_.load(context, region, task.scratch);
      convolution_.finish(
          context, region, task.scratch,
          {task.slices.begin * slice_panels_,
           std::min(task.slices.end * slice_panels_, convolution_.panels().size())});
    });
    return {};
  }

 private:
  Region region_of(size_t number) const noexcept {
    const Geometry& geometry = convolution_.layer().geometry;
    if (row_parts_ * column_parts_ == 1)
      return {number, {0, geometry.output_height()}, {0, geometry.output_width()}};
    const size_t band = number / column_parts_;
    return {band / row_parts_, part_of(geometry.output_height(), row_parts_, band % row_parts_),
            part_of(geometry.output_width(), column_parts_, number % column_parts_, unit_)};
  }

  GemmConvolution convolution_;
  size_t row_parts_ = 1;
  size_t column_parts_ = 1;
  TaskGrid grid_;
  /// How many panels make one slice of the grid.
  size_t slice_panels_ = 1;
  /// A row of the image is cut at multiples of this.
  size_t unit_ = 1;
  ScratchLayout scratch_;
};

/// The output may share the residual's memory, because a kernel reads each element of the residual
/// just before it writes the same element of the output.
void offer_to_overwrite_residual(const Layer& layer, Step& step) {
  if (!layer.residual || layer.residual->channels != layer.geometry.output_channels) return;
  const TensorId residual = step.inputs[layer.residual->input];
  if (std::ranges::count(step.inputs, residual) == 1) {
    step.aliases.push_back({MemoryAlias::Kind::overwrite, residual, layer.output});
  }
}

bool covers_conv(const Graph& graph, const Node& node) {
  return arithmetic_of(graph, node) == LayerArithmetic::plain;
}

Refusal refuse_conv(const Graph& graph, const Node& node) {
  if (Refusal reason = refuse_weights(graph, node)) return reason;
  return refuse_wide_window(graph, node);
}

/// Both kernels read the same packed weights, so each call takes the one that suits its size.
void finish_convolution(const StepBuilder& builder, const GemmConvolution& convolution,
                        Step& step) {
  const Layer& layer = convolution.layer();
  const bool suits = suits_winograd_rows(layer);
  const bool is_winograd = suits && has_long_rows(layer.geometry);
  step.name = is_winograd ? fmt::format("winograd 1x{} F(4,4)-f32{}", layer.geometry.x.kernel,
                                        layer.suffix())
                          : convolution.name();
  step.packed_bytes = convolution.packed_bytes();
  if (is_winograd) step.tile_error = kWinogradRowError;
  set_kernel(step, builder.graph(),
             [target = Target(builder), convolution,
              suits](const Shapes& shapes) -> std::shared_ptr<const Kernel> {
               GemmConvolution bound = convolution.bound(shapes);
               if (suits && has_long_rows(bound.layer().geometry)) {
                 return make_winograd_row_kernel(target, std::move(bound));
               }
               return std::make_shared<ConvolutionKernel>(target, std::move(bound));
             });
}

Step make_conv_step(StepBuilder& builder, NodeId id) {
  Step step{.inputs = {TensorId::none}};
  Layer layer = claim_layer(builder, step, id);
  claim_input_transpose(builder, step, layer);
  step.inputs[0] = layer.input;
  step.outputs = {layer.output};
  if (const size_t tile = choose_winograd_tile(builder, layer); tile > 0) {
    offer_to_overwrite_residual(layer, step);
    make_winograd_step(builder, std::move(layer), tile, step);
    return step;
  }
  if (const NodeId depthwise = depthwise_to_fuse(builder, layer); depthwise != NodeId::none) {
    fuse_depthwise(builder, GemmConvolution(builder, std::move(layer)), depthwise, step);
    return step;
  }
  offer_to_overwrite_residual(layer, step);

  finish_convolution(builder, GemmConvolution(builder, std::move(layer)), step);
  return step;
}

}  // namespace

extern const StepMaker conv_step = {
    .covers = covers_conv, .refuse = refuse_conv, .make = make_conv_step};

}  // namespace ferrule::cpu
