#include "backends/vulkan/steps/filter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/numeric_types.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::vulkan {
namespace {

using Sums = std::numeric_limits<int32_t>;

constexpr int64_t kPlanes = 3;
constexpr int64_t kThresholds = 256;
constexpr size_t kQuadBytes = 16;

int64_t plane_words(const FilterView& view) { return view.groups() * view.packed_columns(); }

size_t weight_bytes(const FilterView& view, size_t element) {
  return round_up(static_cast<size_t>(view.batches.count * view.packed_batch()) * element,
                  kQuadBytes);
}

/// False if a weight is NaN.
bool all_within(const Tensor& weights, float largest) {
  return std::ranges::all_of(weights.values<float>(),
                             [=](float weight) { return std::abs(weight) <= largest; });
}

template <typename To, typename From>
std::vector<std::byte> rearrange(const Tensor& weights, const FilterView& view, To padding) {
  std::vector<std::byte> bytes(weight_bytes(view, sizeof(To)));
  auto* packed = reinterpret_cast<To*>(bytes.data());
  std::fill_n(packed, bytes.size() / sizeof(To), padding);
  const auto* source = reinterpret_cast<const From*>(weights.bytes().data());
  const int64_t pitch = view.packed_columns();
  // This is a transposition, so a few columns at a time keep both sides in the cache.
  constexpr int64_t kBand = 16;
  for (int64_t block = 0; block < view.batches.count * view.taps.count; ++block) {
    const From* from = source + block / view.taps.count * view.batches.stride +
                       block % view.taps.count * view.taps.stride;
    To* to = packed + block * view.packed_depth() * pitch;
    for (int64_t first = 0; first < view.columns.count; first += kBand) {
      const int64_t last = std::min(first + kBand, view.columns.count);
      for (int64_t row = 0; row < view.depth.count; ++row) {
        for (int64_t column = first; column < last; ++column) {
          to[row * pitch + column] =
              static_cast<To>(from[row * view.depth.stride + column * view.columns.stride]);
        }
      }
    }
  }
  return bytes;
}

/// The least sum that `rescaler` maps to `steps` or more; the largest int32 when there is none.
int32_t least_sum_for(const ops::Rescaler& rescaler, double scale, int32_t steps) {
  // The search starts close to the exact crossing, unless that proves wrong.
  const double crossing = (steps - 0.5) / scale;
  const double margin = 2 + 1e-6 * std::abs(crossing);
  const auto below = ops::saturate<int32_t>(crossing - margin);
  const auto above = ops::saturate<int32_t>(crossing + margin);
  int64_t low = rescaler.apply(below) < steps ? below : Sums::min();
  int64_t high = rescaler.apply(above) >= steps ? above : Sums::max();
  while (low < high) {
    const int64_t middle = (low + high) >> 1;
    if (rescaler.apply(static_cast<int32_t>(middle)) >= steps) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return static_cast<int32_t>(low);
}

/// The table that follows a layer's packed weights. shaders/parameters.h describes its kinds.
class Table {
 public:
  /// `start` is the table's offset from the start of the weights, in 32-bit words.
  Table(const FilterView& view, int64_t start)
      : view_(view), start_(start), words_(static_cast<size_t>(kPlanes * plane_words(view))) {}

  const std::vector<int32_t>& words() const { return words_; }

  /// `values` has 32-bit elements: one, or one for each channel.
  void copy_plane(int64_t plane, const Tensor* values) {
    if (values == nullptr) return;
    const auto* source = reinterpret_cast<const int32_t*>(values->bytes().data());
    for (int64_t channel = 0; channel < view_.groups() * view_.columns.count; ++channel) {
      at(plane, channel) = source[values->element_count() == 1 ? 0 : channel];
    }
  }

  /// For a dynamic-range layer.
  void add_scales(const Quantization& weights) {
    for (int64_t channel = 0; channel < view_.groups() * view_.columns.count; ++channel) {
      at(1, channel) = std::bit_cast<int32_t>(weights.scale(channel));
    }
  }

  /// Adds to the bias what the sums lack when the input keeps its `zero` point. `bytes` are the
  /// packed weights, which have the zero point `weight_zero`.
  void offset_biases(std::span<const std::byte> bytes, int zero, int weight_zero) {
    const int64_t columns = view_.packed_columns();
    for (int64_t i = 0; i < view_.batches.count * view_.packed_batch(); ++i) {
      int32_t& bias = words_[i / view_.packed_batch() * columns + i / 4 % columns];
      const int32_t excess = zero * (static_cast<int8_t>(bytes[i]) - weight_zero);
      bias = static_cast<int32_t>(int64_t{bias} - excess);
    }
  }

  void add_multipliers(const std::vector<double>& scales) {
    for (int64_t channel = 0; channel < std::ssize(scales); ++channel) {
      const auto multiplier = ops::FixedMultiplier::from(scales[channel]);
      at(1, channel) = multiplier.mantissa;
      at(2, channel) = multiplier.shift;
    }
  }

  void add_thresholds(const Scaling& scaling, const Limits& limits) {
    // Padding channels are searched too, so they point to the first list of thresholds.
    std::fill_n(&at(1, 0), plane_words(view_), narrow(start_ + std::ssize(words_)));
    std::map<double, int32_t> lists;
    for (int64_t channel = 0; channel < std::ssize(scaling.scales); ++channel) {
      const auto [list, is_new] =
          lists.try_emplace(scaling.scales[channel], narrow(start_ + std::ssize(words_)));
      at(1, channel) = list->second;
      if (!is_new) continue;
      const ops::Rescaler rescaler(list->first, scaling.rounding);
      words_.push_back(rescaler.apply(Sums::max()));
      for (int32_t step = 1; step < kThresholds; ++step) {
        words_.push_back(least_sum_for(rescaler, list->first, limits.lowest - limits.zero + step));
      }
    }
  }

 private:
  int32_t& at(int64_t plane, int64_t channel) {
    const int64_t columns = view_.columns.count;
    return words_[plane * plane_words(view_) + channel / columns * view_.packed_columns() +
                  channel % columns];
  }

  const FilterView& view_;
  int64_t start_;
  std::vector<int32_t> words_;
};

/// From rows of bytes to rows of words, each with a column's bytes from four rows, made signed.
std::vector<std::byte> pack_quads(const std::vector<std::byte>& bytes, const FilterView& view,
                                  bool is_unsigned) {
  std::vector<std::byte> packed(bytes.size());
  const int64_t columns = view.packed_columns();
  for (int64_t row = 0; row < view.batches.count * view.packed_batch() / columns; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      packed[(row / 4 * columns + column) * 4 + row % 4] =
          bytes[row * columns + column] ^ std::byte{is_unsigned ? uint8_t{0x80} : uint8_t{0}};
    }
  }
  return packed;
}

/// Everything that a layer's packed bytes depend on.
struct Packing {
  const FilterView& view;
  const Epilogue& epilogue;
  const Scaling& scaling;
  /// Its format is kHalf if halves are wanted, and its zero point is that of the stored bytes.
  Weights weights;
  /// For packed quads, the zero point of the input once that is signed.
  int input_zero = 0;

