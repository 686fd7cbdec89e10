#include "kernels/gemm/gemm.h"
#include "kernels/gemm/gemm_tile-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

struct FloatDot {
  using Sums = Floats;
  static constexpr bool kLooksAhead = true;
  static constexpr size_t kUnroll = kLanes == 8 ? 4 : 1;
  static constexpr size_t kGroup = 1;
  static constexpr size_t kRowBytes = sizeof(float);
  static constexpr size_t kWeightBytes = kVectorBytes;
  static constexpr size_t kTemporaries = HWY_NATIVE_FMA ? 1 : 2;

  static HWY_INLINE Floats load_weights(const std::byte* from) { return load_floats(from); }
  static HWY_INLINE Floats broadcast(const std::byte* from) {
    return hn::Set(kF32, *reinterpret_cast<const float*>(from));
  }
  static HWY_INLINE void multiply_add(Floats values, Floats weights, Floats& sums) {
#if defined(FERRULE_ISA_AVX2) && !defined(__clang__)
    // Free to choose among the instruction's three forms, GCC shuffles and spills the sums of an
    // unrolled loop.
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sums.raw) : "v"(values.raw), "v"(weights.raw));
#else
    sums = hn::MulAdd(values, weights, sums);
#endif
  }
};

struct FloatEpilogue {
  static constexpr size_t kHeaderBytes = kVectorBytes;

  static HWY_INLINE Floats bias(const std::byte* header) { return load_floats(header); }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void add_residual(const GemmArgs& args, size_t row,
                                      Floats (&sums)[kRows * kVectors]) {
    const std::byte* const residual = args.residual + row * args.residual_stride;
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      if (v * kLanes >= args.residual_columns) break;
      const auto present = hn::FirstN(kF32, std::min(args.residual_columns - v * kLanes, kLanes));
      FERRULE_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        const Floats addend = load_floats(residual + r * args.residual_stride + v * kVectorBytes);
        Floats& sum = sums[r * kVectors + v];
        sum = hn::Add(sum, hn::IfThenElseZero(present, addend));
      }
    }
  }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void store(const GemmArgs& args, size_t row, Floats (&sums)[kRows * kVectors]) {
    if (args.residual_columns > 0) add_residual<kRows, kVectors>(args, row, sums);
    clamp_tile(sums, args.stage.min, args.stage.max);
    const size_t stride = args.output_stride;
    const size_t last_columns = args.columns - (kVectors - 1) * kLanes;
    std::byte* output = args.output + row * stride;
    FERRULE_UNROLL
    for (size_t r = 0; r < kRows; ++r, output += stride) {
      FERRULE_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        store_floats(sums[r * kVectors + v], output + v * kVectorBytes,
                     v + 1 < kVectors ? kLanes : last_columns);
      }
    }
  }
};

}  // namespace

template <>
FloatGemmKernels exported() {
  return {.f32 = make_method<FloatDot, FloatEpilogue>(RowFormat::float32),
          .saturate = saturate<FloatDot>};
}

FERRULE_END_KERNELS
