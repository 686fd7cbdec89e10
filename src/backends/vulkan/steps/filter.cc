#include "backends/vulkan/steps/filter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "base/fail.h"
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

/// The key for ConstantStore: everything that the packed bytes depend on, apart from the tensors.
std::string describe_layout(const FilterView& view, const Weights& weights,
                            const Epilogue& epilogue, const Scaling& scaling) {
  std::string text = fmt::format("{} {} {} {} {} {}", weights.operand.format, weights.zero,
                                 view.pads_depth, view.groups(), static_cast<int>(scaling.rounding),
                                 epilogue.limits.lowest - epilogue.limits.zero);
  for (const auto& [count, stride] : {view.batches, view.taps, view.depth, view.columns}) {
    text += fmt::format(" {}:{}", count, stride);
  }
  text.append(reinterpret_cast<const char*>(scaling.scales.data()),
              std::span(scaling.scales).size_bytes());
  return text;
}

std::vector<std::byte> pack(const Tensor& source, const FilterView& view, const Weights& weights,
                            const Epilogue& epilogue, const Scaling& scaling) {
  std::vector<std::byte> bytes;
  if (weights.operand.format == kWord) {
    bytes = rearrange<float, float>(source, view, 0);
  } else if (weights.operand.format == kHalf) {
    bytes = rearrange<Float16, float>(source, view, {});
  } else {
    bytes = rearrange<uint8_t, uint8_t>(source, view, static_cast<uint8_t>(weights.zero));
  }
  Table table(view, int64_t{4} * weights.table);
  table.copy_plane(0, epilogue.bias.get());
  table.copy_plane(1, epilogue.slopes.get());
  if (weights.table_kind == kMultiplierTable) table.add_multipliers(scaling.scales);
  if (weights.table_kind == kThresholdTable) table.add_thresholds(scaling, epilogue.limits);
  const std::span<const std::byte> words = std::as_bytes(std::span(table.words()));
  bytes.insert(bytes.end(), words.begin(), words.end());
  return bytes;
}

}  // namespace

int64_t FilterView::packed_depth() const noexcept {
  return pads_depth ? round_up(depth.count, 4) : depth.count;
}

int64_t FilterView::packed_columns() const noexcept { return round_up(columns.count, 4); }

Refusal refuse_filter(const Candidate& layer, const FilterView& view, const Scaling& scaling) {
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
  constexpr float kLargestHalf = 65504;
  const ConstantValue source = constant_input(builder.graph(), layer, 1);
  Weights weights{.operand = {.format = host_format(source.info().dtype).value_or(kWord)},
                  .zero = source.info().quantization.zero_point(),
                  .table_kind = kFloatTable};
  if (source.info().dtype != DType::float32) {
    weights.table_kind =
        scaling.rounding == ops::Rounding::twice ? kMultiplierTable : kThresholdTable;
  } else if (builder.halves() && all_within(*source.load(), kLargestHalf)) {
    weights.operand.format = kHalf;
  }
  weights.table =
      static_cast<int>(weight_bytes(view, element_size(weights.operand.format)) / kQuadBytes);
  weights.plane = narrow(plane_words(view) / 4);
  weights.operand.constant = builder.constants().get(
      {source, epilogue.bias, epilogue.slopes}, describe_layout(view, weights, epilogue, scaling),
      [&] { return pack(*source.load(), view, weights, epilogue, scaling); });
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
