// A DepthwiseConv node with int8 weights, on int16 values or on floats that are quantized as they
// arrive. Both sum int16 values, a row of pixels at a time, and equal the reference bit for bit.
#include <algorithm>
#include <optional>

#include "backends/cpu/conv/int16_scaler.h"
#include "backends/cpu/conv/layer.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/gemm/vector_quantizer.h"
#include "base/fail.h"
#include "kernels/conv/depthwise.h"
#include "kernels/elementwise/convert.h"
#include "ops/spatial/conv.h"

namespace ferrule::cpu {
namespace {

struct DepthwiseIntegers {
  /// As kernels::DepthwiseSumArgs has them.
  WeightBuffer weights;
  /// For an int16 input.
  std::optional<Int16Scaler> scaler;
  /// For a float input, by channel.
  AlignedBuffer scales;
  AlignedBuffer biases;
  AlignedBuffer zeros;
};

DepthwiseIntegers pack_integers(const StepBuilder& builder, const Node& node,
                                WeightMemory& memory) {
  const Graph& graph = builder.graph();
  const std::shared_ptr<const Tensor> stored = graph.tensor(node.inputs[1]).constant.load();
  DepthwiseIntegers packed{memory.allocate(stored->element_count() * sizeof(int32_t))};
  const int64_t channels = stored->shape().back();
  auto* const centred = reinterpret_cast<int32_t*>(packed.weights.data());
  for (int64_t at = 0; const int8_t weight : stored->values<int8_t>()) {
    centred[at] = weight - stored->quantization().zero_point(at % channels);
    ++at;
  }
  if (graph.info(node.inputs[0]).dtype == DType::int16) {
    packed.scaler.emplace(builder.isa(), graph, node);
    return packed;
  }
  for (AlignedBuffer* buffer : {&packed.scales, &packed.biases, &packed.zeros})
    *buffer = AlignedBuffer(static_cast<size_t>(channels) * sizeof(float));
  for (int64_t c = 0; c < channels; ++c)
    packed.scales.as<float>()[c] = stored->quantization().scale(c);
  if (const Tensor* bias = bias_of(graph, node))
    std::ranges::copy(bias->bytes(), packed.biases.data());
  return packed;
}

class IntegerDepthwiseKernel final : public Kernel {
 public:
  IntegerDepthwiseKernel(const Target& target, const Shapes& shapes, const Layer& layer,
                         std::shared_ptr<const DepthwiseIntegers> packed)
      : target_(target),
        op_(layer.node->op.get<ops::DepthwiseConv>()),
        layer_(layer.bound(shapes)),
        packed_(std::move(packed)),
        channels_(layer_.geometry.output_channels),
        image_values_(shapes.element_count(layer.input) / layer_.geometry.images),
        rows_(layer_.geometry.images * layer_.geometry.output_height()),
        tasks_(std::min(rows_, task_count(2 * layer_.macs() / static_cast<double>(target.lanes()),
                                          target.workers()))) {
    if (packed_->scaler) return;
    const size_t images = layer_.geometry.images;
    shared_.reserve(images * image_values_ * sizeof(int16_t));
    bytes_at_ = shared_.reserve(image_values_);
    scales_at_ = shared_.reserve(images * sizeof(float));
    offsets_at_ = shared_.reserve(channels_ * sizeof(int32_t));
  }

  ScratchSize scratch() const noexcept override {
    return {shared_.size(),
            layer_.geometry.output_width() * channels_ * sizeof(int32_t) + kReadSlack};
  }

