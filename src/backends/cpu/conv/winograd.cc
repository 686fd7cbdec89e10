// A 3x3 float convolution by Winograd's algorithm. A task transforms the input of a batch of tiles,
// then for each panel of output channels does one GEMM per point, and transforms the sums back
// while they are in the cache.
#include "backends/cpu/conv/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/conv/winograd_filter.h"
#include "base/fail.h"
#include "kernels/conv/winograd.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kMostPoints = 36;

size_t point_count(size_t tile) { return (tile + 2) * (tile + 2); }

size_t tile_count(const Geometry& geometry, size_t tile) {
  return geometry.images * divide_up(geometry.output_height(), tile) *
         divide_up(geometry.output_width(), tile);
}

/// Rough cycles: the products, the transforms, and the wait for weights too large for the caches. A
/// `tile` of 0 stands for the direct convolution.
double estimate_cycles(const Geometry& geometry, size_t lanes, size_t tile) {
  constexpr double kTransformCycles = 3;
  constexpr double kMemoryBytesPerCycle = 5;
  const auto inputs = static_cast<double>(geometry.input_channels);
  const auto outputs = static_cast<double>(round_up(geometry.output_channels, lanes));
  const auto points = static_cast<double>(tile == 0 ? geometry.taps() : point_count(tile));
  const auto rows =
      static_cast<double>(tile == 0 ? geometry.output_pixels() : tile_count(geometry, tile));
  const double transforms = tile == 0 ? 0 : kTransformCycles * (inputs + outputs);
  const double arithmetic =
      rows * points * (inputs * outputs / 2 + transforms) / static_cast<double>(lanes);
  // On small images with many channels the transformed weights come from memory. At 7x7 with 512
  // channels, that makes F(4,3) 1.7 times slower than F(2,3) on Zen 3.
  return std::max(arithmetic, points * inputs * outputs * sizeof(float) / kMemoryBytesPerCycle);
}

/// The layer's geometry, with a typical value for each dimension that varies. The algorithm affects
/// the bits of the results, so it may depend on the example only through the one guard here.
Geometry typical_geometry(const StepBuilder& builder, const Layer& layer) {
  // From about this many pixels on, the larger tile's weights are worth reading from memory.
  constexpr int64_t kManyPixels = 256;
  const Dims output = builder.dims(layer.node->outputs[0]);
  const bool is_large = !guard_less(output.product(0, 3), kManyPixels);
  Geometry geometry = layer.geometry;
  if (!output[0].is_constant()) geometry.images = is_large ? 8 : 2;
  if (!output[1].is_constant()) geometry.y.output = is_large ? 64 : 12;
  if (!output[2].is_constant()) geometry.x.output = is_large ? 64 : 12;
  return geometry;
}