  bool is_unsigned() const { return weights.operand.format == kUnsignedByte; }
  int packed_zero() const {
    return weights.zero - (weights.has_packed_quads && is_unsigned() ? 128 : 0);
  }

  /// For ConstantStore, which adds the tensors.
  std::string key() const {
    std::string text = fmt::format(
        "{} {} {} {} {} {} {} {} {}", weights.operand.format, weights.zero, weights.table_kind,
        weights.has_packed_quads, input_zero, view.pads_depth, view.groups(),
        static_cast<int>(scaling.rounding), epilogue.limits.lowest - epilogue.limits.zero);
    for (const auto& [count, stride] : {view.batches, view.taps, view.depth, view.columns}) {
      text += fmt::format(" {}:{}", count, stride);
    }
    append_key(text, std::span(scaling.scales));
    return text;
  }

  Packed pack_weights(const Tensor& source) const {
    constexpr float kLargestHalf = 65504;
    if (source.dtype() != DType::float32) {
      const auto bytes =
          rearrange<uint8_t, uint8_t>(source, view, static_cast<uint8_t>(weights.zero));
      return {weights.has_packed_quads ? pack_quads(bytes, view, is_unsigned()) : bytes};
    }
    if (weights.operand.format == kHalf && all_within(source, kLargestHalf)) {
      return {rearrange<Float16, float>(source, view, {}), /*has_halves=*/true};
    }
    return {rearrange<float, float>(source, view, 0)};
  }

  Packed pack(const Tensor& source, const Quantization& quantization) const {
    Packed packed = pack_weights(source);
    Table table(view, std::ssize(packed.bytes) / 4);
    table.copy_plane(0, epilogue.bias.get());
    table.copy_plane(1, epilogue.slopes.get());
    if (input_zero != 0) table.offset_biases(packed.bytes, input_zero, packed_zero());
    if (weights.table_kind == kScaleTable) table.add_scales(quantization);
    if (weights.table_kind == kMultiplierTable) table.add_multipliers(scaling.scales);
    if (weights.table_kind == kThresholdTable) table.add_thresholds(scaling, epilogue.limits);
    const std::span<const std::byte> words = std::as_bytes(std::span(table.words()));
    packed.bytes.insert(packed.bytes.end(), words.begin(), words.end());
    return packed;
  }
};

/// The dot product's offset is a part of the bias. So all of a channel's sums must meet the same
/// weights, which is not so in a transposed convolution or with a batch of matrices.
bool suits_dot_products(const Node& layer, const FilterView& view) {
  return view.pads_depth && !layer.op.is<ops::TransposeConv>() &&
         view.batches.count == view.groups();
}

}  // namespace

