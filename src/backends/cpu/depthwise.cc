// A depthwise convolution works through a band of rows one slice of channels at a time. The kernel
// reads a slice from the input tensor itself when that is float, and otherwise from a plane in
// scratch, which is filled by widening bytes, by repeating channels, or by the convolution that
// comes before.
#include "backends/cpu/depthwise.h"

#include <algorithm>
#include <optional>

#include "backends/cpu/families.h"
#include "backends/cpu/scaling.h"
#include "base/fail.h"

namespace ferrule::cpu {
namespace {

/// A float holds the sum of this many products of two 8-bit differences exactly.
constexpr size_t kMostByteTaps = (size_t{1} << 24) / (size_t{255} * 255);

struct PackedDepthwise {
  AlignedBuffer data;
  /// For one vector of channels.
  size_t block_bytes = 0;
  kernels::Scaling scaling = kernels::Scaling::fixed_point;
};

PackedDepthwise pack_depthwise(const Graph& graph, const Layer& layer, size_t lanes) {
  const Tensor& weights = *graph.tensor(layer.node->inputs[1]).constant;
  const size_t channels = layer.geometry.output_channels;
  const size_t taps = layer.geometry.taps();
  const bool bytes = is_bytes(weights.info());
  const size_t header_bytes = bytes ? kernels::scale_block_bytes(lanes) : lanes * sizeof(float);
  PackedDepthwise packed{.block_bytes = header_bytes + taps * lanes * sizeof(float)};
  packed.data = AlignedBuffer(divide_up(channels, lanes) * packed.block_bytes);
  const auto fill = [&](const auto& weight_at, const auto& write_header) {
    for (size_t channel = 0; channel < channels; ++channel) {
      std::byte* const block = packed.data.data() + channel / lanes * packed.block_bytes;
      float* const column = reinterpret_cast<float*>(block + header_bytes) + channel % lanes;
      for (size_t tap = 0; tap < taps; ++tap)
        column[tap * lanes] = weight_at(tap * channels + channel);
      write_header(block, channel % lanes, channel);
    }
  };
  if (bytes) {
    const ChannelScales scales(graph, *layer.node);
    const kernels::ByteInput coding = byte_input(weights.info());
    const auto* stored = reinterpret_cast<const uint8_t*>(weights.bytes().data());
    packed.scaling = scales.scaling(layer.stage.bytes);
    fill(
        [&](size_t at) {
          return static_cast<float>((stored[at] ^ coding.flip) - coding.zero_point);
        },
        [&](std::byte* block, size_t lane, size_t channel) {
          scales.write({block, lanes}, lane, channel);
        });
  } else {
    const Tensor* bias = bias_of(graph, *layer.node);
    const float* biases = bias != nullptr ? bias->values<float>().data() : nullptr;
    fill([stored = weights.values<float>()](size_t at) { return stored[at]; },
         [&](std::byte* block, size_t lane, size_t channel) {
           reinterpret_cast<float*>(block)[lane] = biases != nullptr ? biases[channel] : 0;
         });
  }
  return packed;
}

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(Lowering& lowering, Layer layer, std::optional<GemmConvolution> producer)
      : table_(lowering.kernels()),
        layer_(std::move(layer)),
        producer_(std::move(producer)),
        is_bytes_(layer_.geometry.element_bytes == 1),
        multiplier_(layer_.geometry.output_channels / layer_.geometry.input_channels),
        has_plane_(producer_ || is_bytes_ || multiplier_ > 1) {
    weights_ = lowering.weights().get<PackedDepthwise>(
        lowering.graph(), *layer_.node, "depthwise",
        [&] { return pack_depthwise(lowering.graph(), layer_, table_.lanes); });
    layer_.stage.scaling = weights_->scaling;
    if (is_bytes_) coding_ = byte_input(lowering.info(layer_.node->inputs[0]));
    choose_slices();
    choose_tasks(lowering.workers());
  }

  void describe(Step& step) const {
    const Geometry& geometry = layer_.geometry;
    step.name = fmt::format("{}depthwise{}x{}-{}{}", producer_ ? producer_->name() + " > " : "",
                            geometry.y.kernel, geometry.x.kernel, is_bytes_ ? "q8" : "f32",
                            layer_.suffix());
    step.outputs = {layer_.output};
    step.packed_bytes = weights_->data.size() + (producer_ ? producer_->packed_bytes() : 0);
    step.worker_scratch_bytes = scratch_.size();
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
    const size_t width = has_plane_ ? size_t{32} : size_t{128};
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
    const size_t budget = (producer_ ? size_t{128} : size_t{32}) * 1024;
    const auto overlap = static_cast<size_t>(reach(geometry.y, 1) - 1);
    const size_t input_rows =
        std::max(budget / row_bytes, (producer_ ? size_t{8} : size_t{4}) * overlap + 1);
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
    const bool cut_rows = needed > 1 || slices_.size() < tasks || height >= size_t{20};
    const size_t row_tasks = cut_rows ? std::min(tasks, static_cast<size_t>(workers)) : 1;
    bands_ = balanced_parts(needed, row_tasks, workers, height);
    slice_parts_ = std::min(divide_up(tasks, bands_), slices_.size());

    const auto plane_rows = static_cast<size_t>(std::min(
        reach(geometry.y, static_cast<ptrdiff_t>(divide_up(height, bands_))), geometry.y.input));
    if (has_plane_) plane_at_ = scratch_.reserve(plane_rows * row_bytes);
    if (producer_) producer_->reserve(scratch_, plane_rows, width);
  }

  void compute(const StepContext& context, size_t image, Span band, Span slice_numbers,
               std::byte* scratch) const noexcept {
    const Geometry& geometry = layer_.geometry;
    const Region inputs{
        image, inputs_of(geometry.y, band), {0, static_cast<size_t>(geometry.x.input)}};
    kernels::DepthwiseArgs args;
    args.output = geometry.output_image(context.outputs[0], image);
    args.y = restrict_slide(geometry.y, inputs.rows, band);
    args.x = geometry.x;
    args.stage = layer_.stage;
    std::byte* const output = args.output.at(static_cast<ptrdiff_t>(band.begin), 0);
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
};

void complete_step(Lowering& lowering, Layer layer, std::optional<GemmConvolution> producer,
                   Step& step) {
  auto kernel = std::make_shared<DepthwiseKernel>(lowering, std::move(layer), std::move(producer));
  kernel->describe(step);
  step.kernel = std::move(kernel);
}

}  // namespace

NodeId depthwise_to_fuse(const Lowering& lowering, const Layer& layer) {
  if (lowering.info(layer.output).dtype != DType::float32 || layer.groups > 1 ||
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