class WinogradKernel final : public Kernel {
 public:
  WinogradKernel(const Target& target, const Shapes& shapes, const Layer& layer, size_t tile,
                 std::shared_ptr<const WinogradFilter> filter)
      : layer_(layer.bound(shapes)),
        transforms_(tile == 2 ? target.kernels<kernels::WinogradKernels>().tile_2x2
                              : target.kernels<kernels::WinogradKernels>().tile_4x4),
        plain_weights_(filter->plain->values<float>()),
        filter_(std::move(filter)),
        lanes_(target.lanes()),
        tile_(tile),
        tiles_(tile_count(layer_.geometry, tile)),
        zeros_(layer_.geometry.input_channels * sizeof(float)),
        row_bytes_(round_up(layer_.geometry.input_channels, lanes_) * sizeof(float)) {
    choose_tasks(target.workers());
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, batches_ * panel_parts_, [&](size_t task, int worker) {
      const IndexRange tiles = part_of(tiles_, batches_, task % batches_);
      const IndexRange panels = part_of(filter_->panels.size(), panel_parts_, task / batches_);
      std::byte* const scratch = context.scratch(worker);
      transform_inputs(context, tiles, scratch);
      for (size_t i = panels.begin; i < panels.end; ++i) {
        multiply(filter_->panels[i], tiles.size(), scratch);
        transform_outputs(context, tiles, filter_->panels[i], scratch);
      }
      apply_chain(context, tiles,
                  {filter_->panels[panels.begin].columns.begin,
                   filter_->panels[panels.end - 1].columns.end});
    });
    return {};
  }

 private:
  /// The part of the output that a tile covers.
  struct Tile {
    size_t image;
    ptrdiff_t y;
    ptrdiff_t x;
    ptrdiff_t height;
    ptrdiff_t width;
  };

  /// A batch reads all the weights, so large weights call for large batches, and for workers to
  /// share a batch's panels, each transforming the input for itself.
  void choose_tasks(int workers) {
    const size_t points = point_count(tile_);
    const size_t weight_bytes = filter_->data.size;
    const size_t batch_bytes = std::clamp<size_t>(weight_bytes / 4, 64 << 10, 1024 << 10);
    const size_t unit = filter_->panels.front().tile.rows;
    const size_t batch_limit =
        round_up(std::max(batch_bytes / (points * row_bytes_), 2 * unit), unit);
    const size_t needed = divide_up(tiles_, batch_limit);
    const size_t tasks = task_count(estimate_cycles(layer_.geometry, lanes_, tile_), workers);
    const size_t shares = std::min(tasks, static_cast<size_t>(workers));
    batches_ = needed == 1 && weight_bytes > 256 * 1024
                   ? 1
                   : balanced_parts(needed, shares, workers, tiles_);
    panel_parts_ = std::min(divide_up(shares, batches_), filter_->panels.size());

    // An odd number of cache lines between points keeps them out of each other's cache sets.
    const size_t batch = divide_up(tiles_, batches_);
    const auto stagger = [](size_t bytes) {
      return (divide_up(bytes, kAlignment) | 1) * kAlignment;
    };
    input_point_stride_ = stagger(batch * row_bytes_);
    const size_t widest = std::ranges::max(filter_->panels, {}, [](const Panel& panel) {
                            return panel.tile.vectors;
                          }).tile.vectors;
    output_point_stride_ = stagger(batch * widest * lanes_ * sizeof(float));
    pointers_at_ = scratch_.reserve(batch * sizeof(std::byte*));
    places_at_ = scratch_.reserve(batch * sizeof(Tile));
    inputs_at_ = scratch_.reserve(points * input_point_stride_);
    sums_at_ = scratch_.reserve(points * output_point_stride_);
  }

  Tile locate(size_t number) const noexcept {
    const Geometry& geometry = layer_.geometry;
    const size_t across = divide_up(geometry.output_width(), tile_);
    const size_t down = divide_up(geometry.output_height(), tile_);
    const auto side = static_cast<ptrdiff_t>(tile_);
    const auto y = static_cast<ptrdiff_t>(number / across % down) * side;
    const auto x = static_cast<ptrdiff_t>(number % across) * side;
    return {number / across / down, y, x, std::min(side, geometry.y.output - y),
            std::min(side, geometry.x.output - x)};
  }

  /// Zeros for a position in the padding.
  const float* input_pixel(const kernels::ImageView<const std::byte>& image, ptrdiff_t y,
                           ptrdiff_t x) const noexcept {
    const Geometry& geometry = layer_.geometry;
    y -= geometry.y.pad;
    x -= geometry.x.pad;
    const bool inside = y >= 0 && y < geometry.y.input && x >= 0 && x < geometry.x.input;
    return inside ? reinterpret_cast<const float*>(image.at(y, x)) : zeros_.as<float>();
  }

  void transform_inputs(const StepContext& context, IndexRange tiles,
                        std::byte* scratch) const noexcept {
    const auto side = static_cast<ptrdiff_t>(tile_ + 2);
    for (size_t i = 0; i < tiles.size(); ++i) {
      const Tile tile = locate(tiles.begin + i);
      const auto image = layer_.geometry.input_image(context.inputs[0], tile.image);
      std::array<const float*, kMostPoints> pixels;
      const float** pixel = pixels.data();
      for (ptrdiff_t y = 0; y < side; ++y) {
        for (ptrdiff_t x = 0; x < side; ++x) *pixel++ = input_pixel(image, tile.y + y, tile.x + x);
      }
      std::byte* const row = scratch + inputs_at_ + i * row_bytes_;
      transforms_.transform_input(
          {pixels.data(), layer_.geometry.input_channels, row, input_point_stride_});
      reinterpret_cast<const std::byte**>(scratch + pointers_at_)[i] = row;
      reinterpret_cast<Tile*>(scratch + places_at_)[i] = tile;
    }
  }

  void multiply(const Panel& panel, size_t tiles, std::byte* scratch) const noexcept {
    size_t point_offset = 0;
    kernels::GemmArgs args{
        .rows = reinterpret_cast<const std::byte* const*>(scratch + pointers_at_),
        .row_count = tiles,
        .segment_offsets = &point_offset,
        .segment_count = 1,
        .segment_bytes = layer_.geometry.input_channels * sizeof(float),
        .panel = filter_->data.data() + panel.offset,
        .columns = panel.tile.vectors * lanes_,
        .output = scratch + sums_at_,
        .output_stride = panel.tile.vectors * lanes_ * sizeof(float),
        .stage = {.min = -INFINITY, .max = INFINITY}};
    for (size_t point = 0; point < point_count(tile_); ++point) {
      panel.tile.run(args);
      point_offset += input_point_stride_;
      args.panel += panel.tile.vectors * filter_->vector_bytes;
      args.output += output_point_stride_;
    }
  }

  void transform_outputs(const StepContext& context, IndexRange tiles, const Panel& panel,
                         const std::byte* scratch) const noexcept {
    kernels::WinogradOutputArgs args{.points = scratch + sums_at_,
                                     .point_stride = output_point_stride_,
                                     .channels = panel.columns.size(),
                                     .bias = filter_->biases.as<float>() + panel.columns.begin,
                                     .stage = layer_.stage};
    for (const Tile& tile :
         std::span(reinterpret_cast<const Tile*>(scratch + places_at_), tiles.size())) {
      args.output = layer_.geometry.output_image(context.outputs[0], tile.image);
      args.output.data = args.output.at(tile.y, tile.x) + panel.columns.begin * sizeof(float);
      if (layer_.residual) {
        args.residual =
            context.inputs[layer_.residual->input] + (args.output.data - context.outputs[0]);
      }
      args.height = tile.height;
      args.width = tile.width;
      const size_t written = transforms_.transform_output(args);
      if (written < args.channels) finish_directly(context, tile, panel.columns, written, args);
      args.points += panel.tile.vectors * lanes_ * sizeof(float);
    }
  }

  /// Computes a tile's remaining channels by direct convolution, because the transforms would
  /// spread an infinity or a NaN over the whole tile.
  void finish_directly(const StepContext& context, const Tile& tile, IndexRange channels,
                       size_t written, const kernels::WinogradOutputArgs& args) const noexcept {
    const auto image = layer_.geometry.input_image(context.inputs[0], tile.image);
    for (ptrdiff_t y = 0; y < tile.height; ++y) {
      for (ptrdiff_t x = 0; x < tile.width; ++x) {
        std::byte* const pixel = args.output.at(y, x);
        for (size_t i = written; i < channels.size(); ++i) {
          float sum = direct_sum(image, tile.y + y, tile.x + x, channels.begin + i) + args.bias[i];
          if (args.residual != nullptr) {
            sum += reinterpret_cast<const float*>(args.residual + (pixel - args.output.data))[i];
          }
          reinterpret_cast<float*>(pixel)[i] = std::clamp(sum, args.stage.min, args.stage.max);
        }
      }
    }
  }

  float direct_sum(const kernels::ImageView<const std::byte>& image, ptrdiff_t y, ptrdiff_t x,
                   size_t channel) const noexcept {
    const size_t depth = layer_.geometry.input_channels;
    const float* weight = &plain_weights_[channel * 9 * depth];
    float sum = 0;
    for (ptrdiff_t tap = 0; tap < 9 && !std::isnan(sum); ++tap) {
      const float* pixel = input_pixel(image, y + tap / 3, x + tap % 3);
      for (size_t c = 0; c < depth; ++c) sum += pixel[c] * *weight++;
    }
    return sum;
  }

  void apply_chain(const StepContext& context, IndexRange tiles,
                   IndexRange channels) const noexcept {
    const Geometry& geometry = layer_.geometry;
    const size_t stride = geometry.output_channels * sizeof(float);
    for (size_t number = tiles.begin; number < tiles.end && !layer_.chain.empty(); ++number) {
      const Tile tile = locate(number);
      for (ptrdiff_t y = tile.y; y < tile.y + tile.height; ++y) {
        const size_t row = tile.image * geometry.output_height() + static_cast<size_t>(y);
        const size_t first = row * geometry.output_width() + static_cast<size_t>(tile.x);
        layer_.chain.apply(context,
                           {context.outputs[0] + first * stride + channels.begin * sizeof(float),
                            stride,
                            {first, first + static_cast<size_t>(tile.width)},
                            channels});
      }
    }
  }

  Layer layer_;
  kernels::WinogradTransforms transforms_;
  std::span<const float> plain_weights_;
  std::shared_ptr<const WinogradFilter> filter_;
  size_t lanes_;
  size_t tile_;
  size_t tiles_;
  AlignedBuffer zeros_;
  /// One tile's channels at one point.
  size_t row_bytes_;

  size_t batches_ = 1;
  size_t panel_parts_ = 1;
  size_t input_point_stride_ = 0;
  size_t output_point_stride_ = 0;
  ScratchLayout scratch_;
  size_t pointers_at_ = 0;
  size_t places_at_ = 0;
  size_t inputs_at_ = 0;
  size_t sums_at_ = 0;
};

}  // namespace