int64_t FilterView::packed_depth() const noexcept {
  return pads_depth ? round_up(depth.count, 4) : depth.count;
}

int64_t FilterView::packed_columns() const noexcept { return round_up(columns.count, 4); }

Refusal refuse_layer_types(const Candidate& layer) {
  const bool has_weights =
      layer.input(1).dtype == DType::float32 || ops::is_8_bit(layer.input(1).dtype);
  return layer.is_float_or_8_bit(1) && has_weights ? std::nullopt : layer.refuse_types();
}

Refusal refuse_filter(const Candidate& layer, const FilterView& view, const Scaling& scaling) {
  if (!scaling.is_symmetric) return "no shader quantizes a float input with a zero point";
  const ConstantValue& weights = layer.graph.tensor(layer.node.inputs[1]).constant;
  const std::vector<int32_t>& zeros = weights.info().quantization.zero_points;
  if (std::ranges::adjacent_find(zeros, std::not_equal_to()) != zeros.end()) {
    return "its weights have a zero point for each channel";
  }
  int64_t words = kPlanes * plane_words(view);
  if (scaling.rounding != ops::Rounding::twice) {
    words += kThresholds * std::ssize(std::set(scaling.scales.begin(), scaling.scales.end()));
  }
  const size_t bytes =
      weight_bytes(view, dtype_size(weights.info().dtype)) + static_cast<size_t>(words) * 4;
  if (bytes > layer.largest_binding) {
    return fmt::format("its packed weights take {} bytes, and the GPU binds at most {}", bytes,
                       layer.largest_binding);
  }
  // The shaders multiply the image's zero padding by the weights, where the reference skips it. A
  // weight that is not finite would turn that product into NaN.
  if (layer.node.op.is<ops::Conv, ops::DepthwiseConv, ops::TransposeConv>() &&
      weights.info().dtype == DType::float32 &&
      !all_within(*weights.load(), std::numeric_limits<float>::max())) {
    return "its filter holds NaN or infinity";
  }
  return std::nullopt;
}

Weights pack_filter(StepBuilder& builder, const Node& layer, const FilterView& view,
                    const Epilogue& epilogue, const Scaling& scaling) {
  const ConstantValue source = constant_input(builder.graph(), layer, 1);
  const TensorInfo& input = builder.info(layer.inputs[0]);
  const TensorInfo& info = builder.info(layer.inputs[1]);
  Packing packing{
      view,
      epilogue,
      scaling,
      {.operand = {.format = builder.halves() ? kHalf : kWord}, .table_kind = kFloatTable}};
  Weights& weights = packing.weights;
  if (info.dtype != DType::float32) {
    const bool is_dynamic = input.dtype == DType::float32;
    // Old files call the signed weights of a dynamic-range layer uint8.
    weights.operand.format = info.dtype == DType::int8 || is_dynamic ? kSignedByte : kUnsignedByte;
    weights.zero = info.quantization.zero_point();
    weights.table_kind =
        scaling.rounding == ops::Rounding::twice ? kMultiplierTable : kThresholdTable;
    if (is_dynamic) weights.table_kind = kScaleTable;
    weights.has_packed_quads = builder.features().dot_products && suits_dot_products(layer, view);
  }
  if (weights.has_packed_quads) {
    packing.input_zero = input.quantization.zero_point() - (input.dtype == DType::uint8 ? 128 : 0);
  }
  std::string key = packing.key();
  append_key(key, info);
  weights.operand.constant =
      builder.constants().get({source, epilogue.bias, epilogue.slopes}, std::move(key),
                              [&] { return packing.pack(*source.load(), info.quantization); });
  if (weights.operand.format == kHalf && !weights.operand.constant->has_halves) {
    weights.operand.format = kWord;
  }
  weights.zero = packing.packed_zero();
  weights.table =
      static_cast<int>(weight_bytes(view, element_size(weights.operand.format)) / kQuadBytes);
  weights.plane = narrow(plane_words(view) / 4);
  return weights;
}

EpilogueArguments::EpilogueArguments(StepBuilder& builder, const Weights& weights,
                                     const Epilogue& epilogue, bool aligned)
    : parameters{epilogue.limits, epilogue.residual_limits, epilogue.alpha, weights.table,
                 weights.plane},
      options{flag(aligned), weights.table_kind, flag(epilogue.residual != TensorId::none),
              epilogue.function},
      result(builder.output(epilogue.result)),
      residual(epilogue.residual == TensorId::none ? Operand{} : builder.input(epilogue.residual)) {
}

}  // namespace ferrule::vulkan
