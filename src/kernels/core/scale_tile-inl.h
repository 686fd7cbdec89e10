// Takes a tile of int32 sums, which hold their biases, to output steps under any Scaling.
#pragma once

#include "kernels/core/quantized-inl.h"

FERRULE_BEGIN_KERNELS

/// Adding this and truncating rounds ties away from zero. Adding 0.5 would also round up the double
/// just below a half.
inline constexpr double kAlmostHalf = 0x1.fffffffffffffp-2;

#if HWY_TARGET != HWY_SCALAR && HWY_HAVE_FLOAT64
/// Multiplies as many sums as a vector holds doubles.
template <typename HalfInts>
HWY_INLINE HalfInts times_doubles(HalfInts sums, const std::byte* multipliers) {
  const hn::ScalableTag<double> doubles;
  const auto steps = hn::Mul(hn::PromoteTo(doubles, sums),
                             hn::LoadU(doubles, reinterpret_cast<const double*>(multipliers)));
  const auto almost_half = hn::CopySignToAbs(hn::Set(doubles, kAlmostHalf), steps);
  return hn::DemoteTo(hn::DFromV<HalfInts>(), hn::Add(steps, almost_half));
}

HWY_INLINE Ints scale_in_float64(Ints sums, const std::byte* block) {
  const std::byte* multipliers = block + scale_field_offset(ScaleField::wide, kLanes);
  const hn::Half<hn::ScalableTag<int32_t> > half;
  return hn::Combine(kI32, times_doubles(hn::UpperHalf(half, sums), multipliers + kVectorBytes),
                     times_doubles(hn::LowerHalf(half, sums), multipliers));
}
#else
/// Rounds ties away from zero. Beyond 512 steps every byte saturates.
HWY_INLINE Ints scale_in_float64(Ints sums, const std::byte* block) {
  double multipliers[kLanes];
  std::memcpy(multipliers, block + scale_field_offset(ScaleField::wide, kLanes),
              sizeof(multipliers));
  int32_t lanes[kLanes];
  store_ints(sums, lanes);
  for (size_t i = 0; i < kLanes; ++i) {
    const double steps = std::clamp(lanes[i] * multipliers[i], -512.0, 512.0);
    lanes[i] = static_cast<int32_t>(steps + __builtin_copysign(kAlmostHalf, steps));
  }
  return load_ints(lanes);
}
#endif

#if FERRULE_X86_BITS == 512
/// kernels/core/bytes.h explains Scaling::split_float.
template <bool kRectified>
HWY_INLINE Ints scale_split_float(Ints sums, const std::byte* block) {
  constexpr int kDown = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
  const auto field = [block](ScaleField name) {
    return hn::BitCast(kF32, scale_field(block, name));
  };
  const Floats x = hn::ConvertTo(kF32, sums);
  Floats offset = field(ScaleField::left_shift);
  if constexpr (!kRectified) offset = hn::Xor(offset, hn::And(x, field(ScaleField::sign_mask)));
  const __m512 low =
      _mm512_fmadd_round_ps(x.raw, field(ScaleField::right_shift).raw, offset.raw, kDown);
  const __m512 steps = _mm512_fmadd_round_ps(x.raw, field(ScaleField::mantissa).raw, low, kDown);
  return {_mm512_cvt_roundps_epi32(_mm512_add_round_ps(steps, _mm512_set1_ps(0.5F), kDown), kDown)};
}
#endif

/// A column at a time, so that its multipliers can stay in registers.
template <auto kScale, size_t kVectors, size_t kCount>
HWY_INLINE void scale_columns(const std::byte* blocks, size_t block_stride, Ints (&sums)[kCount]) {
  FERRULE_UNROLL
  for (size_t v = 0; v < kVectors; ++v) {
    FERRULE_UNROLL
    for (size_t i = v; i < kCount; i += kVectors)
      sums[i] = kScale(sums[i], blocks + v * block_stride);
  }
}

/// Sum i has the scale block number i % kVectors.
template <size_t kVectors, size_t kCount>
HWY_INLINE void scale_tile(Scaling scaling, const std::byte* blocks, size_t block_stride,
                           Ints (&sums)[kCount]) {
#if FERRULE_X86_BITS == 512
  if (scaling == Scaling::split_float_rectified)
    return scale_columns<scale_split_float<true>, kVectors>(blocks, block_stride, sums);
  if (scaling == Scaling::split_float)
    return scale_columns<scale_split_float<false>, kVectors>(blocks, block_stride, sums);
#else
  if (scaling == Scaling::fixed_point_rectified)
    return scale_columns<scale_fixed_point<true>, kVectors>(blocks, block_stride, sums);
#endif
  if (scaling == Scaling::float32)
    return scale_columns<scale_in_float32, kVectors>(blocks, block_stride, sums);
  if (scaling == Scaling::float64)
    return scale_columns<scale_in_float64, kVectors>(blocks, block_stride, sums);
  scale_columns<scale_fixed_point<false>, kVectors>(blocks, block_stride, sums);
}

FERRULE_END_KERNELS
