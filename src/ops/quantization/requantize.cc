#include "ops/quantization/requantize.h"

#include <type_traits>

namespace ferrule::ops {
namespace {

Range<int32_t> stored_range(DType dtype) {
  return visit_dtype(dtype, []<typename T>(T) {
    using Limits =
        std::numeric_limits<std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, T, int32_t>>;
    return Range<int32_t>{Limits::min(), Limits::max()};
  });
}

}  // namespace

FixedMultiplier FixedMultiplier::from(double scale) noexcept {
  constexpr int32_t kLargest = std::numeric_limits<int32_t>::max();
  // Written so that it also takes the infinity or NaN that extreme float32 scales can give.
  if (!(scale < kLargest)) return {kLargest, 31};
  int shift = 0;
  double mantissa = std::round(std::frexp(scale, &shift) * 0x1p31);
  if (mantissa == 0x1p31) {
    mantissa /= 2;
    ++shift;
  }
  if (shift < -31) return {};
  return {static_cast<int32_t>(mantissa), shift};
}

Range<float> activation_range(Activation activation) noexcept {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  switch (activation) {
    case Activation::relu:
      return {0, kInfinity};
    case Activation::relu6:
      return {0, 6};
    case Activation::relu_n1_to_1:
      return {-1, 1};
    case Activation::none:
      break;
  }
  return {-kInfinity, kInfinity};
}

Range<int32_t> activation_range(Activation activation, const TensorInfo& output) noexcept {
  const Range<int32_t> stored = stored_range(output.dtype);
  const auto quantize = [&](float limit) {
    const double steps = std::round(limit / output.quantization.scale());
    return stored.clamp(saturate<int32_t>(steps + output.quantization.zero_point()));
  };
  const Range<float> real = activation_range(activation);
  return {quantize(real.min), quantize(real.max)};
}

FixedMultiplier float32_ratio(const TensorInfo& input, const TensorInfo& output) noexcept {
  return FixedMultiplier::from(input.quantization.scale() / output.quantization.scale());
}

FixedMultiplier float64_ratio(const TensorInfo& input, const TensorInfo& output) noexcept {
  return FixedMultiplier::from(double{input.quantization.scale()} / output.quantization.scale());
}

std::string_view enumerator_name(Rounding value) noexcept {
  // clang-format off
  switch (value) {
    case Rounding::twice:   return "twice";
    case Rounding::float64: return "float64";
    case Rounding::float32: return "float32";
  }
  // clang-format on
  return {};
}

}  // namespace ferrule::ops
