#include "kernels/gemm/dynamic_range.h"
#include "kernels/core/quantized-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

FloatRange find_range(const float* values, size_t count) noexcept {
  constexpr size_t kChains = 4;
  Floats lows[kChains];
  Floats highs[kChains];
  FERRULE_UNROLL
  for (size_t v = 0; v < kChains; ++v) lows[v] = highs[v] = hn::Zero(kF32);
  // x - x is 0 for a finite x, and otherwise NaN.
  Floats faults = hn::Zero(kF32);
  const auto take = [&](size_t v, Floats x) {
    lows[v] = hn::Min(lows[v], x);
    highs[v] = hn::Max(highs[v], x);
    faults = hn::Or(faults, hn::Sub(x, x));
  };
  size_t i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    FERRULE_UNROLL
    for (size_t v = 0; v < kChains; ++v) take(v, load_floats(values + i + v * kLanes));
  }
  for (; i < count; i += kLanes) {
    take(0, hn::IfThenElseZero(hn::FirstN(kF32, count - i), load_floats(values + i)));
  }
  if (!hn::AllFalse(kF32, hn::IsNaN(faults))) {
    return {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::quiet_NaN()};
  }
  const Floats low = hn::Min(hn::Min(lows[0], lows[1]), hn::Min(lows[2], lows[3]));
  const Floats high = hn::Max(hn::Max(highs[0], highs[1]), hn::Max(highs[2], highs[3]));
  return {hn::GetLane(hn::MinOfLanes(kF32, low)), hn::GetLane(hn::MaxOfLanes(kF32, high))};
}

void quantize(const float* values, size_t count, float factor, ByteOutput byte_format,
              std::byte* output) noexcept {
  const ByteWriter writer(byte_format);
  const Floats factors = hn::Set(kF32, factor);
  const Floats half = hn::Set(kF32, 0.5F);
  for (size_t i = 0; i < count; i += 4 * kLanes) {
    Ints steps[4];
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) {
      const size_t at = std::min(i + v * kLanes, count - 1);
      const Floats exact = hn::Mul(load_floats(values + at), factors);
      steps[v] = hn::ConvertTo(kI32, hn::Add(exact, hn::CopySignToAbs(half, exact)));
    }
    store_bytes(steps, writer, output + i, count - i);
  }
}

void scale_sums(const ScaleSumsArgs& shared_args) noexcept {
  const ScaleSumsArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  const hn::ScalableTag<uint32_t> wrapping;
  const Floats outer = hn::Set(kF32, args.outer_scale);
  for (size_t column = 0; column < args.columns; column += kLanes) {
    const Ints offset =
        hn::BitCast(kI32, hn::Mul(hn::BitCast(wrapping, load_ints(args.weight_sums + column)),
                                  hn::Set(wrapping, static_cast<uint32_t>(-args.origin))));
    const Floats inner =
        hn::Mul(load_floats(args.weight_scales + column), hn::Set(kF32, args.inner_scale));
    const Floats bias = load_floats(args.biases + column);
    const std::byte* from = args.sums + column * sizeof(int32_t);
    std::byte* to = args.output + column * sizeof(float);
    for (size_t row = 0; row < args.rows; ++row) {
      const Floats sum =
          hn::ConvertTo(kF32, wrapping_add(load_ints(from + row * args.sums_stride), offset));
      // Not fused: these roundings decide the steps that the next layer's input falls on.
      const Floats value = hn::Add(hn::Mul(hn::Mul(sum, inner), outer), bias);
      store_floats(clamp_floats(value, args.min, args.max), to + row * args.output_stride,
                   args.columns - column);
    }
  }
}

}  // namespace

template <>
DynamicRangeKernels exported() {
  return {find_range, quantize, scale_sums};
}

FERRULE_END_KERNELS
