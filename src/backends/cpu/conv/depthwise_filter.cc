#include "backends/cpu/conv/depthwise_filter.h"

#include "backends/cpu/core/scaling.h"

namespace ferrule::cpu {

PackedDepthwise pack_depthwise(const Graph& graph, const Layer& layer, size_t lanes,
                               WeightMemory& memory) {
  const std::shared_ptr<const Tensor> loaded = graph.tensor(layer.node->inputs[1]).constant.load();
  const Tensor& weights = *loaded;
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
    packed.scaling = scales.scaling(layer.stage.bytes);
    fill(
        [&](size_t at) {
          return static_cast<float>((stored[at] ^ byte_format.flip) - byte_format.zero_point);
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

}  // namespace ferrule::cpu
