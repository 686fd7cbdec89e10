#include <numbers>

#include "kernels/elementwise/functions-inl.h"
#include "kernels/elementwise/unary.h"

FERRULE_BEGIN_KERNELS
namespace {

HWY_INLINE Floats clamp(Floats x, const UnaryParams& params) {
  return clamp_floats(x, params.min, params.max);
}
HWY_INLINE Floats leaky_relu(Floats x, const UnaryParams& params) {
  return hn::IfThenElse(hn::Gt(x, hn::Zero(kF32)), x, hn::Mul(x, constant(params.scale)));
}

/// For a function that has no constants.
template <Floats (*kFunction)(Floats)>
HWY_INLINE Floats plain(Floats x, const UnaryParams& /*params*/) {
  return kFunction(x);
}

HWY_INLINE Floats magnitude(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats negate(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats square(Floats x) { return hn::Mul(x, x); }
HWY_INLINE Floats inverse_root(Floats x) { return divide(constant(1), square_root(x)); }
HWY_INLINE Floats swish(Floats x) { return divide(x, one_plus_decay(x)); }

/// Adding 2^23 rounds to even. Floats beyond that are whole already.
HWY_INLINE Floats nearest_whole(Floats x) {
  const Floats limit = constant(0x1p23F);
  const Floats rounded = hn::CopySignToAbs(hn::Sub(hn::Add(hn::Abs(x), limit), limit), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), limit), rounded, x);
}
HWY_INLINE Floats whole_below(Floats x) {
  const Floats nearest = nearest_whole(x);
  return hn::Sub(nearest, hn::IfThenElseZero(hn::Gt(nearest, x), constant(1)));
}
HWY_INLINE Floats whole_above(Floats x) { return hn::Neg(whole_below(hn::Neg(x))); }

HWY_INLINE Floats sign(Floats x) {
  const Floats size = hn::Abs(x);
  return hn::IfThenElse(hn::Gt(size, hn::Zero(kF32)), hn::CopySignToAbs(constant(1), x), size);
}

HWY_INLINE Floats hard_swish(Floats x) {
  return hn::Mul(hn::Mul(x, constant(1.0F / 6)), clamp_floats(hn::Add(x, constant(3)), 0, 6));
}

HWY_INLINE Floats elu(Floats x) {
  const Floats zero = hn::Zero(kF32);
  return hn::IfThenElse(hn::Lt(x, zero), exponential_minus_one(at_most(x, zero)), x);
}

/// Just below overflow the power of two alone is too large, so positive x take half of it.
HWY_INLINE Floats any_exponential(Floats x) {
  const Floats halved = hn::IfThenElseZero(hn::Gt(x, hn::Zero(kF32)), constant(1));
  const Floats value =
      exponential(at_most(x, constant(89)), hn::Sub(constant(127), halved)).value();
  return hn::Mul(value, hn::Add(halved, constant(1)));
}

/// From 32 on the 1 is lost in rounding.
HWY_INLINE Floats any_exponential_minus_one(Floats x) {
  const Floats limit = constant(32);
  const Floats result = hn::IfThenElse(hn::Gt(x, limit), any_exponential(x),
                                       exponential_minus_one(at_most(x, limit)));
  return hn::CopySign(result, x);
}

/// The angle of a point in the first quadrant, from a minimax fit of atan(t) / t on [0, 1].
HWY_INLINE Floats angle_of(Floats y, Floats x) {
  const auto is_steep = hn::Gt(y, x);
  const Floats t = divide(hn::IfThenElse(is_steep, x, y), hn::IfThenElse(is_steep, y, x));
  const Floats angle =
      hn::Mul(t, polynomial(hn::Mul(t, t),
                            {1, -0x1.5554dcp-2F, 0x1.9978f4p-3F, -0x1.230adap-3F, 0x1.b4e11ep-4F,
                             -0x1.35569ap-4F, 0x1.61fd92p-5F, -0x1.0c2bb6p-6F, 0x1.7ed168p-9F}));
  return hn::IfThenElse(is_steep, hn::Sub(constant(std::numbers::pi_v<float> / 2), angle), angle);
}

/// sqrt(1 - x^2), in a form that does not cancel near 1.
HWY_INLINE Floats other_leg(Floats x) {
  return square_root(hn::Mul(hn::Sub(constant(1), x), hn::Add(constant(1), x)));
}

HWY_INLINE Floats arc_tangent(Floats x) {
  return hn::CopySign(angle_of(hn::Abs(x), constant(1)), x);
}
HWY_INLINE Floats arc_sine(Floats x) { return hn::CopySign(angle_of(hn::Abs(x), other_leg(x)), x); }
HWY_INLINE Floats arc_cosine(Floats x) {
  const Floats angle = angle_of(other_leg(x), hn::Abs(x));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)),
                        hn::Sub(constant(std::numbers::pi_v<float>), angle), angle);
}

