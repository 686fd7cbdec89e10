#include "kernels/elementwise/binary-inl.h"
#include "kernels/elementwise/binary.h"

FERRULE_BEGIN_KERNELS
namespace {

HWY_INLINE Floats add(Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats subtract(Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats multiply(Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats prelu(Floats x, Floats slope) {
  return hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), hn::Mul(x, slope), x);
}
HWY_INLINE Floats squared_difference(Floats a, Floats b) {
  return hn::Mul(hn::Sub(a, b), hn::Sub(a, b));
}

/// The C library's, whose whole powers are exact, as a cast to an integer may need them.
HWY_INLINE Floats power(Floats a, Floats b) {
  alignas(kVectorBytes) float bases[kLanes];
  alignas(kVectorBytes) float exponents[kLanes];
  store_floats(a, bases);
  store_floats(b, exponents);
  for (size_t i = 0; i < kLanes; ++i) bases[i] = __builtin_powf(bases[i], exponents[i]);
  return load_floats(bases);
}

template <Floats (*kApply)(Floats, Floats)>
class FloatRows {
 public:
  explicit FloatRows(const BinaryParams& params) : min_(params.stage.min), max_(params.stage.max) {}

  template <bool kLeftRepeats, bool kRightRepeats>
  HWY_INLINE void row(const std::byte* left, const std::byte* right, std::byte* output,
                      size_t count) const {
    const Operand<kLeftRepeats> a(left);
    const Operand<kRightRepeats> b(right);
    // A clamp costs twice as much as an addition.
    if (is_limit(min_) || is_limit(max_)) {
      combine<true>(a, b, output, count);
    } else {
      combine<false>(a, b, output, count);
    }
  }

 private:
  template <bool kRepeats>
  struct Operand {
    HWY_INLINE explicit Operand(const std::byte* data)
        : row(data), first(hn::Set(kF32, kRepeats ? *reinterpret_cast<const float*>(data) : 0)) {}
    HWY_INLINE Floats operator[](size_t at) const {
      return kRepeats ? first : load_floats(row + at);
    }

    const std::byte* row;
    Floats first;
  };

  template <bool kClamps, typename Left, typename Right>
  HWY_INLINE void combine(const Left& a, const Right& b, std::byte* output, size_t count) const {
    const size_t bytes = count * sizeof(float);
    size_t at = 0;
    for (; at + kVectorBytes <= bytes; at += kVectorBytes) {
      store_floats(result<kClamps>(a[at], b[at]), output + at);
    }
    if (at < bytes) store_floats(result<kClamps>(a[at], b[at]), output + at, count % kLanes);
  }

  template <bool kClamps>
  HWY_INLINE Floats result(Floats a, Floats b) const {
    return kClamps ? clamp_floats(kApply(a, b), min_, max_) : kApply(a, b);
  }

  float min_;
  float max_;
};

}  // namespace

template <>
FloatBinaryKernels exported() {
  return {.add = map_pairs<FloatRows<add>>,
          .sub = map_pairs<FloatRows<subtract>>,
          .mul = map_pairs<FloatRows<multiply>>,
          .div = map_pairs<FloatRows<divide>>,
          .max = map_pairs<FloatRows<larger>>,
          .min = map_pairs<FloatRows<smaller>>,
          .pow = map_pairs<FloatRows<power>>,
          .prelu = map_pairs<FloatRows<prelu>>,
          .squared_difference = map_pairs<FloatRows<squared_difference>>};
}

FERRULE_END_KERNELS
