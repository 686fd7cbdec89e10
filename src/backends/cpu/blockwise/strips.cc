#include "backends/cpu/blockwise/strips.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/aligned_buffer.h"
#include "base/arithmetic.h"
#include "base/interrupt.h"
#include "graph/run_node.h"

namespace ferrule::cpu {
namespace {

using kernels::ScaleType;
using kernels::StripLayout;
using ops::BlockFormat;

constexpr size_t kWordBytes = sizeof(uint32_t);

constexpr size_t shift_in_word(size_t i, size_t bits) { return i % 4 * 8 + i / 4 * bits; }

/// From a word whose codes are in order.
template <size_t kBits>
uint32_t interleaved(uint32_t word) {
  uint32_t result = 0;
  for (size_t i = 0; i < 32 / kBits; ++i) {
    result |= (word >> (i * kBits) & ((1U << kBits) - 1)) << shift_in_word(i, kBits);
  }
  return result;
}

size_t scale_bytes(ScaleType type) { return type == ScaleType::float32 ? 4 : 2; }

class StripPacker {
 public:
  StripPacker(const BlockFormat& format, const ops::BlockMatrix& matrix, size_t lanes)
      : format_(format), matrix_(matrix), lanes_(lanes) {
    layout_.blocks = static_cast<size_t>(format.blocks());
    layout_.block = static_cast<size_t>(format.block);
    choose_codes();
    layout_.scale_type = choose_scale_type();
    layout_.zero_points_at = layout_.blocks * lanes * scale_bytes(layout_.scale_type);
    const size_t zero_bytes = layout_.has_zero_points ? layout_.blocks * lanes : 0;
    layout_.codes_at = round_up(layout_.zero_points_at + zero_bytes, lanes * kWordBytes);
    layout_.bytes = layout_.codes_at + layout_.depth() * layout_.bits / 8 * lanes;
  }

  Strips pack(WeightMemory& memory) const {
    Strips strips{layout_, lanes_, static_cast<size_t>(matrix_.rows())};
    strips.data =
        memory.allocate(round_up(strips.columns, strips.slice_columns()) / lanes_ * layout_.bytes);
    std::vector<uint32_t> words(layout_.depth() * layout_.bits / 32);
    for (size_t column = 0; column < strips.columns; ++column) {
      if (column % 1024 == 0) check_interrupt();
      std::byte* const strip = strips.data.data() + column / lanes_ * layout_.bytes;
      write_scales(static_cast<int64_t>(column), strip, column % lanes_);
      read_words(static_cast<int64_t>(column), words);
      auto* const to = reinterpret_cast<uint32_t*>(strip + layout_.codes_at) + column % lanes_;
      for (size_t i = 0; i < words.size(); ++i) to[i * lanes_] = words[i];
    }
    return strips;
  }

 private:
  template <typename Visit>
  void for_each_block(const Visit& visit) const {
    for (int64_t row = 0; row < matrix_.rows(); ++row) {
      for (int64_t block = 0; block < format_.blocks(); ++block) visit(row, block);
    }
  }

  std::span<const uint8_t> stored_bytes(int64_t row) const {
    return {matrix_.stored_row(row),
            static_cast<size_t>(divide_up(format_.depth * format_.bits, int64_t{8}))};
  }

  /// Importers give some narrow types a byte for each code.
  void choose_codes() {
    int32_t low = matrix_.zero_point(0, 0);
    int32_t high = low;
    const auto include = [&](int32_t code) {
      low = std::min(low, code);
      high = std::max(high, code);
    };
    for_each_block([&](int64_t row, int64_t block) { include(matrix_.zero_point(row, block)); });
    layout_.has_zero_points = low != high;
    layout_.bits = static_cast<size_t>(format_.bits);
    if (format_.bits == 8) {
      std::array<bool, 256> is_used{};
      for (int64_t row = 0; row < matrix_.rows(); ++row) {
        for (const uint8_t byte : stored_bytes(row)) is_used[byte] = true;
      }
      for (size_t byte = 0; byte < is_used.size(); ++byte) {
        if (is_used[byte]) include(matrix_.code_of_byte(static_cast<uint8_t>(byte)));
      }
      lowest_code_ = low;
      layout_.bits = high - low < 4 ? 2 : high - low < 16 ? 4 : 8;
    }
    layout_.zero_point = matrix_.zero_point(0, 0) - lowest_code_;
  }

  /// Scales that come from weights that were trained in bfloat16 often have no more bits.
  ScaleType choose_scale_type() const {
    bool fits_bfloat16 = true;
    for_each_block([&](int64_t row, int64_t block) {
      fits_bfloat16 &= (std::bit_cast<uint32_t>(matrix_.scale(row, block)) & 0xFFFFU) == 0;
    });
    if (fits_bfloat16) return ScaleType::bfloat16;
    bool fits_float16 = true;
    for_each_block([&](int64_t row, int64_t block) {
      const float scale = matrix_.scale(row, block);
      fits_float16 =
          fits_float16 && std::isfinite(scale) && static_cast<float>(Float16(scale)) == scale;
    });
    return fits_float16 ? ScaleType::float16 : ScaleType::float32;
  }

