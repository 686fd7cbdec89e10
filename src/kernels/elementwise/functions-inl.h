// The transcendental functions, on vectors of floats.
#pragma once

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS

HWY_INLINE Floats constant(float value) { return hn::Set(kF32, value); }

/// 2^n, from a float whose last bits are n + 127.
HWY_INLINE Floats power_of_two(Floats shifted) {
  const hn::ScalableTag<uint32_t> bits;
  return hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
}

/// e^x as 2^n * e^r, with |r| <= ln(2) / 2.
struct Exponential {
  Floats power;
  /// e^r - 1, which keeps its precision near zero.
  Floats fraction;

  HWY_INLINE Floats value() const { return hn::MulAdd(power, fraction, power); }
};

/// For x <= 88. Results below the normal floats become zero, and NaN stays NaN. With a `bias` one
/// below the format's own the result is halved, and x may reach 89.
HWY_INLINE Exponential exponential(Floats x, Floats bias) {
  x = at_least(x, constant(-88.0F));
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the last bits with the exponent's
  // bias.
  const Floats shifter = hn::Add(constant(0x1.8p23F), bias);
  const Floats shifted = hn::MulAdd(x, constant(0x1.715476p0F), shifter);
  const Floats n = hn::Sub(shifted, shifter);
  // ln(2) in two parts, the first so short that its product with n is exact.
  Floats r = hn::MulAdd(n, constant(-0x1.62e4p-1F), x);
  r = hn::MulAdd(n, constant(-0x1.7f7d1cp-20F), r);
  // A minimax fit of (e^r - 1 - r) / r^2.
  Floats tail = hn::MulAdd(r, constant(0x1.6bec06p-10F), constant(0x1.122774p-7F));
  tail = hn::MulAdd(r, tail, constant(0x1.555674p-5F));
  tail = hn::MulAdd(r, tail, constant(0x1.5554bp-3F));
  tail = hn::MulAdd(r, tail, constant(0x1.fffffep-2F));
  return {power_of_two(shifted), hn::MulAdd(hn::Mul(r, r), tail, r)};
}

HWY_INLINE Exponential exponential(Floats x) { return exponential(x, constant(127)); }

/// 1 + e^-x, which overflows to infinity as it should. The 1 hides the error of a small
/// exponential, and the reciprocal that of a large one, so this takes a shorter reduction and
/// polynomial than exponential().
HWY_INLINE Floats one_plus_decay(Floats x) {
  x = clamp_floats(x, -89, 88);
  const Floats shifter = constant(0x1.8p23F + 127);
  const Floats shifted = hn::MulAdd(x, constant(-0x1.715476p0F), shifter);
  const Floats r = hn::MulAdd(hn::Sub(shifted, shifter), constant(0x1.62e43p-1F), x);
  // A minimax fit of e^-r.
  Floats decay = hn::MulAdd(r, constant(-0x1.0fa7fp-7F), constant(0x1.573aaep-5F));
  decay = hn::MulAdd(r, decay, constant(-0x1.555a6cp-3F));
  decay = hn::MulAdd(r, decay, constant(0x1.fffdc4p-2F));
  decay = hn::MulAdd(r, decay, constant(-0x1.fffff6p-1F));
  decay = hn::MulAdd(r, decay, constant(1));
  return hn::MulAdd(power_of_two(shifted), decay, constant(1));
}

HWY_INLINE Floats logistic(Floats x) { return divide(constant(1), one_plus_decay(x)); }

/// e^x - 1, for x <= 88.
HWY_INLINE Floats exponential_minus_one(Floats x) {
  const auto [power, fraction] = exponential(x);
  return hn::MulAdd(power, fraction, hn::Sub(power, constant(1)));
}

/// With m = e^(-2|x|) - 1, tanh |x| = -m / (m + 2).
HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats m = exponential_minus_one(hn::Or(hn::Add(x, x), hn::SignBit(kF32)));
  return hn::CopySign(divide(m, hn::Add(m, constant(2))), x);
}

/// The first coefficient is the constant term.
template <size_t kCount>
HWY_INLINE Floats polynomial(Floats x, const float (&coefficients)[kCount]) {
  Floats sum = constant(coefficients[kCount - 1]);
  FERRULE_UNROLL
  for (size_t i = 2; i <= kCount; ++i) sum = hn::MulAdd(x, sum, constant(coefficients[kCount - i]));
  return sum;
}

/// A minimax fit of erf(x) / x by a ratio of polynomials in x^2, up to where erf rounds to 1.
HWY_INLINE Floats error_function(Floats x) {
  const Floats square = hn::Mul(x, x);
  const Floats above = polynomial(square, {0x1.20dd74p0F, 0x1.85f3fep-3F, 0x1.b01e3p-5F,
                                           0x1.ed91ap-9F, 0x1.2ab8cp-12F, 0x1.132874p-19F});
  const Floats below = polynomial(
      square, {1, 0x1.011026p-1F, 0x1.d36438p-4F, 0x1.ea8322p-7F, 0x1.30c0bp-10F, 0x1.3f8962p-15F});
  const Floats fit = clamp_floats(divide(hn::Mul(x, above), below), -1, 1);
  return hn::IfThenElse(hn::Gt(square, constant(3.92F * 3.92F)), hn::CopySignToAbs(constant(1), x),
                        fit);
}

