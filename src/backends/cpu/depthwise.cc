// A depthwise convolution works through a band of rows one slice of channels at a time. The kernel
// reads a slice from the input tensor itself when that is float, and otherwise from a plane in
// scratch, which is filled by widening bytes, by repeating channels, or by a producer: the
// convolution that comes before. A consumer, the pointwise convolution that comes after, takes each
// finished band from scratch.
#include "backends/cpu/depthwise.h"

#include <algorithm>
#include <optional>

#include "backends/cpu/depthwise_filter.h"
#include "backends/cpu/families.h"
#include "backends/cpu/scaling.h"
#include "base/fail.h"

namespace ferrule::cpu {
namespace {

/// A float holds the sum of this many products of two 8-bit differences exactly.
constexpr size_t kMostByteTaps = (size_t{1} << 24) / (size_t{255} * 255);

/// About what a second-level cache holds.
constexpr size_t kCachedBytes = size_t{512} << 10;

/// At most how many input rows two neighbouring bands both read.
size_t shared_rows(const Geometry& geometry) {
  return static_cast<size_t>(reach(geometry.y, 1) - 1);
}

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(Lowering& lowering, Layer layer, std::optional<GemmConvolution> producer,
                  std::optional<GemmConvolution> consumer)
      : table_(lowering.kernels()),
        layer_(std::move(layer)),
        producer_(std::move(producer)),
        consumer_(std::move(consumer)),
        is_bytes_(layer_.geometry.element_bytes == 1),
        multiplier_(layer_.geometry.output_channels / layer_.geometry.input_channels),
        has_plane_(producer_ || is_bytes_ || multiplier_ > 1) {
    weights_ = lowering.weights().get<PackedDepthwise>(
        lowering.graph(), *layer_.node, "depthwise", [&](WeightMemory& memory) {
          return pack_depthwise(lowering.graph(), layer_, table_.lanes, memory);
        });
    layer_.stage.scaling = weights_->scaling;
    if (is_bytes_) coding_ = byte_input(lowering.info(layer_.node->inputs[0]));
    if (is_bytes_ && producer_) producer_->store_floats();
    choose_slices();
    const size_t outputs = layer_.geometry.output_pixels() * layer_.geometry.output_channels;
    prefetches_output_ =
        producer_ && !consumer_ && !is_bytes_ && outputs * sizeof(float) > kCachedBytes;
    choose_tasks(lowering.workers());
  }

  void describe(Step& step) const {
    const Geometry& geometry = layer_.geometry;
    step.name = fmt::format("{}depthwise{}x{}-{}{}", producer_ ? producer_->name() + " > " : "",
                            geometry.y.kernel, geometry.x.kernel, is_bytes_ ? "q8" : "f32",
                            layer_.suffix());
    step.outputs = {layer_.output};
    step.packed_bytes = weights_->data.size + (producer_ ? producer_->packed_bytes() : 0);
    step.worker_scratch_bytes = scratch_.size();
    if (!consumer_) return;
    step.name += " > " + consumer_->name();
    step.outputs = {consumer_->layer().output};
    step.packed_bytes += consumer_->packed_bytes();
  }