size_t choose_winograd_tile(const StepBuilder& builder, const Layer& layer) {
  const Geometry& geometry = layer.geometry;
  const auto is_plain_3 = [](const kernels::WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (geometry.element_bytes != sizeof(float) || layer.groups > 1 || !is_plain_3(geometry.y) ||
      !is_plain_3(geometry.x) || geometry.input_channels < 8 ||
      4 * geometry.output_channels <= builder.lanes() ||
      (layer.residual && layer.residual->channels != geometry.output_channels)) {
    return 0;
  }
  // Another size may need another layout, when the model's file can no longer be read.
  if (builder.sizes_vary()) builder.constant(layer.node->inputs[1]);
  const Geometry typical = typical_geometry(builder, layer);
  // The direct convolution is more accurate, so it is preferred when the costs are close.
  const auto cycles = [&](size_t tile) {
    return estimate_cycles(typical, builder.lanes(), tile) * (tile == 0 ? 0.85 : 1);
  };
  return std::ranges::min({size_t{0}, size_t{2}, size_t{4}}, {}, cycles);
}

void make_winograd_step(StepBuilder& builder, Layer layer, size_t tile, Step& step) {
  auto filter = builder.weights().get<WinogradFilter>(
      builder.graph(), *layer.node, fmt::format("winograd {}", tile), [&](WeightMemory& memory) {
        return transform_filter(builder.graph(), *layer.node, builder.isa(), tile, memory);
      });
  step.name = fmt::format("winograd F({},3)-f32{}", tile, layer.suffix());
  step.packed_bytes = filter->data.size;
  // The larger tile's transforms have larger factors, which magnify rounding errors.
  step.tile_error = tile == 2 ? 16 : 256;
  builder.finish<WinogradKernel>(step, std::move(layer), tile, std::move(filter));
}

}  // namespace ferrule::cpu
