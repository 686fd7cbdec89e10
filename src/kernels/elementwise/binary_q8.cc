#include "kernels/core/quantized-inl.h"
#include "kernels/elementwise/binary-inl.h"
#include "kernels/elementwise/binary.h"

FERRULE_BEGIN_KERNELS
namespace {

/// Walks a row four vectors at a time, which make one vector of bytes. An Arithmetic turns the
/// stored bytes of both sides into output steps.
template <typename Arithmetic>
class ByteRows {
 public:
  explicit HWY_INLINE ByteRows(const BinaryParams& params)
      : arithmetic_(params), writer_(params.stage.bytes) {}

  template <bool kLeftRepeats, bool kRightRepeats>
  HWY_INLINE void row(const std::byte* left, const std::byte* right, std::byte* output,
                      size_t count) const {
    size_t at = 0;
    for (; at + 2 * kLanes < count; at += 4 * kLanes) {
      apply<kLeftRepeats, kRightRepeats, 4>(left, right, output, at, count);
    }
    // Rows of few channels are common, and would leave most of four vectors unused.
    if (at < count) apply<kLeftRepeats, kRightRepeats, 2>(left, right, output, at, count);
  }

 private:
  template <bool kLeftRepeats, bool kRightRepeats, size_t kVectors>
  HWY_INLINE void apply(const std::byte* left, const std::byte* right, std::byte* output, size_t at,
                        size_t count) const {
    Ints a[kVectors];
    Ints b[kVectors];
    Ints steps[kVectors];
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      a[v] = load<kLeftRepeats>(left, at + v * kLanes);
      b[v] = load<kRightRepeats>(right, at + v * kLanes);
    }
    arithmetic_.apply(a, b, steps);
    store_bytes(steps, writer_, output + at, count - at);
  }

  template <bool kRepeats>
  static HWY_INLINE Ints load(const std::byte* row, size_t at) {
    return kRepeats ? hn::Set(kI32, static_cast<int32_t>(*row)) : load_bytes(row + at);
  }

  Arithmetic arithmetic_;
  ByteWriter writer_;
};

/// The exact sum takes three requantizations. A float estimate, at a third of the cost, gives the
/// same integer unless it falls near a tie, and then the exact sum is computed after all.
class Sum {
 public:
  explicit HWY_INLINE Sum(const BinaryParams& params)
      : left_(params.left), right_(params.right), params_(params) {}

  template <size_t kVectors>
  HWY_INLINE void apply(const Ints (&a)[kVectors], const Ints (&b)[kVectors],
                        Ints (&steps)[kVectors]) const {
    Floats farthest = hn::Zero(kF32);
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const Floats estimate =
          hn::MulAdd(left_.to_floats(a[v]), hn::Set(kF32, params_.left_scale),
                     hn::Mul(right_.to_floats(b[v]), hn::Set(kF32, params_.right_scale)));
      steps[v] = nearest_ints(estimate);
      farthest = hn::Max(farthest, hn::Abs(hn::Sub(estimate, hn::ConvertTo(kF32, steps[v]))));
    }
    if (HWY_LIKELY(hn::AllTrue(kF32, hn::Lt(farthest, hn::Set(kF32, params_.safe_distance)))))
      return;
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) steps[v] = exact(a[v], b[v]);
  }

 private:
  HWY_INLINE Ints exact(Ints a, Ints b) const {
    const Ints left = scale_fixed_point<false>(left_.to_ints(a), params_.scales + kScaleBlockBytes);
    const Ints right =
        scale_fixed_point<false>(right_.to_ints(b), params_.scales + 2 * kScaleBlockBytes);
    return scale_fixed_point<false>(params_.subtract ? hn::Sub(left, right) : hn::Add(left, right),
                                    params_.scales);
  }

  ByteReader left_;
  ByteReader right_;
  BinaryParams params_;
};

class Product {
 public:
  explicit HWY_INLINE Product(const BinaryParams& params)
      : left_(params.left), right_(params.right), scale_(params.scales) {}

  template <size_t kVectors>
  HWY_INLINE void apply(const Ints (&a)[kVectors], const Ints (&b)[kVectors],
                        Ints (&steps)[kVectors]) const {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      steps[v] =
          scale_fixed_point<false>(hn::Mul(left_.to_ints(a[v]), right_.to_ints(b[v])), scale_);
    }
  }

 private:
  ByteReader left_;
  ByteReader right_;
  const std::byte* scale_;
};

