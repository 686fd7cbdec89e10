#include "kernels/simd/vector.h"

FERRULE_BEGIN_KERNELS
namespace {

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

/// For x <= 0. Results below the normal floats become zero, and NaN stays NaN.
HWY_INLINE Exponential exponential(Floats x) {
  x = at_least(x, constant(-88.0F));
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the last bits with the exponent's
  // bias.
  const Floats shifter = constant(0x1.8p23F + 127);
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

/// 1 + e^-x, which overflows to infinity as it should. The 1 hides the error of a small
/// exponential, and the reciprocal that of a large one, so this takes a shorter reduction and
/// polynomial than the above.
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

HWY_INLINE Floats minus_magnitude(Floats x) { return hn::Or(x, hn::SignBit(kF32)); }

struct Abs {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& /*params*/) { return hn::Abs(x); }
};

struct Clamp {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& params) {
    return clamp_floats(x, params.min, params.max);
  }
};

struct HardSwish {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& /*params*/) {
    return hn::Mul(hn::Mul(x, constant(1.0F / 6)), clamp_floats(hn::Add(x, constant(3)), 0, 6));
  }
};

struct LeakyRelu {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& params) {
    return hn::IfThenElse(hn::Gt(x, hn::Zero(kF32)), x, hn::Mul(x, constant(params.scale)));
  }
};

struct Logistic {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& /*params*/) {
    return hn::Div(constant(1), one_plus_decay(x));
  }
};

struct Sqrt {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& /*params*/) {
#if HWY_TARGET == HWY_SCALAR
    return constant(
        __builtin_sqrtf(x.raw));  // Highway's scalar root is approximate in some versions.
#else
    return hn::Sqrt(x);
#endif
  }
};

struct Swish {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& /*params*/) {
    return hn::Div(x, one_plus_decay(x));
  }
};

/// With m = e^(-2|x|) - 1, tanh |x| = -m / (m + 2).
struct Tanh {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& /*params*/) {
    const auto [power, fraction] = exponential(minus_magnitude(hn::Add(x, x)));
    const Floats m = hn::MulAdd(power, fraction, hn::Sub(power, constant(1)));
    return hn::CopySign(hn::Div(m, hn::Add(m, constant(2))), x);
  }
};

template <typename Function>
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
      values[v] = Function::apply(load_floats(input + at + v * kVectorBytes), params);
    }
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) store_floats(values[v], output + at + v * kVectorBytes);
  }
  for (; at < bytes; at += kVectorBytes) {
    store_floats(Function::apply(load_floats(input + at), params), output + at,
                 (bytes - at) / sizeof(float));
  }
}

struct Scale {
  static HWY_INLINE Floats apply(Floats x, const UnaryParams& params) {
    return hn::Mul(x, constant(params.scale));
  }
};

/// For a positive `params.scale`. A NaN reaches every output through the sum.
void softmax(const std::byte* input, std::byte* output, size_t count,
             const UnaryParams& params) noexcept {
  Floats largest = constant(-std::numeric_limits<float>::infinity());
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats values = load_floats(input + i * sizeof(float));
    const auto present = hn::FirstN(kF32, std::min(count - i, kLanes));
    largest = hn::IfThenElse(hn::And(present, hn::Gt(values, largest)), values, largest);
  }
  largest = hn::MaxOfLanes(kF32, largest);
  const Floats beta = constant(params.scale);
  Floats sum = hn::Zero(kF32);
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats values = load_floats(input + i * sizeof(float));
    const Floats terms = exponential(hn::Mul(hn::Sub(values, largest), beta)).value();
    sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(kF32, std::min(count - i, kLanes)), terms));
    store_floats(terms, output + i * sizeof(float), count - i);
  }
  map<Scale>(output, output, count, {.scale = 1 / hn::GetLane(hn::SumOfLanes(kF32, sum))});
}

}  // namespace

void add_unary_f32_kernels(KernelTable& table) {
  table.abs = map<Abs>;
  table.clamp = map<Clamp>;
  table.hard_swish = map<HardSwish>;
  table.leaky_relu = map<LeakyRelu>;
  table.logistic = map<Logistic>;
  table.softmax = softmax;
  table.sqrt = map<Sqrt>;
  table.swish = map<Swish>;
  table.tanh = map<Tanh>;
}

FERRULE_END_KERNELS
