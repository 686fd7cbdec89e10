#include "kernels/elementwise/binary-inl.h"
#include "kernels/elementwise/binary.h"

FERRULE_BEGIN_KERNELS
namespace {

HWY_INLINE Floats add(Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats subtract(Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats multiply(Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats divide(Floats a, Floats b) { return hn::Div(a, b); }
HWY_INLINE Floats prelu(Floats x, Floats slope) {
  return hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), hn::Mul(x, slope), x);
}
HWY_INLINE Floats squared_difference(Floats a, Floats b) {
  return hn::Mul(hn::Sub(a, b), hn::Sub(a, b));
}

template <Floats (*kApply)(Floats, Floats)>
class FloatRows {
 public:
  explicit FloatRows(const BinaryParams& params) : min_(params.stage.min), max_(params.stage.max) {}

  template <bool kLeftRepeats, bool kRightRepeats>
  HWY_INLINE void row(const std::byte* left, const std::byte* right, std::byte* output,
                      size_t count) const {
    const size_t bytes = count * sizeof(float);
    size_t at = 0;
    for (; at + kVectorBytes <= bytes; at += kVectorBytes) {
      store_floats(result(load<kLeftRepeats>(left, at), load<kRightRepeats>(right, at)),
                   output + at);
    }
    if (at < bytes) {
      store_floats(result(load<kLeftRepeats>(left, at), load<kRightRepeats>(right, at)),
                   output + at, count % kLanes);
    }
  }

 private:
  template <bool kRepeats>
  static HWY_INLINE Floats load(const std::byte* row, size_t at) {
    return kRepeats ? hn::Set(kF32, *reinterpret_cast<const float*>(row)) : load_floats(row + at);
  }

  HWY_INLINE Floats result(Floats a, Floats b) const {
    return clamp_floats(kApply(a, b), min_, max_);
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
          .prelu = map_pairs<FloatRows<prelu>>,
          .squared_difference = map_pairs<FloatRows<squared_difference>>};
}

FERRULE_END_KERNELS