/// The normal distribution's tail beyond |x| is 1 / (2 (1 + 2v)^8) for a fitted polynomial v, which
/// needs no exponential. Unlike (1 + erf) / 2 it does not cancel below zero, and has three digits
/// at -4. Each squaring would double the error of a rounded 1 + 2v, so the 1 is added last.
HWY_INLINE Floats gelu(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats v = hn::Mul(
      size, polynomial(size, {0x1.9883eap-5F, 0x1.6ecp-6F, 0x1.1b1948p-8F, 0x1.e70b7ep-12F,
                              0x1.1f178p-14F, 0x1.85d68ap-15F, -0x1.1d46e6p-17F, 0x1.996ce8p-20F}));
  const Floats second = hn::MulAdd(v, v, v);                               // ((1 + 2v)^2 - 1) / 4
  const Floats fourth = hn::Mul(second, hn::Add(second, constant(0.5F)));  // ((1 + 2v)^4 - 1) / 16
  const Floats eighth = hn::MulAdd(fourth, hn::Add(fourth, constant(0.125F)), constant(1.0F / 256));
  const Floats tail = divide(constant(1.0F / 512), eighth);
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), tail, hn::Sub(constant(1), tail)));
}

/// (1 + tanh(y)) / 2 is the logistic function of 2y.
HWY_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kSlope = 1.5957691216F;  // 2 sqrt(2 / pi)
  const Floats doubled = hn::Mul(x, polynomial(hn::Mul(x, x), {kSlope, 0.044715F * kSlope}));
  return divide(x, one_plus_decay(doubled));
}

template <Floats (*kFunction)(Floats, const UnaryParams&)>
void map(const std::byte* input, std::byte* output, size_t count,
         const UnaryParams& params) noexcept {
  map_floats<kFunction>(input, output, count, params);
}

/// Looks for large angles first, since a branch for each vector would keep the chains of
/// neighbouring vectors from overlapping.
template <bool kIsCosine>
void map_sinusoid(const std::byte* input, std::byte* output, size_t count,
                  const UnaryParams& params) noexcept {
  constexpr size_t kPiece = 512;
  for (size_t first = 0; first < count; first += kPiece) {
    const size_t size = std::min(kPiece, count - first);
    const float* const angles = reinterpret_cast<const float*>(input) + first;
    std::byte* const results = output + first * sizeof(float);
    auto is_large = hn::FirstN(kF32, 0);
    for (size_t i = 0; i < size; i += kLanes) {
      is_large =
          hn::Or(is_large, hn::Gt(hn::Abs(load_floats(angles + i)), constant(kLargestAngle)));
    }
    if (hn::AllFalse(kF32, is_large)) {
      map<plain<sinusoid<kIsCosine>>>(input + first * sizeof(float), results, size, params);
      continue;
    }
    for (size_t i = 0; i < size; ++i) {
      const float x = angles[i];
      reinterpret_cast<float*>(results)[i] = __builtin_fabsf(x) <= kLargestAngle
                                                 ? hn::GetLane(sinusoid<kIsCosine>(constant(x)))
                                             : kIsCosine ? __builtin_cosf(x)
                                                         : __builtin_sinf(x);
    }
  }
}

}  // namespace

template <>
UnaryKernels exported() {
  static constexpr NamedUnaryFunction kNamed[] = {
      {"abs", map<plain<magnitude>>},
      {"acos", map<plain<arc_cosine>>, 14},
      {"asin", map<plain<arc_sine>>, 14},
      {"atan", map<plain<arc_tangent>>, 9},
      {"ceil", map<plain<whole_above>>, 2},
      {"cos", map_sinusoid<true>, 8},
      {"elu", map<plain<elu>>, 7},
      {"erf", map<plain<error_function>>, 8},
      {"exp", map<plain<any_exponential>>, 7},
      {"expm1", map<plain<any_exponential_minus_one>>, 14},
      {"floor", map<plain<whole_below>>, 2},
      {"gelu", map<plain<gelu>>, 9},
      {"gelu_tanh", map<plain<gelu_tanh>>, 9},
      {"hard_swish", map<plain<hard_swish>>, 2},
      {"leaky_relu", map<leaky_relu>},
      {"log", map<plain<logarithm>>, 9},
      {"logistic", map<plain<logistic>>, 7},
      {"neg", map<plain<negate>>},
      {"round", map<plain<nearest_whole>>, 2},
      {"rsqrt", map<plain<inverse_root>>, 10},
      {"sign", map<plain<sign>>},
      {"sin", map_sinusoid<false>, 8},
      {"sqrt", map<plain<square_root>>, 5},
      {"square", map<plain<square>>},
      {"swish", map<plain<swish>>, 8},
      {"tanh", map<plain<hyperbolic_tangent>>, 7},
  };
  return {.clamp = map<clamp>, .named = kNamed};
}

FERRULE_END_KERNELS
