#include "backends/cpu/gemm/packed_filter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/cpu/core/scaling.h"
#include "backends/cpu/gemm/run_weights.h"
#include "kernels/core/dispatch.h"
#include "kernels/elementwise/cast.h"

namespace ferrule::cpu {
namespace {

/// How many of the `remaining` vectors the next panel takes. A panel of one vector loads a row
/// value for every multiply-add, so a remainder of one is shared with the panel before.
const kernels::GemmTile& next_tile(const kernels::GemmMethod& method, size_t remaining,
                                   bool one_row) {
  if (one_row && remaining >= method.wide_row.vectors) return method.wide_row;
  const bool has_four = method.tiles[3].run != nullptr;
  if (remaining <= (has_four ? 4 : 3)) return method.tiles[remaining - 1];
  if (!has_four) return method.tiles[one_row && remaining > 4 ? 2 : 1];
  return method.tiles[remaining == 5 ? 2 : 3];
}

class Packer {
 public:
  Packer(const Tensor& weights, const FilterFormat& format)
      : format_(format),
        weights_(weights),
        channels_(static_cast<size_t>(weights_.shape()[0])),
        depth_(weights_.element_count() / channels_),
        stored_length_(depth_ / format.segments),
        header_bytes_(is_float(weights_.dtype()) ? format.lanes * sizeof(float)
                                                 : kernels::scale_block_bytes(format.lanes)) {}

  /// Packs the weights, and leaves the headers (biases or scale blocks) zero.
  PackedFilter pack_weights(WeightMemory& memory) const {
    PackedFilter packed = without_data();
    const size_t vector_bytes = header_bytes_ + format_.segments * packed.segment_length *
                                                    format_.lanes * format_.method->weight_bytes;
    size_t size = 0;
    for (Panel& panel : packed.panels) {
      panel.offset = size;
      size += round_up(panel.tile.vectors * vector_bytes, kAlignment);
    }
    packed.data = memory.allocate(size);
    for (const Panel& panel : packed.panels) {
      copy_weights(panel, packed.data.data() + panel.offset + panel.tile.vectors * header_bytes_);
    }
    return packed;
  }

  std::optional<PackedFilter> pack_in_runs(WeightMemory& memory) const {
    PackedFilter packed = without_data();
    const std::array samples = {widened(packed.panels.front()),
                                widened(packed.panels[packed.panels.size() / 2])};
    packed.run_groups = choose_run_groups(samples);
    if (packed.run_groups == 0) return {};
    std::vector<std::vector<int8_t>> contents;
    size_t size = 0;
    for (Panel& panel : packed.panels) {
      auto [values, spills] = fit_to_runs(widened(panel), packed.run_groups);
      panel.offset = size;
      size += round_up(panel.tile.vectors * header_bytes_ + values.size(), kAlignment);
      contents.push_back(std::move(values));
      packed.spills.push_back(std::move(spills));
    }
    packed.data = memory.allocate(size);
    for (size_t i = 0; i < contents.size(); ++i) {
      const Panel& panel = packed.panels[i];
      std::memcpy(packed.data.data() + panel.offset + panel.tile.vectors * header_bytes_,
                  contents[i].data(), contents[i].size());
    }
    return packed;
  }

  /// Calls `write(header, lane, channel)` for each output channel.
  template <typename Write>
  void for_each_header(PackedFilter& packed, const Write& write) const {
    for (const Panel& panel : packed.panels) {
      for (size_t i = 0; i < panel.columns.size(); ++i) {
        write(packed.data.data() + panel.offset + i / format_.lanes * header_bytes_,
              i % format_.lanes, panel.columns.begin + i);
      }
    }
  }

  /// The sum of a channel's 8-bit weights, less their zero point.
  int64_t weight_sum(size_t channel) const {
    const kernels::ByteInput byte_format = byte_input(weights_.info());
    int64_t sum = 0;
    for (const std::byte stored : weights_.bytes().subspan(channel * depth_, depth_)) {
      sum += (static_cast<uint8_t>(stored) ^ byte_format.flip) - byte_format.zero_point;
    }
    return sum;
  }

 private:
  PackedFilter without_data() const {
    return {.panels = choose_panels(*format_.method, format_.lanes, format_.groups,
                                    channels_ / format_.groups, format_.one_row),
            .segment_length = round_up(stored_length_, format_.method->group)};
  }

