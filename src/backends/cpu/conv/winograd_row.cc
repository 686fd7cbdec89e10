// A float convolution of one row of taps, as speech models have, by Winograd's F(4, 4). That halves
// the products.
//
// The taps are cut into segments of four, and a row into tiles of four outputs. Segment j of a tile
// then reads the same pixels as segment 0 of the j-th tile after it, so each tile is transformed
// once. With a dilation of d, a tile's outputs lie d apart, and d interleaved tiles make a block.
//
// Each task transforms the direct convolution's packed weights for itself. That costs a few percent
// of its time, and leaves a single copy of the weights for rows of any length.
#include "backends/cpu/conv/winograd_row.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/conv/winograd.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kTile = kernels::WinogradRowKernels::kTile;
constexpr size_t kPoints = kernels::WinogradRowKernels::kPoints;
constexpr size_t kTilesPerBatch = 96;

class WinogradRowKernel final : public Kernel {
 public:
  WinogradRowKernel(const Target& target, GemmConvolution convolution)
      : direct_(std::move(convolution)),
        kernels_(target.kernels<kernels::WinogradRowKernels>()),
        lanes_(target.lanes()),
        dilation_(static_cast<size_t>(geometry().x.dilation)),
        blocks_(divide_up(geometry().output_width(), kTile * dilation_)),
        row_bytes_(round_up(geometry().input_channels, lanes_) * sizeof(float)),
        zeros_(row_bytes_) {
    for (size_t first = 0; first < geometry().taps(); first += kTile) {
      segment_offsets_.push_back(first / kTile * dilation_ * row_bytes_);
    }
    choose_tasks(target.workers());
    reserve_scratch();
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    const size_t batches = row_count() * row_parts_;
    parallel_for(*context.scheduler, batches * panel_parts_, [&](size_t task, int worker) {
      const size_t row = task % batches / row_parts_;
      const IndexRange blocks = part_of(blocks_, row_parts_, task % row_parts_);
      const Batch batch{context,
                        context.scratch(worker),
                        row / geometry().output_height(),
                        row % geometry().output_height(),
                        {blocks.begin * dilation_, blocks.end * dilation_}};
      const IndexRange chosen = part_of(direct_.panels().size(), panel_parts_, task / batches);
      const auto panels = std::span(direct_.panels()).subspan(chosen.begin, chosen.size());
      transform_inputs(batch);
      for (const Panel& panel : panels) {
        multiply(batch, panel);
        transform_outputs(batch, panel);
      }
      apply_chain(batch, {panels.front().columns.begin, panels.back().columns.end});
    });
    return {};
  }

 private:
  /// Whole blocks of one row of the output.
  struct Batch {
    const StepContext& context;
    std::byte* scratch;
    size_t image;
    size_t y;
    IndexRange tiles;
  };

  const Layer& layer() const noexcept { return direct_.layer(); }
  const Geometry& geometry() const noexcept { return layer().geometry; }
  size_t row_count() const noexcept { return geometry().images * geometry().output_height(); }
  size_t pixel_bytes() const noexcept { return geometry().output_channels * sizeof(float); }
  /// How many tiles after a batch its later segments read.
  size_t extra_tiles() const noexcept { return (segment_offsets_.size() - 1) * dilation_; }
  size_t first_column(size_t tile) const noexcept {
    return tile / dilation_ * kTile * dilation_ + tile % dilation_;
  }

  /// Workers divide the panels of a row that is a single batch, so as not to repeat the transforms
  /// of the weights.
  void choose_tasks(int workers) {
    const size_t needed = divide_up(blocks_, divide_up(kTilesPerBatch, dilation_));
    const size_t shares =
        std::min(task_count(direct_.cycles() / 2, workers), static_cast<size_t>(workers));
    row_parts_ = needed == 1 ? 1 : balanced_parts(needed, shares, workers, blocks_);
    panel_parts_ = std::min(divide_up(shares, row_count() * row_parts_), direct_.panels().size());
  }

