// A depthwise convolution works through a band (some consecutive output rows of one image) one
// slice of channels at a time. The float kernel reads floats, and the dot-product kernel bytes.
// Either reads a slice from the input tensor itself when that has its type, and otherwise from the
// plane: a scratch buffer that holds one slice of the band's input. The plane is filled by widening
// bytes, by repeating channels, or by a producer: the convolution that comes before. A consumer,
// the pointwise convolution that comes after, takes each finished band from scratch.
#include "backends/cpu/conv/depthwise_kernel.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "backends/cpu/conv/depthwise_filter.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/task_grid.h"
#include "base/fail.h"
#include "kernels/conv/depthwise.h"
#include "kernels/elementwise/convert.h"

namespace ferrule::cpu {
namespace {

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(const Target& target, const Shapes& shapes, const Layer& layer,
                  std::shared_ptr<const PackedDepthwise> weights,
                  const std::optional<GemmConvolution>& producer,
                  const std::optional<GemmConvolution>& consumer)
      : kernels_(target.kernels<kernels::DepthwiseKernels>()),
        dots_(target.kernels<kernels::DepthwiseDotKernels>()),
        widen_(target.kernels<kernels::ConvertKernels>().widen_to_f32),
        lanes_(target.lanes()),
        layer_(layer.bound(shapes)),
        producer_(producer ? std::optional(producer->bound(shapes)) : std::nullopt),
        consumer_(consumer ? std::optional(consumer->bound(shapes)) : std::nullopt),
        is_bytes_(layer_.geometry.element_bytes == 1),
        multiplier_(layer_.geometry.output_channels / layer_.geometry.input_channels),
        widens_(is_bytes_ && !weights->quads),
        has_plane_(producer_ || widens_ || multiplier_ > 1),
        weights_(std::move(weights)) {
    layer_.stage.scaling = weights_->scaling;
    if (is_bytes_) byte_format_ = byte_input(shapes.graph().info(layer_.node->inputs[0]));
    if (widens_ && producer_) producer_->store_floats();
    choose_slices();
    const size_t outputs = layer_.geometry.output_pixels() * layer_.geometry.output_channels;
    prefetches_output_ =
        producer_ && !consumer_ && !is_bytes_ && outputs * sizeof(float) > kCachedBytes;
    choose_tasks(target.workers());
    reserve_scratch();
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    grid_.run(context, [&](const TaskGrid::Task& task) { compute(context, task); });
    return {};
  }

 private:
  void choose_slices() {
    const size_t channels = layer_.geometry.output_channels;
    if (producer_) {
      for (const Panel& panel : producer_->panels()) slices_.push_back(panel.columns);
      return;
    }
    const size_t width = has_plane_ ? 32 : 128;
    for (size_t first = 0; first < channels; first += width) {
      slices_.push_back({first, std::min(first + width, channels)});
    }
  }

  size_t plane_pixel_bytes(IndexRange slice) const {
    return weights_->quads ? slice.size() : round_up(slice.size(), lanes_) * sizeof(float);
  }

  /// The output rows that the kernel computes together.
  size_t row_unit() const noexcept { return weights_->quads ? weights_->quads->rows : 1; }

  size_t plane_row_bytes() const {
    return static_cast<size_t>(layer_.geometry.x.input) *
           plane_pixel_bytes(std::ranges::max(slices_, {}, &IndexRange::size));
  }

  /// The output rows of a band whose plane stays in or near the first-level cache. What a producer
  /// reads for each slice, and what a consumer reads in the end, should stay in the second-level
  /// cache. Other band heights gain nothing on Zen 3, and can cost several percent with two
  /// threads. On Zen 5, shorter bands or narrower panels cost up to 4%.
  size_t band_rows() const {
    const Geometry& geometry = layer_.geometry;
    size_t input_rows = kCachedBytes / (producer_ ? 8 : 16) / plane_row_bytes();
    if (producer_) {
      const size_t row_bytes = static_cast<size_t>(geometry.x.input) * producer_->row_pixel_bytes();
      input_rows = std::min(input_rows, kCachedBytes * 3 / 8 / row_bytes);
    }
    input_rows = std::max(input_rows, 4 * shared_rows(geometry) + 1);
    const size_t rows = divide_up(input_rows, static_cast<size_t>(geometry.y.stride));
    if (!consumer_) return rows;
    const size_t row_bytes = geometry.output_width() * consumer_->row_pixel_bytes();
    return std::clamp<size_t>(kCachedBytes / 4 / row_bytes, 1, rows);
  }