  WideWeights widened(const Panel& panel) const {
    WideWeights wide{.columns = panel.tile.vectors * format_.lanes,
                     .segment_groups = divide_up(stored_length_, WideWeights::kGroup)};
    wide.values.resize(format_.segments * wide.segment_groups * wide.group_values());
    copy_bytes<int16_t>(panel, reinterpret_cast<std::byte*>(wide.values.data()));
    return wide;
  }

  void copy_weights(const Panel& panel, std::byte* to) const {
    const auto unchanged = [](auto weight, int32_t /*zero*/) { return weight; };
    if (weights_.dtype() == DType::float32 && format_.method->weight_bytes == sizeof(uint16_t)) {
      interleave<float, uint16_t, 1>(panel, to, [](float weight, int32_t /*zero*/) {
        return static_cast<uint16_t>(std::bit_cast<uint32_t>(weight) >> 16);
      });
    } else if (weights_.dtype() == DType::float16) {
      interleave<uint16_t, uint16_t, 1>(panel, to, unchanged);
    } else if (weights_.dtype() == DType::float32) {
      interleave<float, float, 1>(panel, to, unchanged);
    } else if (weights_.dtype() == DType::int16) {
      if (format_.method->group == 1) interleave<uint16_t, uint16_t, 1>(panel, to, unchanged);
      if (format_.method->group == 2) interleave<uint16_t, uint16_t, 2>(panel, to, unchanged);
    } else if (format_.method->weight_bytes == 1) {
      copy_bytes<int8_t>(panel, to);
    } else {
      copy_bytes<int16_t>(panel, to);
    }
  }

  template <typename Packed>
  void copy_bytes(const Panel& panel, std::byte* to) const {
    const auto centre = [flip = byte_input(weights_.info()).flip](uint8_t stored, int32_t zero) {
      return static_cast<Packed>((stored ^ flip) - (zero + flip));
    };
    const size_t group = format_.method->group;
    if (group == 1) interleave<uint8_t, Packed, 1>(panel, to, centre);
    if (group == 2) interleave<uint8_t, Packed, 2>(panel, to, centre);
    if (group == 4) interleave<uint8_t, Packed, 4>(panel, to, centre);
    if (group == 8) interleave<uint8_t, Packed, 8>(panel, to, centre);
  }

  /// Transposes the weights of `panel` into their packed order. It goes through a segment in
  /// stretches, so that what it writes stays in the cache while each channel adds its column.
  template <typename Stored, typename Packed, size_t kGroup, typename Convert>
  void interleave(const Panel& panel, std::byte* start, const Convert& convert) const {
    constexpr size_t kStretch = 64;
    const auto* stored = reinterpret_cast<const Stored*>(weights_.bytes().data());
    const size_t width = panel.tile.vectors * format_.lanes;
    auto* to = reinterpret_cast<Packed*>(start);
    for (size_t segment = 0; segment < format_.segments; ++segment) {
      for (size_t first = 0; first < stored_length_; first += kStretch) {
        const size_t count = std::min(kStretch, stored_length_ - first);
        for (size_t column = 0; column < panel.columns.size(); ++column) {
          const size_t channel = panel.columns.begin + column;
          const Stored* from = stored + channel * depth_ + segment * stored_length_ + first;
          const int32_t zero = weights_.quantization().zero_point(static_cast<int64_t>(channel));
          Packed* group = to + column * kGroup;
          size_t k = 0;
          for (; k + kGroup <= count; k += kGroup, group += width * kGroup) {
            for (size_t i = 0; i < kGroup; ++i) group[i] = convert(from[k + i], zero);
          }
          for (size_t i = 0; k + i < count; ++i) group[i] = convert(from[k + i], zero);
        }
        to += round_up(count, kGroup) * width;
      }
    }
  }

