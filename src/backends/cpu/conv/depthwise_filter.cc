#include "backends/cpu/conv/depthwise_filter.h"

#include <algorithm>

#include "backends/cpu/core/scaling.h"

namespace ferrule::cpu {
namespace {

PackedDepthwise pack_floats(const Graph& graph, const Layer& layer, const Tensor& weights,
                            size_t lanes, WeightMemory& memory) {
  const size_t channels = layer.geometry.output_channels;
  const size_t taps = layer.geometry.taps();
  const bool bytes = is_bytes(weights.info());
  const size_t header_bytes = bytes ? kernels::scale_block_bytes(lanes) : lanes * sizeof(float);
  PackedDepthwise packed{.block_bytes = header_bytes + taps * lanes * sizeof(float)};
  packed.data = memory.allocate(divide_up(channels, lanes) * packed.block_bytes);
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
    const kernels::ByteInput byte_format = byte_input(weights.info());
    const auto* stored = reinterpret_cast<const uint8_t*>(weights.bytes().data());
    packed.scaling = scales.scaling(layer.stage.bytes, /*has_split_float=*/false);
    fill(
        [&](size_t at) {
          return static_cast<float>((stored[at] ^ byte_format.flip) - byte_format.zero_point);
        },
        [&](std::byte* block, size_t lane, size_t channel) {
          scales.write({block, lanes}, lane, channel, packed.scaling);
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

/// Writes one channel's weights into its lane of `vectors`, and returns their sum.
int64_t write_quads(const Layer& layer, const kernels::QuadLayout& layout, const Tensor& weights,
                    size_t channel, size_t vector_bytes, std::byte* vectors) {
  constexpr size_t kQuad = kernels::QuadLayout::kQuadRows;
  const auto [flip, zero_point] = byte_input(weights.info());
  const std::byte* stored = &weights.bytes()[channel];
  int64_t sum = 0;
  for (size_t y = 0; y < static_cast<size_t>(layer.geometry.y.kernel); ++y) {
    for (size_t x = 0; x < layout.columns; ++x, stored += layer.geometry.output_channels) {
      const int weight = (static_cast<uint8_t>(*stored) ^ flip) - zero_point;
      const int first_part = std::clamp(weight, INT8_MIN, INT8_MAX);
      sum += weight;
      for (size_t i = 0; i < layout.parts * layout.rows; ++i) {
        const size_t row = y + i % layout.rows * static_cast<size_t>(layer.geometry.y.stride);
        const size_t vector = (row / kQuad * layout.columns + x) * layout.parts * layout.rows + i;
        vectors[vector * vector_bytes + row % kQuad] =
            static_cast<std::byte>(i < layout.rows ? first_part : weight - first_part);
      }
    }
  }
  return sum;
}

PackedDepthwise pack_quads(const StepBuilder& builder, const Layer& layer, const Tensor& weights,
                           const kernels::QuadLayout& layout, WeightMemory& memory) {
  const size_t lanes = builder.lanes();
  const size_t vector_bytes = lanes * sizeof(int32_t);
  const size_t header_bytes = kernels::scale_block_bytes(lanes);
  const ChannelScales scales(builder.graph(), *layer.node);
  PackedDepthwise packed{
      .block_bytes = header_bytes + layout.steps() * layout.rows * vector_bytes,
      .scaling = scales.scaling(layer.stage.bytes, kernels::has_directed_rounding(builder.isa())),
      .quads = layout};
  const size_t channels = layer.geometry.output_channels;
  packed.data = memory.allocate(divide_up(channels, lanes) * packed.block_bytes);
  const int origin = byte_input(builder.info(layer.node->inputs[0])).zero_point -
                     (builder.kernels<kernels::DepthwiseDotKernels>().reads_signed ? 128 : 0);
  for (size_t channel = 0; channel < channels; ++channel) {
    std::byte* const block = packed.data.data() + channel / lanes * packed.block_bytes;
    const int64_t sum = write_quads(layer, layout, weights, channel, vector_bytes,
                                    block + header_bytes + channel % lanes * sizeof(int32_t));
    scales.write({block, lanes}, channel % lanes, channel, packed.scaling, -origin * sum);
  }
  return packed;
}

}  // namespace

std::optional<kernels::QuadLayout> quad_layout(const StepBuilder& builder, const Node& node) {
  // The line holds the columns that the window skips, too.
  constexpr ptrdiff_t kWidestWindow = 256;
  const TensorInfo& weights = builder.info(node.inputs[1]);
  if (!is_bytes(weights) || builder.kernels<kernels::DepthwiseDotKernels>().q8 == nullptr)
    return {};
  const Geometry geometry = geometry_of(builder.graph(), node);
  const uint8_t zero_point = byte_input(weights).zero_point;
  const kernels::QuadLayout layout(geometry.y, geometry.x, zero_point == 128 ? 1 : 2);
  // Two int8 add up to 254 at most.
  const bool suits = zero_point > 0 && geometry.input_channels == geometry.output_channels &&
                     layout.steps() <= kernels::QuadLayout::kMostSteps &&
                     reach(geometry.x, kernels::QuadLayout::kTilePixels) <= kWidestWindow;
  return suits ? std::optional(layout) : std::nullopt;
}

PackedDepthwise pack_depthwise(const StepBuilder& builder, const Layer& layer,
                               WeightMemory& memory) {
  const std::shared_ptr<const Tensor> weights =
      builder.graph().tensor(layer.node->inputs[1]).constant.load();
  const std::optional<kernels::QuadLayout> layout = quad_layout(builder, *layer.node);
  return layout ? pack_quads(builder, layer, *weights, *layout, memory)
                : pack_floats(builder.graph(), layer, *weights, builder.lanes(), memory);
}

}  // namespace ferrule::cpu