  Status run(const StepContext& context) const noexcept override {
    const size_t bands = layer_.geometry.images * bands_;
    parallel_for(*context.scheduler, bands * slice_parts_, [&](size_t task, int worker) {
      const size_t band = task / slice_parts_;
      compute(context, band / bands_,
              part_of(layer_.geometry.output_height(), bands_, band % bands_),
              part_of(slices_.size(), slice_parts_, task % slice_parts_), context.scratch(worker));
    });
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

  size_t plane_pixel_bytes(Span slice) const {
    return round_up(slice.size(), table_.lanes) * sizeof(float);
  }

  /// Neighbouring bands both fill the rows between them. That is cheap when widening, so the plane
  /// is kept small enough for the first-level cache; a producer would compute them twice, so its
  /// bands are tall.
  void choose_tasks(int workers) {
    const Geometry& geometry = layer_.geometry;
    const size_t height = geometry.output_height();
    const size_t width = static_cast<size_t>(geometry.x.input);
    const size_t row_bytes = width * plane_pixel_bytes(std::ranges::max(slices_, {}, &Span::size));
    const size_t budget = kCachedBytes / (producer_ ? 4 : 16);
    const size_t overlap = shared_rows(geometry);
    const size_t input_rows = std::max(budget / row_bytes, (producer_ ? 8 : 4) * overlap + 1);
    const size_t band_rows = divide_up(input_rows, static_cast<size_t>(geometry.y.stride));

    const double vectors =
        static_cast<double>(geometry.output_pixels() * geometry.output_channels) /
        static_cast<double>(table_.lanes);
    const double per_vector = static_cast<double>(geometry.taps()) / 2 + (is_bytes_ ? 5 : 1) +
                              layer_.chain.cycles_per_vector();
    const size_t tasks =
        divide_up(task_count(vectors * per_vector + (producer_ ? producer_->cycles() : 0), workers),
                  geometry.images);
    const size_t needed = divide_up(height, band_rows);
    // A short image is shared out by channels, which costs nothing twice.
    const bool cut_rows =
        needed > 1 || slices_.size() < tasks || height >= std::max<size_t>(20, 5 * overlap);
    const size_t row_tasks =
        cut_rows || consumer_ ? std::min(tasks, static_cast<size_t>(workers)) : 1;
    bands_ = balanced_parts(needed, row_tasks, workers, height);
    slice_parts_ = consumer_ ? 1 : std::min(divide_up(tasks, bands_), slices_.size());

    const auto plane_rows = static_cast<size_t>(std::min(
        reach(geometry.y, static_cast<ptrdiff_t>(divide_up(height, bands_))), geometry.y.input));
    if (has_plane_) plane_at_ = scratch_.reserve(plane_rows * row_bytes);
    if (producer_) producer_->reserve(scratch_, plane_rows, width);
    if (consumer_) {
      const size_t rows = divide_up(height, bands_);
      band_at_ = scratch_.reserve(rows * geometry.output_width() * consumer_->row_pixel_bytes());
      consumer_->reserve(scratch_, rows, geometry.output_width());
    }
  }

  void compute(const StepContext& context, size_t image, Span band, Span slice_numbers,
               std::byte* scratch) const noexcept {
    const Geometry& geometry = layer_.geometry;
    const Region inputs{
        image, inputs_of(geometry.y, band), {0, static_cast<size_t>(geometry.x.input)}};
    kernels::DepthwiseArgs args;
    args.output = consumer_ ? geometry.output_image(scratch + band_at_, 0)
                            : geometry.output_image(context.outputs[0], image);
    args.y = restrict_slide(geometry.y, inputs.rows, band);
    args.x = geometry.x;
    args.stage = layer_.stage;
    args.prefetches_output = prefetches_output_;
    std::byte* const output = args.output.at(consumer_ ? 0 : static_cast<ptrdiff_t>(band.begin), 0);
    if (producer_ && inputs.pixels() > 0) producer_->load(context, inputs, scratch);
    for (size_t i = slice_numbers.begin; i < slice_numbers.end; ++i) {
      args.input = load_slice(context, inputs, i, scratch);
      args.output.data = output + slices_[i].begin * geometry.element_bytes;
      args.channels = slices_[i].size();
      args.weights =
          weights_->data.data() + slices_[i].begin / table_.lanes * weights_->block_bytes;
      (is_bytes_ ? table_.depthwise_q8 : table_.depthwise_f32)(args);
    }
    const Span channels{slices_[slice_numbers.begin].begin, slices_[slice_numbers.end - 1].end};
    const size_t first = (image * geometry.output_height() + band.begin) * geometry.output_width();
    layer_.chain.apply(context, {output + channels.begin * geometry.element_bytes,
                                 static_cast<size_t>(args.output.pixel_stride),
                                 {first, first + band.size() * geometry.output_width()},
                                 channels});
    if (!consumer_) return;
    const Region region{image, band, {0, geometry.output_width()}};
    consumer_->point_at(output, region, scratch);
    consumer_->finish(context, region, scratch, {0, consumer_->panels().size()});
  }

  kernels::ImageView<const std::byte> load_slice(const StepContext& context, const Region& inputs,
                                                 size_t number, std::byte* scratch) const noexcept {
    const Span slice = slices_[number];
    const size_t stride = plane_pixel_bytes(slice);
    std::byte* const plane = scratch + plane_at_;
    if (producer_) {
      if (inputs.pixels() > 0) {
        producer_->multiply(context, inputs, scratch, producer_->panels()[number], plane, stride);
        producer_->layer().chain.apply(context,
                                       {plane, stride, producer_->pixels_of(inputs), slice});
      }
    } else {
      auto source = layer_.geometry.input_image(context.inputs[0], inputs.image);
      source.data = source.at(static_cast<ptrdiff_t>(inputs.rows.begin), 0);
      if (multiplier_ > 1) {
        repeat_channels(source, inputs.pixels(), slice, plane);
      } else if (is_bytes_) {
        table_.widen_to_f32({source.data + slice.begin, static_cast<size_t>(source.pixel_stride),
                             plane, stride, inputs.pixels(), slice.size(), coding_});
      } else {
        source.data += slice.begin * sizeof(float);
        return source;
      }
    }
    return {plane, static_cast<ptrdiff_t>(stride),
            static_cast<ptrdiff_t>(stride * inputs.columns.size())};
  }

  /// Gives each output channel a copy of its input channel.
  void repeat_channels(kernels::ImageView<const std::byte> source, size_t pixels, Span slice,
                       std::byte* plane) const noexcept {
    const size_t width = plane_pixel_bytes(slice) / sizeof(float);
    for (size_t column = 0; column < width; ++column) {
      const size_t channel = std::min(slice.begin + column, slice.end - 1) / multiplier_;
      const std::byte* from = source.data + channel * layer_.geometry.element_bytes;
      float* to = reinterpret_cast<float*>(plane) + column;
      for (size_t pixel = 0; pixel < pixels; ++pixel, from += source.pixel_stride) {
        to[pixel * width] = is_bytes_
                                ? static_cast<float>((static_cast<uint8_t>(*from) ^ coding_.flip) -
                                                     coding_.zero_point)
                                : *reinterpret_cast<const float*>(from);
      }
    }
  }

  const kernels::KernelTable& table_;
  Layer layer_;
  std::optional<GemmConvolution> producer_;
  std::optional<GemmConvolution> consumer_;
  bool is_bytes_;
  size_t multiplier_;
  bool has_plane_;
  std::shared_ptr<const PackedDepthwise> weights_;
  kernels::ByteInput coding_;
  std::vector<Span> slices_;
  /// Per image.
  size_t bands_ = 1;
  size_t slice_parts_ = 1;
  ScratchLayout scratch_;
  size_t plane_at_ = 0;
  size_t band_at_ = 0;
  bool prefetches_output_ = false;
};

/// Claims the pointwise convolution that alone reads a float result. It needs every channel of a
/// band, so workers must share the step by rows: each then reads all its weights, and repeats some
/// of a producer's work.
std::optional<GemmConvolution> claim_consumer(Lowering& lowering, const Layer& layer,
                                              bool has_producer, Step& step) {
  const Geometry& geometry = layer.geometry;
  const NodeId id = lowering.sole_reader(layer.output);
  if (lowering.as<ops::Conv>(id) == nullptr || geometry.element_bytes != sizeof(float) ||
      (has_producer && geometry.output_height() < 10 * shared_rows(geometry))) {
    return {};
  }
  const Node& node = lowering.node(id);
  const bool is_pointwise = Layer{.geometry = geometry_of(lowering.graph(), node)}.is_pointwise();
  // One that feeds a depthwise convolution is better used as its producer.
  const bool produces =
      lowering.as<ops::DepthwiseConv>(lowering.sole_reader(node.outputs[0])) != nullptr;
  if (!is_pointwise || produces || lowering.info(node.inputs[1]).byte_size() > kCachedBytes / 4)
    return {};
  return GemmConvolution(lowering, claim_layer(lowering, step, id));
}

void complete_step(Lowering& lowering, Layer layer, std::optional<GemmConvolution> producer,
                   Step& step) {
  std::optional<GemmConvolution> consumer =
      claim_consumer(lowering, layer, producer.has_value(), step);
  auto kernel = std::make_shared<DepthwiseKernel>(lowering, std::move(layer), std::move(producer),
                                                  std::move(consumer));
  kernel->describe(step);
  step.kernel = std::move(kernel);
}

}  // namespace

NodeId depthwise_to_fuse(const Lowering& lowering, const Layer& layer) {
  // A chain works on bytes, which the plane does not hold.
  const bool bytes = is_bytes(lowering.info(layer.output));
  if ((bytes && !layer.chain.empty()) || layer.groups > 1 ||
      !std::holds_alternative<ops::Conv>(layer.node->op)) {
    return NodeId::none;
  }
  TensorId image = layer.output;
  NodeId id = lowering.sole_reader(image);
  if (lowering.as<ops::Pad>(id) != nullptr) {
    image = lowering.node(id).outputs[0];
    const std::optional<PadAmounts> pad = image_pad_before(lowering, image);
    if (!pad || !pad->is_zero) return NodeId::none;
    id = lowering.sole_reader(image);
  }
  if (lowering.as<ops::DepthwiseConv>(id) == nullptr) return NodeId::none;
  const Geometry geometry = geometry_of(lowering.graph(), lowering.node(id));
  return geometry.input_channels == geometry.output_channels ? id : NodeId::none;
}

void fuse_depthwise(Lowering& lowering, GemmConvolution producer, NodeId depthwise, Step& step) {
  complete_step(lowering, claim_layer(lowering, step, depthwise), std::move(producer), step);
}

Refusal refuse_depthwise(const Graph& graph, const Node& node) {
  if (Refusal reason = refuse_weights(graph, node)) return reason;
  if (!is_bytes(graph.info(node.inputs[0]))) return {};
  if (geometry_of(graph, node).taps() > kMostByteTaps) {
    return fmt::format("its 8-bit depthwise kernel takes at most {} taps", kMostByteTaps);
  }
  if (std::get<ops::DepthwiseConv>(node.op).rounding != ops::Rounding::twice) {
    return "its 8-bit depthwise kernel only rounds twice";
  }
  return {};
}

Step lower_depthwise(Lowering& lowering, NodeId id) {
  Step step{.inputs = {TensorId::none}};
  Layer layer = claim_layer(lowering, step, id);
  step.inputs[0] = layer.input;
  complete_step(lowering, std::move(layer), std::nullopt, step);
  return step;
}

}  // namespace ferrule::cpu