class Prelu {
 public:
  explicit HWY_INLINE Prelu(const BinaryParams& params)
      : left_(params.left), right_(params.right), scales_(params.scales) {}

  template <size_t kVectors>
  HWY_INLINE void apply(const Ints (&a)[kVectors], const Ints (&b)[kVectors],
                        Ints (&steps)[kVectors]) const {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const Ints x = left_.to_ints(a[v]);
      steps[v] = hn::IfThenElse(hn::Lt(x, hn::Zero(kI32)),
                                scale_fixed_point<false>(hn::Mul(x, right_.to_ints(b[v])), scales_),
                                scale_fixed_point<false>(x, scales_ + kScaleBlockBytes));
    }
  }

 private:
  ByteReader left_;
  ByteReader right_;
  const std::byte* scales_;
};

HWY_INLINE Floats estimate_sum(Floats a, Floats b, const BinaryParams& params) {
  return hn::MulAdd(a, hn::Set(kF32, params.left_scale),
                    hn::MulAdd(b, hn::Set(kF32, params.right_scale), hn::Set(kF32, params.nudge)));
}

HWY_INLINE Floats estimate_product(Floats a, Floats b, const BinaryParams& params) {
  const Floats product = hn::Mul(a, b);
  const Floats offset = hn::IfThenElse(hn::Lt(product, hn::Zero(kF32)),
                                       hn::Set(kF32, params.nudge - params.product_offset),
                                       hn::Set(kF32, params.nudge + params.product_offset));
  return hn::MulAdd(product, hn::Set(kF32, params.left_scale), offset);
}

HWY_INLINE Floats estimate_prelu(Floats x, Floats slope, const BinaryParams& params) {
  const Floats positive = hn::MulAdd(x, hn::Set(kF32, params.right_scale),
                                     hn::Set(kF32, params.nudge + params.positive_offset));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), estimate_product(x, slope, params), positive);
}

template <Floats (*kEstimate)(Floats, Floats, const BinaryParams&)>
class Estimate {
 public:
  explicit HWY_INLINE Estimate(const BinaryParams& params)
      : left_(params.left), right_(params.right), params_(params) {}

  template <size_t kVectors>
  HWY_INLINE void apply(const Ints (&a)[kVectors], const Ints (&b)[kVectors],
                        Ints (&steps)[kVectors]) const {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      steps[v] = nearest_ints(kEstimate(left_.to_floats(a[v]), right_.to_floats(b[v]), params_));
  }

 private:
  ByteReader left_;
  ByteReader right_;
  BinaryParams params_;
};

template <bool kMultiplies>
class ThroughFloats {
 public:
  explicit HWY_INLINE ThroughFloats(const BinaryParams& params)
      : left_(params.left), right_(params.right), params_(params) {}

  template <size_t kVectors>
  HWY_INLINE void apply(const Ints (&a)[kVectors], const Ints (&b)[kVectors],
                        Ints (&steps)[kVectors]) const {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const Floats left = hn::Mul(left_.to_floats(a[v]), hn::Set(kF32, params_.left_scale));
      const Floats right = hn::Mul(right_.to_floats(b[v]), hn::Set(kF32, params_.right_scale));
      const Floats result = kMultiplies ? hn::Mul(left, right) : hn::Add(left, right);
      steps[v] = nearest_ints(unrounded_steps(result, hn::Set(kF32, params_.output_scale)));
    }
  }

 private:
  ByteReader left_;
  ByteReader right_;
  BinaryParams params_;
};

}  // namespace

template <>
QuantizedBinaryKernels exported() {
  return {.add = map_pairs<ByteRows<Sum>>,
          .mul = map_pairs<ByteRows<Product>>,
          .prelu = map_pairs<ByteRows<Prelu>>,
          .estimate_add = map_pairs<ByteRows<Estimate<estimate_sum>>>,
          .estimate_mul = map_pairs<ByteRows<Estimate<estimate_product>>>,
          .estimate_prelu = map_pairs<ByteRows<Estimate<estimate_prelu>>>,
          .add_through_f32 = map_pairs<ByteRows<ThroughFloats<false>>>,
          .mul_through_f32 = map_pairs<ByteRows<ThroughFloats<true>>>};
}

FERRULE_END_KERNELS