  double cycles() const {
    const Geometry& geometry = layer_.geometry;
    const double vectors =
        static_cast<double>(geometry.output_pixels() * geometry.output_channels) /
        static_cast<double>(lanes_);
    const double per_vector =
        static_cast<double>(weights_->quads ? weights_->quads->steps() : geometry.taps()) / 2 +
        (is_bytes_ ? 4 : 1) + layer_.chain.cycles_per_vector();
    return vectors * per_vector + (producer_ ? producer_->cycles() : 0) +
           (consumer_ ? consumer_->cycles() : 0);
  }

  void choose_tasks(int workers) {
    const Geometry& geometry = layer_.geometry;
    const size_t height = geometry.output_height();
    const size_t tasks = divide_up(task_count(cycles(), workers), geometry.images);
    const size_t busy_workers = std::min(tasks, static_cast<size_t>(workers));
    const size_t needed = divide_up(height, band_rows());
    if (consumer_) {  // A consumer needs every channel of a band.
      bands_ = balanced_parts(needed, std::clamp(height / 3, busy_workers, tasks), workers, height);
      grid_ = {
          geometry.images * bands_, slices_.size(), 1, slices_.size(), cycles(), workers, scratch_};
      return;
    }
    // Workers divide a short image by channels, which repeats no work. Dividing every image that
    // way gains nothing on Zen 3, and can cost several percent with two threads.
    const bool cut_rows =
        slices_.size() < busy_workers || height >= std::max<size_t>(20, 5 * shared_rows(geometry));
    bands_ =
        balanced_parts(needed, cut_rows ? busy_workers : 1, workers, divide_up(height, row_unit()));
    grid_ = {geometry.images * bands_,
             slices_.size(),
             cut_rows ? divide_up(busy_workers, bands_) : busy_workers,
             TaskGrid::least_slices(slices_[0].size() * geometry.element_bytes),
             cycles(),
             workers,
             scratch_};
  }

  void reserve_scratch() {
    const Geometry& geometry = layer_.geometry;
    const size_t rows =
        divide_up(divide_up(geometry.output_height(), row_unit()), bands_) * row_unit();
    const auto plane_rows = static_cast<size_t>(
        std::min(reach(geometry.y, static_cast<ptrdiff_t>(rows)), geometry.y.input));
    if (const auto& quads = weights_->quads) {
      const auto bytes_for = [&](IndexRange slice) {
        return quads->quad_row_bytes(geometry.x, slice.size());
      };
      line_at_ =
          scratch_.reserve(quads->quads * bytes_for(std::ranges::max(slices_, {}, bytes_for)));
    }
    if (has_plane_) plane_at_ = scratch_.reserve(plane_rows * plane_row_bytes());
    if (producer_) {
      producer_->reserve(scratch_, plane_rows, static_cast<size_t>(geometry.x.input));
      carry_bytes_ =
          bands_ > 1 ? std::min(shared_rows(geometry), plane_rows) * plane_row_bytes() : 0;
      carry_at_ = scratch_.reserve(slices_.size() * carry_bytes_);
    }
    if (consumer_) {
      band_at_ = scratch_.reserve(rows * geometry.output_width() * consumer_->row_pixel_bytes());
      consumer_->reserve(scratch_, rows, geometry.output_width());
    }
  }

  /// Some rows of one image.
  struct Band {
    IndexRange rows;
    Region inputs;
    /// How many of the first input rows this worker kept from the band before.
    size_t carried_in = 0;
    /// How many of the last input rows the next band reads too.
    size_t carried_out = 0;

    Region fresh_inputs() const noexcept {
      return {inputs.image, {inputs.rows.begin + carried_in, inputs.rows.end}, inputs.columns};
    }
  };

  Band band_of(const TaskGrid::Task& task) const noexcept {
    const Geometry& geometry = layer_.geometry;
    const size_t number = task.region % bands_;
    const auto rows = [&](size_t i) {
      return part_of(geometry.output_height(), bands_, i, row_unit());
    };
    const auto shared_with_next = [&](size_t i) {
      const size_t end = inputs_of(geometry.y, rows(i)).end;
      return end - std::min(end, inputs_of(geometry.y, rows(i + 1)).begin);
    };
    Band band{rows(number),
              {task.region / bands_,
               inputs_of(geometry.y, rows(number)),
               {0, static_cast<size_t>(geometry.x.input)}}};
    if (!producer_ || band.inputs.pixels() == 0) return band;
    if (number > 0 && task.follows_region) band.carried_in = shared_with_next(number - 1);
    if (number + 1 < bands_) band.carried_out = shared_with_next(number);
    return band;
  }

