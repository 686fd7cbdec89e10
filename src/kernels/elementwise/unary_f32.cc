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
HWY_INLINE Floats inverse_root(Floats x) { return hn::Div(constant(1), square_root(x)); }
HWY_INLINE Floats swish(Floats x) { return hn::Div(x, one_plus_decay(x)); }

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

/// Multiplies x by the logistic function of an odd polynomial, a minimax fit. Unlike (1 + erf) / 2
/// that factor does not cancel below zero, and keeps four digits of the smallest results.
HWY_INLINE Floats gelu(Floats x) {
  const Floats slope =
      polynomial(hn::Mul(x, x),
                 {0x1.988474p0F, 0x1.299dbp-4F, -0x1.e05eacp-15F, -0x1.e0c6c2p-14F, 0x1.28f286p-17F,
                  -0x1.88cbccp-22F, 0x1.2dc4bep-27F, -0x1.f38346p-34F, 0x1.53b8c4p-41F});
  return hn::Div(x, one_plus_decay(hn::Mul(x, slope)));
}

/// (1 + tanh(y)) / 2 is the logistic function of 2y.
HWY_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kSlope = 1.5957691216F;  // 2 sqrt(2 / pi)
  const Floats doubled = hn::Mul(x, polynomial(hn::Mul(x, x), {kSlope, 0.044715F * kSlope}));
  return hn::Div(x, one_plus_decay(doubled));
}

template <Floats (*kFunction)(Floats, const UnaryParams&)>
void map(const std::byte* input, std::byte* output, size_t count,
         const UnaryParams& shared_params) noexcept {
  const UnaryParams params = shared_params;  // A copy, which stores to the output cannot alias.
  const size_t bytes = count * sizeof(float);
  size_t at = 0;
  // Four at a time, so that the long chains of an exponential overlap.
  for (; at + 4 * kVectorBytes <= bytes; at += 4 * kVectorBytes) {
    Floats values[4];
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) {
      values[v] = kFunction(load_floats(input + at + v * kVectorBytes), params);
    }
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) store_floats(values[v], output + at + v * kVectorBytes);
  }
  for (; at < bytes; at += kVectorBytes) {
    store_floats(kFunction(load_floats(input + at), params), output + at,
                 (bytes - at) / sizeof(float));
  }
}

}  // namespace

template <>
UnaryKernels exported() {
  static constexpr NamedUnaryFunction kNamed[] = {
      {"abs", map<plain<magnitude>>},
      {"cos", map<plain<sinusoid<true>>>, 8},
      {"elu", map<plain<elu>>, 7},
      {"erf", map<plain<error_function>>, 8},
      {"exp", map<plain<any_exponential>>, 7},
      {"gelu", map<plain<gelu>>, 9},
      {"gelu_tanh", map<plain<gelu_tanh>>, 9},
      {"hard_swish", map<plain<hard_swish>>, 2},
      {"leaky_relu", map<leaky_relu>},
      {"log", map<plain<logarithm>>, 9},
      {"logistic", map<plain<logistic>>, 7},
      {"neg", map<plain<negate>>},
      {"rsqrt", map<plain<inverse_root>>, 10},
      {"sin", map<plain<sinusoid<false>>>, 8},
      {"sqrt", map<plain<square_root>>, 5},
      {"square", map<plain<square>>},
      {"swish", map<plain<swish>>, 8},
      {"tanh", map<plain<hyperbolic_tangent>>, 7},
  };
  return {.clamp = map<clamp>, .named = kNamed};
}

FERRULE_END_KERNELS
