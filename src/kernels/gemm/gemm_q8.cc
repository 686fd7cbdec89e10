#include <bit>

#include "kernels/core/quantized-inl.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/gemm_tile-inl.h"
#include "kernels/gemm/integer_dots-inl.h"
#include "kernels/gemm/runs_dot-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

/// Multiplies as many sums as a vector holds doubles.
template <typename HalfInts>
HWY_INLINE HalfInts times_doubles(HalfInts sums, const std::byte* multipliers) {
  const hn::ScalableTag<double> doubles;
  const auto steps = hn::Mul(hn::PromoteTo(doubles, sums),
                             hn::LoadU(doubles, reinterpret_cast<const double*>(multipliers)));
  // Adding this and truncating rounds ties away from zero. Adding 0.5 would also round up the
  // double just below a half.
  const auto almost_half = hn::CopySignToAbs(hn::Set(doubles, 0x1.fffffffffffffp-2), steps);
  return hn::DemoteTo(hn::DFromV<HalfInts>(), hn::Add(steps, almost_half));
}

HWY_INLINE Ints scale_in_float64(Ints sums, const std::byte* block) {
  const std::byte* multipliers = block + scale_field_offset(ScaleField::wide, kLanes);
#if HWY_TARGET == HWY_SCALAR
  alignas(double) std::byte aligned[sizeof(double)];
  std::memcpy(aligned, multipliers, sizeof(double));
  return times_doubles(sums, aligned);
#else
  const hn::Half<hn::ScalableTag<int32_t>> half;
  return hn::Combine(kI32, times_doubles(hn::UpperHalf(half, sums), multipliers + kVectorBytes),
                     times_doubles(hn::LowerHalf(half, sums), multipliers));
#endif
}

struct QuantizedEpilogue {
  static constexpr size_t kHeaderBytes = kScaleBlockBytes;

  static HWY_INLINE Ints bias(const std::byte* header) {
    return scale_field(header, ScaleField::bias);
  }

  /// A column at a time, so that its multipliers can stay in registers.
  template <auto kScale, size_t kCount, size_t kVectors>
  static HWY_INLINE void scale_columns(const GemmArgs& args, Ints (&sums)[kCount]) {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      FERRULE_UNROLL
      for (size_t i = v; i < kCount; i += kVectors) {
        sums[i] = kScale(sums[i], args.panel + v * kHeaderBytes);
      }
    }
  }

  template <size_t kCount, size_t kVectors>
  static HWY_INLINE void scale(const GemmArgs& args, Ints (&sums)[kCount]) {
    if (args.stage.scaling == Scaling::fixed_point_rectified) {
      scale_columns<scale_fixed_point<true>, kCount, kVectors>(args, sums);
    } else if (args.stage.scaling == Scaling::fixed_point) {
      scale_columns<scale_fixed_point<false>, kCount, kVectors>(args, sums);
    } else if (args.stage.scaling == Scaling::float32) {
      scale_columns<scale_in_float32, kCount, kVectors>(args, sums);
    } else {
      scale_columns<scale_in_float64, kCount, kVectors>(args, sums);
    }
  }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void store_as_floats(const GemmArgs& args, size_t row,
                                         const Ints (&steps)[kRows * kVectors]) {
    const ByteOutput byte_format = args.stage.bytes;
    const Ints min = hn::Set(kI32, byte_format.min - byte_format.zero_point);
    const Ints max = hn::Set(kI32, byte_format.max - byte_format.zero_point);
    const size_t stride = args.output_stride;
    std::byte* const output = args.output + row * stride;
    FERRULE_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      store_floats(hn::ConvertTo(kF32, hn::Min(hn::Max(steps[i], min), max)),
                   output + i / kVectors * stride + i % kVectors * kVectorBytes);
    }
  }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void store_sums(const GemmArgs& args, size_t row,
                                    const Ints (&sums)[kRows * kVectors]) {
    const size_t stride = args.output_stride;
    std::byte* const output = args.output + row * stride;
    FERRULE_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      store_ints(sums[i], output + i / kVectors * stride + i % kVectors * kVectorBytes);
    }
  }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void store(const GemmArgs& args, size_t row, Ints (&sums)[kRows * kVectors]) {
    constexpr size_t kColumns = kVectors * kLanes;
    if (args.stores_sums) return store_sums<kRows, kVectors>(args, row, sums);
    scale<kRows * kVectors, kVectors>(args, sums);
    if (args.stores_floats) return store_as_floats<kRows, kVectors>(args, row, sums);
    const NarrowedBytes tile(sums, ByteWriter(args.stage.bytes));
    const size_t stride = args.output_stride;
    std::byte* const output = args.output + row * stride;
    if (args.columns == kColumns) {
      FERRULE_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        std::memcpy(output + r * stride, tile.bytes + r * kColumns, kColumns);
      }
    } else {
      for (size_t r = 0; r < kRows; ++r) {
        copy_few<std::bit_floor(kColumns - 1)>(output + r * stride, tile.bytes + r * kColumns,
                                               args.columns);
      }
    }
  }
};

GemmMethod make_runs_method() {
#if defined(FERRULE_HAS_RUNS)
  return make_method<RunDot, QuantizedEpilogue>(RowFormat::uint8);
#else
  return {};
#endif
}

}  // namespace

template <>
IntegerGemmKernels exported() {
  constexpr bool kHasDotProduct = Int8Dot::kRowFormat != RowFormat::int16;
  return {.i16 = make_method<Int16Dot, QuantizedEpilogue>(RowFormat::int16),
          .i8 = make_method<Int8Dot, QuantizedEpilogue>(Int8Dot::kRowFormat),
          .i8_widens = !kHasDotProduct,
          .runs = make_runs_method(),
          .saturate = saturate<std::conditional_t<kHasDotProduct, Int8Dot, Int16Dot>>};
}

FERRULE_END_KERNELS