  std::span<const std::byte> weights_of(IndexRange slice) const noexcept {
    return {weights_->data.data() + slice.begin / lanes_ * weights_->block_bytes,
            divide_up(slice.size(), lanes_) * weights_->block_bytes};
  }

  void compute(const StepContext& context, const TaskGrid::Task& task) const noexcept {
    const Geometry& geometry = layer_.geometry;
    const Band band = band_of(task);
    const size_t image = band.inputs.image;
    kernels::DepthwiseArgs args;
    args.output = consumer_ ? geometry.output_image(task.scratch + band_at_, 0)
                            : geometry.output_image(context.outputs[0], image);
    args.y = restrict_axis(geometry.y, band.inputs.rows, band.rows);
    args.x = geometry.x;
    args.stage = layer_.stage;
    args.prefetches_output = prefetches_output_;
    std::byte* const output =
        args.output.at(consumer_ ? 0 : static_cast<ptrdiff_t>(band.rows.begin), 0);
    if (producer_ && !task.holds_region && band.fresh_inputs().pixels() > 0) {
      producer_->load(context, band.fresh_inputs(), task.scratch);
    }
    for (size_t i = task.slices.begin; i < task.slices.end; ++i) {
      const std::span<const std::byte> weights = weights_of(slices_[i]);
      // The weights reach the cache while the plane is filled.
      for (size_t at = 0; has_plane_ && at < weights.size(); at += kAlignment) {
        __builtin_prefetch(&weights[at]);
      }
      args.input = load_slice(context, band, i, task.scratch);
      args.output.data = output + slices_[i].begin * geometry.element_bytes;
      args.channels = slices_[i].size();
      args.weights = weights.data();
      convolve(args, task.scratch);
    }
    const IndexRange channels{slices_[task.slices.begin].begin, slices_[task.slices.end - 1].end};
    const size_t first =
        (image * geometry.output_height() + band.rows.begin) * geometry.output_width();
    layer_.chain.apply(context, {output + channels.begin * geometry.element_bytes,
                                 static_cast<size_t>(args.output.pixel_stride),
                                 {first, first + band.rows.size() * geometry.output_width()},
                                 channels});
    if (!consumer_) return;
    const Region region{image, band.rows, {0, geometry.output_width()}};
    consumer_->point_at(output, region, task.scratch);
    consumer_->finish(context, region, task.scratch, {0, consumer_->panels().size()});
  }

  void convolve(const kernels::DepthwiseArgs& args, std::byte* scratch) const noexcept {
    if (!weights_->quads) return (is_bytes_ ? kernels_.q8 : kernels_.f32)(args);
    const auto flip = static_cast<uint8_t>(byte_format_.flip ^ (dots_.reads_signed ? 0x80 : 0));
    const auto padding = static_cast<uint8_t>(byte_format_.zero_point ^ byte_format_.flip);
    dots_.q8({kernels::WindowArgs(args), *weights_->quads, args.weights, flip, padding,
              scratch + line_at_});
  }

  kernels::ImageView<const std::byte> load_slice(const StepContext& context, const Band& band,
                                                 size_t number, std::byte* scratch) const noexcept {
    const Region& inputs = band.inputs;
    const IndexRange slice = slices_[number];
    const size_t stride = plane_pixel_bytes(slice);
    std::byte* const plane = scratch + plane_at_;
    if (producer_) {
      produce_slice(context, band, number, scratch);
    } else {
      auto source = layer_.geometry.input_image(context.inputs[0], inputs.image);
      source.data = source.at(static_cast<ptrdiff_t>(inputs.rows.begin), 0);
      if (multiplier_ > 1) {
        repeat_channels(source, inputs.pixels(), slice, plane);
      } else if (widens_) {
        widen_({source.data + slice.begin, static_cast<size_t>(source.pixel_stride), plane, stride,
                inputs.pixels(), slice.size(), byte_format_});
      } else {
        source.data += slice.begin * layer_.geometry.element_bytes;
        return source;
      }
    }
    return {plane, static_cast<ptrdiff_t>(stride),
            static_cast<ptrdiff_t>(stride * inputs.columns.size())};
  }