  void reserve_scratch() {
    // An odd number of cache lines between points keeps them out of each other's cache sets.
    const auto stagger = [](size_t bytes) {
      return (divide_up(bytes, kAlignment) | 1) * kAlignment;
    };
    const size_t tiles = divide_up(blocks_, row_parts_) * dilation_;
    size_t panel_bytes = 0;
    for (const Panel& panel : direct_.panels()) {
      panel_bytes = std::max(panel_bytes, panel.tile.vectors * lanes_ * sizeof(float));
    }
    input_point_stride_ = stagger((tiles + extra_tiles()) * row_bytes_);
    output_point_stride_ = stagger(tiles * panel_bytes);
    pointers_at_ = scratch_.reserve(tiles * sizeof(std::byte*));
    inputs_at_ = scratch_.reserve(kPoints * input_point_stride_);
    sums_at_ = scratch_.reserve(kPoints * output_point_stride_);
    weights_at_ =
        scratch_.reserve((1 + segment_offsets_.size() * geometry().input_channels) * panel_bytes);
    direct_.reserve(scratch_, 1, 1);
  }

  void transform_inputs(const Batch& batch) const noexcept {
    const kernels::WindowAxis& axis = geometry().x;
    const auto image = geometry().input_image(batch.context.inputs[0], batch.image);
    const ptrdiff_t y = static_cast<ptrdiff_t>(batch.y) * geometry().y.stride;
    for (size_t i = 0; i < batch.tiles.size() + extra_tiles(); ++i) {
      std::array<const float*, kPoints> pixels;
      ptrdiff_t x = static_cast<ptrdiff_t>(first_column(batch.tiles.begin + i)) - axis.pad;
      for (const float*& pixel : pixels) {
        const bool is_inside = x >= 0 && x < axis.input;
        pixel = is_inside ? reinterpret_cast<const float*>(image.at(y, x)) : zeros_.as<float>();
        x += axis.dilation;
      }
      kernels_.transforms.transform_input({pixels.data(), geometry().input_channels,
                                           batch.scratch + inputs_at_ + i * row_bytes_,
                                           input_point_stride_});
    }
  }

  void multiply(const Batch& batch, const Panel& panel) const noexcept {
    const size_t width = panel.tile.vectors * lanes_;
    auto* const rows = reinterpret_cast<const std::byte**>(batch.scratch + pointers_at_);
    auto* const biases = reinterpret_cast<float*>(batch.scratch + weights_at_);
    std::fill_n(biases, width, 0.0F);
    kernels::GemmArgs args{.rows = rows,
                           .row_count = batch.tiles.size(),
                           .segment_offsets = segment_offsets_.data(),
                           .segment_bytes = geometry().input_channels * sizeof(float),
                           .panel = batch.scratch + weights_at_,
                           .has_next_panel = false,
                           .columns = width,
                           .output_stride = width * sizeof(float),
                           .stage = {.min = -INFINITY, .max = INFINITY}};
    for (size_t point = 0; point < kPoints; ++point) {
      const std::byte* const inputs = batch.scratch + inputs_at_ + point * input_point_stride_;
      for (size_t i = 0; i < args.row_count; ++i) rows[i] = inputs + i * row_bytes_;
      args.output = batch.scratch + sums_at_ + point * output_point_stride_;
      args.segment_count =
          kernels_.transform_weights(direct_.float_panel(panel) + width, geometry().taps(),
                                     geometry().input_channels * width, point, biases + width);
      if (args.segment_count > 0) {
        panel.tile.run(args);
      } else {
        std::fill_n(args.output, args.row_count * args.output_stride, std::byte{});
      }
    }
  }