  const FilterFormat& format_;
  const Tensor& weights_;
  size_t channels_;
  size_t depth_;
  size_t stored_length_;
  size_t header_bytes_;
};

/// As in a model that was trained in bfloat16, and exported in float32.
bool is_exact_as_bfloat16(const Tensor& weights) {
  return std::ranges::all_of(weights.values<float>(), [](float weight) {
    return (std::bit_cast<uint32_t>(weight) & 0xFFFFU) == 0;
  });
}

/// The weights of a float16 model, as its file has them. Nothing if one would be rounded.
std::optional<Tensor> as_float16(const Tensor& weights, kernels::Isa isa) {
  using kernels::Element;
  const std::span<const float> values = weights.values<float>();
  const auto may_fit = [](float value) {
    return (std::bit_cast<uint32_t>(value) & 0x1FFFU) == 0 && std::isfinite(value);
  };
  if (!std::ranges::all_of(values, may_fit)) return {};
  const auto& casts = kernels::get<kernels::CastKernels>(isa);
  Tensor halves(DType::float16, weights.shape());
  casts.find(Element::f32, Element::f16)(weights.bytes().data(), halves.mutable_bytes().data(),
                                         values.size(), {});
  std::array<float, 1024> widened;
  for (size_t first = 0; first < values.size(); first += widened.size()) {
    const size_t count = std::min(widened.size(), values.size() - first);
    casts.find(Element::f16, Element::f32)(&halves.bytes()[first * sizeof(Float16)],
                                           reinterpret_cast<std::byte*>(widened.data()), count, {});
    if (std::memcmp(widened.data(), &values[first], count * sizeof(float)) != 0) return {};
  }
  return halves;
}

/// Moves `format` to a method for 16-bit weights if that changes no weight. Returns what to pack.
std::shared_ptr<const Tensor> narrow_if_exact(std::shared_ptr<const Tensor> weights,
                                              FilterFormat& format) {
  if (!format.may_narrow) return weights;
  const auto& methods = kernels::get<kernels::FloatGemmKernels>(format.isa);
  if (is_exact_as_bfloat16(*weights)) {
    format.method = &methods.bfloat16;
  } else if (methods.float16.wide_row.run != nullptr) {
    if (std::optional<Tensor> halves = as_float16(*weights, format.isa)) {
      format.method = &methods.float16;
      return std::make_shared<const Tensor>(std::move(*halves));
    }
  }
  return weights;
}

/// What a row in `format` holds where the input is at its zero point.
int64_t row_origin(kernels::RowFormat format, const TensorInfo& input) {
  if (format == kernels::RowFormat::int16) return 0;
  return byte_input(input).zero_point - (format == kernels::RowFormat::int8 ? 128 : 0);
}

}  // namespace

std::vector<Panel> choose_panels(const kernels::GemmMethod& method, size_t lanes, size_t groups,
                                 size_t group_columns, bool one_row) {
  std::vector<Panel> panels;
  for (size_t group = 0; group < groups; ++group) {
    const size_t end = (group + 1) * group_columns;
    for (size_t column = group * group_columns; column < end; column = panels.back().columns.end) {
      const kernels::GemmTile& tile = next_tile(method, divide_up(end - column, lanes), one_row);
      panels.push_back({{column, std::min(column + tile.vectors * lanes, end)}, group, tile});
    }
  }
  return panels;
}

PackedFilter pack_matrix(const Tensor& weights, const FilterFormat& format, WeightMemory& memory) {
  return Packer(weights, format).pack_weights(memory);
}

std::optional<PackedFilter> pack_in_runs(const Tensor& weights, const FilterFormat& format,
                                         WeightMemory& memory) {
  return Packer(weights, format).pack_in_runs(memory);
}

PackedFilter pack_filter(const Graph& graph, const Node& node, const FilterFormat& format,
                         const kernels::OutputStage& stage, WeightMemory& memory) {
  FilterFormat chosen = format;
  const auto weights = narrow_if_exact(graph.tensor(node.inputs[1]).constant.load(), chosen);
  const Packer packer(*weights, chosen);
  PackedFilter packed = packer.pack_weights(memory);
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (is_bytes(input)) {
    const ChannelScales scales(graph, node);
    const int64_t origin = row_origin(format.method->row_format, input);
    packed.scaling = scales.scaling(stage.bytes, kernels::has_directed_rounding(format.isa));
    packer.for_each_header(packed, [&](std::byte* header, size_t lane, size_t channel) {
      const int64_t correction = origin == 0 ? 0 : -origin * packer.weight_sum(channel);
      scales.write({header, format.lanes}, lane, channel, packed.scaling, correction);
    });
  } else if (const Tensor* bias = bias_of(graph, node);
             bias != nullptr && is_float(graph.info(node.inputs[1]).dtype)) {
    const std::span<const float> biases = bias->values<float>();
    packer.for_each_header(packed, [&](std::byte* header, size_t lane, size_t channel) {
      reinterpret_cast<float*>(header)[lane] = biases[channel];
    });
  }
  return packed;
}

}  // namespace ferrule::cpu