  /// The rows that two bands share are copied from one to the next, not computed twice.
  void produce_slice(const StepContext& context, const Band& band, size_t number,
                     std::byte* scratch) const noexcept {
    const size_t stride = plane_pixel_bytes(slices_[number]);
    const size_t row_bytes = stride * band.inputs.columns.size();
    std::byte* const plane = scratch + plane_at_;
    std::byte* const carry = scratch + carry_at_ + number * carry_bytes_;
    std::memcpy(plane, carry, band.carried_in * row_bytes);
    if (const Region fresh = band.fresh_inputs(); fresh.pixels() > 0) {
      std::byte* const to = plane + band.carried_in * row_bytes;
      producer_->multiply(context, fresh, scratch, producer_->panels()[number], to, stride);
      producer_->layer().chain.apply(context,
                                     {to, stride, producer_->pixels_of(fresh), slices_[number]});
    }
    std::memcpy(carry, plane + (band.inputs.rows.size() - band.carried_out) * row_bytes,
                band.carried_out * row_bytes);
  }

  /// Gives each output channel a copy of its input channel.
  void repeat_channels(kernels::ImageView<const std::byte> source, size_t pixels, IndexRange slice,
                       std::byte* plane) const noexcept {
    const size_t width = plane_pixel_bytes(slice) / sizeof(float);
    for (size_t column = 0; column < width; ++column) {
      const size_t channel = std::min(slice.begin + column, slice.end - 1) / multiplier_;
      const std::byte* from = source.data + channel * layer_.geometry.element_bytes;
      float* to = reinterpret_cast<float*>(plane) + column;
      for (size_t pixel = 0; pixel < pixels; ++pixel, from += source.pixel_stride) {
        to[pixel * width] =
            is_bytes_ ? static_cast<float>((static_cast<uint8_t>(*from) ^ byte_format_.flip) -
                                           byte_format_.zero_point)
                      : *reinterpret_cast<const float*>(from);
      }
    }
  }

  const kernels::DepthwiseKernels& kernels_;
  const kernels::DepthwiseDotKernels& dots_;
  kernels::WidenFunction widen_;
  size_t lanes_;
  Layer layer_;
  std::optional<GemmConvolution> producer_;
  std::optional<GemmConvolution> consumer_;
  bool is_bytes_;
  size_t multiplier_;
  /// Whether bytes go through the float kernel.
  bool widens_;
  bool has_plane_;
  std::shared_ptr<const PackedDepthwise> weights_;
  kernels::ByteInput byte_format_;
  std::vector<IndexRange> slices_;
  /// The number of bands in one image.
  size_t bands_ = 1;
  TaskGrid grid_;
  ScratchLayout scratch_;
  size_t line_at_ = 0;
  size_t plane_at_ = 0;
  size_t band_at_ = 0;
  /// Where each slice keeps the last rows of its plane for the next band.
  size_t carry_at_ = 0;
  size_t carry_bytes_ = 0;
  bool prefetches_output_ = false;
};

}  // namespace

void make_depthwise_step(StepBuilder& builder, Layer layer, std::optional<GemmConvolution> producer,
                         std::optional<GemmConvolution> consumer, Step& step) {
  auto weights = builder.weights().get<PackedDepthwise>(
      builder.graph(), *layer.node, "depthwise",
      [&](WeightMemory& memory) { return pack_depthwise(builder, layer, memory); });
  const Geometry& geometry = layer.geometry;
  step.name =
      fmt::format("{}depthwise{}x{}-{}{}{}", producer ? producer->name() + " > " : "",
                  geometry.y.kernel, geometry.x.kernel, geometry.element_bytes == 1 ? "q8" : "f32",
                  layer.suffix(), consumer ? " > " + consumer->name() : "");
  step.outputs = {consumer ? consumer->layer().output : layer.output};
  step.packed_bytes = weights->data.size + (producer ? producer->packed_bytes() : 0) +
                      (consumer ? consumer->packed_bytes() : 0);
  builder.finish<DepthwiseKernel>(step, std::move(layer), std::move(weights), std::move(producer),
                                  std::move(consumer));
}

}  // namespace ferrule::cpu