  void transform_outputs(const Batch& batch, const Panel& panel) const noexcept {
    const auto image = geometry().output_image(batch.context.outputs[0], batch.image);
    kernels::WinogradOutputArgs args{.points = batch.scratch + sums_at_,
                                     .point_stride = output_point_stride_,
                                     .channels = panel.columns.size(),
                                     .bias = direct_.float_panel(panel),
                                     .output = image,
                                     .stage = layer().stage};
    args.output.pixel_stride *= geometry().x.dilation;
    for (size_t tile = batch.tiles.begin; tile < batch.tiles.end; ++tile) {
      const size_t x = first_column(tile);
      if (x >= geometry().output_width()) break;
      args.width = static_cast<ptrdiff_t>(
          std::min(kTile, divide_up(geometry().output_width() - x, dilation_)));
      args.output.data = image.at(static_cast<ptrdiff_t>(batch.y), static_cast<ptrdiff_t>(x)) +
                         panel.columns.begin * sizeof(float);
      if (layer().residual) {
        args.residual = batch.context.inputs[layer().residual->input] +
                        (args.output.data - batch.context.outputs[0]);
      }
      if (kernels_.transforms.transform_output(args) == 0) finish_directly(batch, panel, x, args);
      args.points += panel.tile.vectors * lanes_ * sizeof(float);
    }
  }

  /// For a tile over which the transforms have spread an infinity or a NaN.
  void finish_directly(const Batch& batch, const Panel& panel, size_t x,
                       const kernels::WinogradOutputArgs& args) const noexcept {
    for (ptrdiff_t i = 0; i < args.width; ++i, x += dilation_) {
      const Region pixel{batch.image, {batch.y, batch.y + 1}, {x, x + 1}};
      direct_.load(batch.context, pixel, batch.scratch);
      direct_.multiply(batch.context, pixel, batch.scratch, panel, args.output.at(0, i),
                       pixel_bytes());
    }
  }

  void apply_chain(const Batch& batch, IndexRange channels) const noexcept {
    const IndexRange columns{first_column(batch.tiles.begin),
                             std::min(first_column(batch.tiles.end), geometry().output_width())};
    const IndexRange pixels = direct_.pixels_of({batch.image, {batch.y, batch.y + 1}, columns});
    std::byte* const first =
        batch.context.outputs[0] + pixels.begin * pixel_bytes() + channels.begin * sizeof(float);
    layer().chain.apply(batch.context, {first, pixel_bytes(), pixels, channels});
  }

  GemmConvolution direct_;
  const kernels::WinogradRowKernels& kernels_;
  size_t lanes_;
  size_t dilation_;
  /// In each row.
  size_t blocks_;
  /// One tile's channels at one point.
  size_t row_bytes_;
  AlignedBuffer zeros_;
  std::vector<size_t> segment_offsets_;

  size_t row_parts_ = 1;
  size_t panel_parts_ = 1;
  size_t input_point_stride_ = 0;
  size_t output_point_stride_ = 0;
  ScratchLayout scratch_;
  size_t pointers_at_ = 0;
  size_t inputs_at_ = 0;
  size_t sums_at_ = 0;
  size_t weights_at_ = 0;
};

}  // namespace

bool suits_winograd_rows(const Layer& layer) noexcept {
  // With fewer channels the transforms cost more than the products that they save.
  constexpr size_t kFewestChannels = 32;
  constexpr ptrdiff_t kWidestDilation = 64;
  const Geometry& geometry = layer.geometry;
  return geometry.element_bytes == sizeof(float) && layer.groups == 1 && !layer.is_channels_first &&
         geometry.y.kernel == 1 && geometry.x.kernel >= 3 && geometry.x.stride == 1 &&
         geometry.x.dilation <= kWidestDilation &&
         std::min(geometry.input_channels, geometry.output_channels) >= kFewestChannels &&
         (!layer.residual || layer.residual->channels == geometry.output_channels);
}

bool has_long_rows(const Geometry& geometry) noexcept {
  constexpr ptrdiff_t kShortestRow = 40;
  return !is_padded(geometry.y) &&
         geometry.x.output >= std::max(kShortestRow, 16 * geometry.x.dilation);
}

std::shared_ptr<const Kernel> make_winograd_row_kernel(const Target& target,
                                                       GemmConvolution convolution) {
  return std::make_shared<WinogradRowKernel>(target, std::move(convolution));
}

}  // namespace ferrule::cpu