  Status run(const StepContext& context) const noexcept override {
    if (!packed_->scaler) quantize_input(context);
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int worker) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      for (size_t row = rows.begin; row < rows.end; ++row)
        compute_row(context, row, context.scratch(worker));
    });
    return {};
  }

 private:
  /// Leaves the images at the start of the shared scratch, as int16 without their zero points.
  void quantize_input(const StepContext& context) const noexcept {
    const VectorQuantizer quantizer(target_.isa());
    const size_t images = layer_.geometry.images;
    const std::span all(reinterpret_cast<const float*>(context.inputs[0]), images * image_values_);
    std::byte* const bytes = context.shared_scratch + bytes_at_;
    auto* const scales = reinterpret_cast<float*>(context.shared_scratch + scales_at_);
    std::optional<ops::RowQuantizer> rule;
    if (op_.quantizes_whole_input) rule = quantizer.prepare(ops::InputRange::whole_tensor, all);
    for (size_t image = 0; image < images; ++image) {
      const std::span values = all.subspan(image * image_values_, image_values_);
      const auto [scale, zero_point] = quantizer.quantize(
          rule ? *rule : quantizer.prepare(ops::InputRange::asymmetric, values), values, bytes);
      scales[image] = scale;
      target_.kernels<kernels::ConvertKernels>().widen_to_i16(
          {.input = bytes,
           .output = context.shared_scratch + image * image_values_ * sizeof(int16_t),
           .rows = 1,
           .count = image_values_,
           .byte_format = {0x80, static_cast<uint8_t>(zero_point + 128)}});
    }
    auto* const offsets = reinterpret_cast<int32_t*>(context.shared_scratch + offsets_at_);
    for (size_t c = 0; c < channels_; ++c) {
      const float step = packed_->scales.as<float>()[c] * scales[0];
      offsets[c] = op_.floors_bias ? ops::bias_in_steps(packed_->biases.as<float>()[c], step) : 0;
    }
  }

  void compute_row(const StepContext& context, size_t row, std::byte* sums) const noexcept {
    Geometry geometry = layer_.geometry;
    const size_t image = row / geometry.output_height();
    const size_t y = row % geometry.output_height();
    kernels::DepthwiseSumArgs args;
    geometry.element_bytes = sizeof(int16_t);
    args.input =
        geometry.input_image(packed_->scaler ? context.inputs[0] : context.shared_scratch, image);
    geometry.element_bytes = sizeof(int32_t);
    args.output = geometry.output_image(sums, 0);
    args.y = restrict_axis(geometry.y, {0, static_cast<size_t>(geometry.y.input)}, {y, y + 1});
    args.x = geometry.x;
    args.channels = channels_;
    args.weights = reinterpret_cast<const int32_t*>(packed_->weights.data());
    target_.kernels<kernels::DepthwiseSumKernels>().sum_taps(args);
    const IndexRange pixels{row * geometry.output_width(), (row + 1) * geometry.output_width()};
    if (!packed_->scaler) return store_floats(context, sums, image, pixels);
    packed_->scaler->store(reinterpret_cast<const int32_t*>(sums), channels_, pixels,
                           {0, channels_}, context.outputs[0]);
  }

  void store_floats(const StepContext& context, const std::byte* sums, size_t image,
                    IndexRange pixels) const noexcept {
    const size_t stride = channels_ * sizeof(float);
    std::byte* const output = context.outputs[0] + pixels.begin * stride;
    target_.kernels<kernels::DynamicRangeKernels>().scale_sums(
        {.sums = sums,
         .sums_stride = stride,
         .output = output,
         .output_stride = stride,
         .rows = pixels.size(),
         .columns = channels_,
         .weight_sums = reinterpret_cast<const int32_t*>(context.shared_scratch + offsets_at_),
         .weight_scales = packed_->scales.as<float>(),
         .biases = (op_.floors_bias ? packed_->zeros : packed_->biases).as<float>(),
         .origin = -1,  // Adds the offsets.
         .inner_scale = reinterpret_cast<const float*>(context.shared_scratch + scales_at_)[image],
         .min = layer_.stage.min,
         .max = layer_.stage.max});
    layer_.chain.apply(context, {output, stride, pixels, {0, channels_}});
  }

  Target target_;
  const ops::DepthwiseConv& op_;
  Layer layer_;
  std::shared_ptr<const DepthwiseIntegers> packed_;
  size_t channels_;
  size_t image_values_;
  size_t rows_;
  size_t tasks_;
  ScratchLayout shared_;
  size_t bytes_at_ = 0;
  size_t scales_at_ = 0;
  size_t offsets_at_ = 0;
};

bool covers_integer_depthwise(const Graph& graph, const Node& node) {
  return node.op.is<ops::DepthwiseConv>() && !is_plain_depthwise(graph, node);
}

Refusal refuse_integer_depthwise(const Graph& graph, const Node& node) {
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (input.shape.back() != graph.info(node.outputs[0]).shape.back())
    return "with these types it takes only one filter for each channel";
  if (input.dtype == DType::int16) return refuse_int16_layer(graph, node);
  constexpr size_t kMostTaps = INT32_MAX / (255 * 255);
  if (geometry_of(graph, node).taps() > kMostTaps) return "its sums could overflow 32 bits";
  return refuse_computed_weights(graph, node);
}

Step make_integer_depthwise_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.inputs = {node.inputs[0]}};
  Layer layer{.node = &node,
              .geometry = geometry_of(builder.graph(), node),
              .input = node.inputs[0],
              .output = builder.claim(step, id)};
  layer.groups = layer.geometry.input_channels;
  const bool is_float = builder.info(layer.input).dtype == DType::float32;
  if (is_float) {
    layer.stage =
        output_stage(builder.info(layer.output), node.op.get<ops::DepthwiseConv>().activation);
    layer.output = claim_clamps(builder, step, layer.output, layer.stage);
    layer.output = layer.chain.claim_followers(builder, step, layer.output);
  }
  const auto packed = builder.weights().get<DepthwiseIntegers>(
      builder.graph(), node, "integer depthwise",
      [&](WeightMemory& memory) { return pack_integers(builder, node, memory); });
  step.name = fmt::format("depthwise{}x{}-{}{}", layer.geometry.y.kernel, layer.geometry.x.kernel,
                          is_float ? "dynamic" : "q16", layer.suffix());
  step.outputs = {layer.output};
  step.packed_bytes = packed->weights.size;
  builder.finish<IntegerDepthwiseKernel>(step, std::move(layer), packed);
  return step;
}

}  // namespace

extern const StepMaker integer_depthwise_step = {.covers = covers_integer_depthwise,
                                                 .refuse = refuse_integer_depthwise,
                                                 .make = make_integer_depthwise_step};

}  // namespace ferrule::cpu
