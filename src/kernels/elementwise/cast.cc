// The compiler vectorizes these loops, so no function of one element may branch.
#include "kernels/elementwise/cast.h"

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

using enum Element;

/// From a half's exponent to a float's, which has another bias.
constexpr int32_t kRebias = (127 - 15) << 23;
constexpr int32_t kFloatInfinity = 0x7F800000;
constexpr int32_t kHalfInfinity = 0x7C00;

HWY_INLINE float from_half(int32_t half) {
  const int32_t size = half & 0x7FFF;
  const auto subnormal = std::bit_cast<int32_t>(static_cast<float>(size) * 0x1p-24F);
  const int32_t finite = size < 0x400 ? subnormal : (size << 13) + kRebias;
  const int32_t bits = size < kHalfInfinity ? finite : size << 13 | kFloatInfinity;
  return std::bit_cast<float>(bits | (half & 0x8000) << 16);
}

HWY_INLINE uint16_t to_half(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t size = bits & INT32_MAX;
  // Floats just above 0.5 lie as far apart as subnormal halves, so this sum rounds to one.
  const int32_t subnormal =
      std::bit_cast<int32_t>(__builtin_fabsf(value) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  const int32_t rounded = (size - kRebias + 0xFFF + (size >> 13 & 1)) >> 13;
  const int32_t normal = rounded < kHalfInfinity ? rounded : kHalfInfinity;
  const int32_t number = size < kRebias + (1 << 23) ? subnormal : normal;
  return static_cast<uint16_t>((size > kFloatInfinity ? 0x7E00 : number) | (bits >> 16 & 0x8000));
}

template <typename Integer, typename Real>
HWY_INLINE Integer to_integer(Real value) {
  using Limits = std::numeric_limits<Integer>;
  constexpr auto kLowest = static_cast<Real>(Limits::min());
  constexpr auto kBeyond = static_cast<Real>(uint64_t{1} << Limits::digits);
  const bool fits = value < kBeyond;
  const Real bounded = fits && value > kLowest ? value : kLowest;
  return fits ? static_cast<Integer>(bounded) : Limits::max();
}

template <Element kFrom, Element kTo>
HWY_INLINE Stored<kTo> cast_one(Stored<kFrom> value) {
  using To = Stored<kTo>;
  if constexpr (kFrom == f16) {
    return from_half(value);
  } else if constexpr (kTo == f16) {
    return to_half(value);
  } else if constexpr (kFrom == boolean || kTo == boolean) {
    return static_cast<To>(static_cast<int32_t>(value != 0));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Stored<kFrom>>) {
    return to_integer<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <Element kTo>
struct CastTo {
  template <Element kFrom>
  static void run(const std::byte* input, std::byte* output, size_t count,
                  const UnaryParams& /*params*/) noexcept {
    const auto* from = reinterpret_cast<const Stored<kFrom>*>(input);
    auto* to = reinterpret_cast<Stored<kTo>*>(output);
#pragma omp simd
    for (size_t i = 0; i < count; ++i) to[i] = cast_one<kFrom, kTo>(from[i]);
  }
};

template <Element kTo, Element... kMore>
constexpr ByElement<UnaryFunction> casts_to() {
  return ByElement<UnaryFunction>::of<CastTo<kTo>, boolean, i8, u8, i16, i32, i64, f32, f64,
                                      kMore...>();
}

/// NaN becomes 0.
template <bool kToEven>
void quantize_i16(const std::byte* input, std::byte* output, size_t count,
                  const UnaryParams& params) noexcept {
  const auto* from = reinterpret_cast<const float*>(input);
  auto* to = reinterpret_cast<int16_t*>(output);
  const float scale = params.scale;
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    float steps = from[i] / scale;
    steps = __builtin_isnan(steps) ? 0 : steps;
    steps = steps > INT16_MIN ? steps : INT16_MIN;
    steps = steps < INT16_MAX ? steps : INT16_MAX;
    // Adding 1.5 * 2^23 rounds to even. Adding 0.5 would also round up the float just below a half.
    steps = kToEven ? steps + 0x1.8p23F - 0x1.8p23F
                    : steps + __builtin_copysignf(0x1.fffffep-2F, steps);
    to[i] = static_cast<int16_t>(steps);
  }
}

void dequantize_i16(const std::byte* input, std::byte* output, size_t count,
                    const UnaryParams& params) noexcept {
  const auto* from = reinterpret_cast<const int16_t*>(input);
  auto* to = reinterpret_cast<float*>(output);
  const float scale = params.scale;
#pragma omp simd
  for (size_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i]) * scale;
}

}  // namespace

template <>
CastKernels exported() {
  return {.to = {casts_to<boolean>(), casts_to<i8>(), casts_to<u8>(), casts_to<i16>(),
                 casts_to<i32>(), casts_to<i64>(), ByElement<UnaryFunction>::of<CastTo<f16>, f32>(),
                 casts_to<f32, f16>(), casts_to<f64>()},
          .quantize_i16 = quantize_i16<false>,
          .quantize_i16_to_even = quantize_i16<true>,
          .dequantize_i16 = dequantize_i16};
}

FERRULE_END_KERNELS