  void write_scales(int64_t row, std::byte* strip, size_t lane) const {
    for (int64_t block = 0; block < format_.blocks(); ++block) {
      const size_t at = static_cast<size_t>(block) * lanes_ + lane;
      const float scale = matrix_.scale(row, block);
      if (layout_.scale_type == ScaleType::float32) {
        reinterpret_cast<float*>(strip)[at] = scale;
      } else if (layout_.scale_type == ScaleType::float16) {
        reinterpret_cast<Float16*>(strip)[at] = Float16(scale);
      } else {
        reinterpret_cast<uint16_t*>(strip)[at] =
            static_cast<uint16_t>(std::bit_cast<uint32_t>(scale) >> 16);
      }
      if (layout_.has_zero_points) {
        strip[layout_.zero_points_at + at] =
            static_cast<std::byte>(matrix_.zero_point(row, block) - lowest_code_);
      }
    }
  }

  /// The codes beyond the depth meet only zeros, so they may have any value.
  void read_words(int64_t row, std::vector<uint32_t>& words) const {
    const std::span<const uint8_t> bytes = stored_bytes(row);
    if (format_.bits < 8) {
      std::memcpy(words.data(), bytes.data(), bytes.size());
      for (uint32_t& word : words)
        word = layout_.bits == 2 ? interleaved<2>(word) : interleaved<4>(word);
      return;
    }
    std::ranges::fill(words, 0);
    for (size_t k = 0, bit = 0; k < bytes.size(); k += 4, bit += 4 * layout_.bits) {
      uint32_t four = 0;
      for (size_t i = 0; i < std::min<size_t>(4, bytes.size() - k); ++i) {
        four |= static_cast<uint32_t>((bytes[k + i] - lowest_code_) & 0xFF) << 8 * i;
      }
      words[bit / 32] |= four << bit % 32 / 4;
    }
  }

  const BlockFormat& format_;
  const ops::BlockMatrix& matrix_;
  size_t lanes_;
  StripLayout layout_;
  /// What is taken off the stored codes and zero points.
  int32_t lowest_code_ = 0;
};

float scale_in_strip(ScaleType type, const std::byte* strip, size_t at) {
  if (type == ScaleType::float32) return reinterpret_cast<const float*>(strip)[at];
  if (type == ScaleType::float16)
    return static_cast<float>(reinterpret_cast<const Float16*>(strip)[at]);
  return std::bit_cast<float>(uint32_t{reinterpret_cast<const uint16_t*>(strip)[at]} << 16);
}

/// A node that has nothing but the matrix, and so the same key in the cache for all its readers.
Node matrix_node(const Node& node, const BlockFormat& format) {
  Node matrix{ops::BlockwiseEmbedding{format}, node.inputs, {TensorId::none}};
  matrix.inputs.resize(BlockFormat::kZeroPoints + 1, TensorId::none);
  matrix.inputs[0] = TensorId::none;
  return matrix;
}

}  // namespace

void Strips::dequantize(size_t column, size_t count, float* weights) const noexcept {
  const std::byte* const strip = data.data() + column / lanes * layout.bytes;
  const auto* const words =
      reinterpret_cast<const uint32_t*>(strip + layout.codes_at) + column % lanes;
  const size_t word_codes = 32 / layout.bits;
  for (size_t block = 0, k = 0, word = 0; k < count; ++block) {
    const size_t at = block * lanes + column % lanes;
    const float scale = scale_in_strip(layout.scale_type, strip, at);
    const int32_t zero_point = layout.has_zero_points
                                   ? std::to_integer<int32_t>(strip[layout.zero_points_at + at])
                                   : layout.zero_point;
    for (const size_t end = std::min(count, k + layout.block); k < end; ++word) {
      for (size_t i = 0; i < word_codes && k < end; ++i, ++k) {
        const uint32_t code =
            words[word * lanes] >> shift_in_word(i, layout.bits) & ((1U << layout.bits) - 1);
        weights[k] = static_cast<float>(static_cast<int32_t>(code) - zero_point) * scale;
      }
    }
  }
}

Refusal refuse_strips(const Graph& graph, const Node& node, const BlockFormat& format) {
  if (std::ranges::any_of(matrix_node(node, format).inputs,
                          [&](TensorId id) { return is_computed(graph, id); })) {
    return "its weights are computed";
  }
  if (format.block % 16 != 0) return "its blocks are no multiple of 16";
  if (format.block > 2 * std::max<int64_t>(format.depth, 128))
    return "its blocks are far longer than its rows";
  return std::nullopt;
}

std::shared_ptr<const Strips> strips_of(const StepBuilder& builder, const Node& node,
                                        const BlockFormat& format) {
  const Graph& graph = builder.graph();
  const Node matrix = matrix_node(node, format);
  return builder.weights().get<Strips>(graph, matrix, "strips", [&](WeightMemory& memory) {
    std::vector<std::shared_ptr<const Tensor>> loaded;
    std::array<const TensorInfo*, BlockFormat::kZeroPoints + 1> infos{};
    std::array<const std::byte*, infos.size()> data{};
    for (size_t i = 0; i < infos.size(); ++i) {
      if (matrix.inputs[i] == TensorId::none) continue;
      infos[i] = &graph.info(matrix.inputs[i]);
      data[i] = loaded.emplace_back(graph.tensor(matrix.inputs[i]).constant.load())->bytes().data();
    }
    const ops::BlockMatrix stored(format, {{infos, {}}, data, {}});
    return StripPacker(format, stored, builder.lanes()).pack(memory);
  });
}

}  // namespace ferrule::cpu