/// x is 2^n * m with m within a factor of sqrt(2) of 1, and ln(m) = 2 atanh((m - 1) / (m + 1)).
HWY_INLINE Floats logarithm(Floats x) {
  using Limits = std::numeric_limits<float>;
  constexpr int32_t kRootHalf = std::bit_cast<int32_t>(0x1.6a09e6p-1F);
  const auto is_subnormal = hn::Lt(x, constant(Limits::min()));
  const Floats normal = hn::Abs(hn::IfThenElse(is_subnormal, hn::Mul(x, constant(0x1p23F)), x));
  const Ints offset = hn::Sub(hn::BitCast(kI32, normal), hn::Set(kI32, kRootHalf));
  const Floats n = hn::Sub(hn::ConvertTo(kF32, hn::ShiftRight<23>(offset)),
                           hn::IfThenElseZero(is_subnormal, constant(23)));
  const Floats m = hn::BitCast(
      kF32, hn::Add(hn::And(offset, hn::Set(kI32, 0x7FFFFF)), hn::Set(kI32, kRootHalf)));
  const Floats s = divide(hn::Sub(m, constant(1)), hn::Add(m, constant(1)));
  const Floats series = polynomial(hn::Mul(s, s), {2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9});
  Floats result = hn::MulAdd(n, constant(0x1.62e43p-1F), hn::Mul(s, series));
  result = hn::IfThenElse(hn::Lt(x, constant(Limits::infinity())), result, x);
  result = hn::IfThenElse(hn::Eq(x, constant(0)), constant(-Limits::infinity()), result);
  return hn::IfThenElse(hn::Lt(x, constant(0)), constant(Limits::quiet_NaN()), result);
}

/// Beyond this the reduction in sinusoid() is not exact.
inline constexpr float kLargestAngle = 12000;

/// The sine, or the cosine, of x = r + m pi / 2, where |r| <= pi / 2 and m is even for the sine and
/// odd for the cosine. Either is then sin(r), with a sign that changes for every second m.
template <bool kIsCosine>
HWY_INLINE Floats sinusoid(Floats x) {
  const Floats shifter = constant(0x1.8p23F);
  const Floats shifted =
      hn::Add(hn::MulAdd(x, constant(0x1.45f306p-2F), constant(kIsCosine ? 0.5F : 0)), shifter);
  const Floats m = hn::MulAdd(hn::Sub(shifted, shifter), constant(2), constant(kIsCosine ? -1 : 0));
  // pi / 2 in parts of 11 bits, whose products with an m of 13 bits are exact.

  Floats r = x;
  for (const float part : {0x1.92p0F, 0x1.fb4p-12F, 0x1.444p-24F, 0x1.68c234p-39F}) {
    r = hn::NegMulAdd(m, constant(part), r);
  }
  const Floats ratio = polynomial(
      hn::Mul(r, r),
      {1, -0x1.555556p-3F, 0x1.11110cp-7F, -0x1.a0180ap-13F, 0x1.7175fep-19F, -0x1.9ad924p-26F});
  const hn::ScalableTag<uint32_t> bits;
  const Floats sign = hn::BitCast(kF32, hn::ShiftLeft<31>(hn::BitCast(bits, shifted)));
  // Reducing -0 gives +0.
  const Floats result = hn::Xor(hn::Mul(r, ratio), sign);
  return kIsCosine ? result : hn::IfThenElse(hn::Eq(x, constant(0)), x, result);
}

HWY_INLINE Floats square_root(Floats x) {
#if HWY_TARGET == HWY_SCALAR
  // Highway's scalar root is approximate in some versions.
  return constant(__builtin_sqrtf(x.raw));
#elif defined(FERRULE_NEON32)
  for (size_t i = 0; i < kLanes; ++i) x.raw[i] = __builtin_sqrtf(x.raw[i]);
  return x;
#else
  return hn::Sqrt(x);
#endif
}

/// Stores `kFunction(x, arguments...)` for each of `count` floats. The arguments are copies, which
/// stores to the output cannot alias.
template <auto kFunction, typename... Arguments>
HWY_INLINE void map_floats(const std::byte* input, std::byte* output, size_t count,
                           Arguments... arguments) {
  const size_t bytes = count * sizeof(float);
  size_t at = 0;
  // Four at a time, so that the long chains of an exponential overlap.
  for (; at + 4 * kVectorBytes <= bytes; at += 4 * kVectorBytes) {
    Floats values[4];
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) {
      values[v] = kFunction(load_floats(input + at + v * kVectorBytes), arguments...);
    }
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) store_floats(values[v], output + at + v * kVectorBytes);
  }
  for (; at < bytes; at += kVectorBytes) {
    store_floats(kFunction(load_floats(input + at), arguments...), output + at,
                 (bytes - at) / sizeof(float));
  }
}

FERRULE_END_KERNELS
