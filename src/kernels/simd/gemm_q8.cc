#include <bit>

#include "kernels/simd/gemm_tile.h"
#include "kernels/simd/integer_dots.h"
#include "kernels/simd/quantized.h"

FERRULE_BEGIN_KERNELS
namespace {

/// Scales `count` vectors of sums in place. Vector i uses block i % `blocks`.
HWY_NOINLINE void scale_in_float64(int32_t* sums, size_t count, const std::byte* panel,
                                   size_t blocks) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<int32_t, decltype(doubles)> ints;
  // Adding this and truncating rounds ties away from zero. Adding 0.5 would also round up the
  // double just below a half.
  const auto almost_half = hn::Set(doubles, 0x1.fffffffffffffp-2);
  for (size_t i = 0; i < count; ++i) {
    const std::byte* multipliers =
        panel + i % blocks * kScaleBlockBytes + scale_field_offset(ScaleField::wide, kLanes);
    for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(doubles)) {
      alignas(kVectorBytes) double aligned[hn::MaxLanes(doubles)];
      std::memcpy(aligned, multipliers + lane * sizeof(double), sizeof(aligned));
      int32_t* const at = sums + i * kLanes + lane;
      const auto steps =
          hn::Mul(hn::PromoteTo(doubles, hn::LoadU(ints, at)), hn::Load(doubles, aligned));
      hn::StoreU(hn::DemoteTo(ints, hn::Add(steps, hn::CopySignToAbs(almost_half, steps))), ints,
                 at);
    }
  }
}

struct QuantizedEnds {
  static constexpr size_t kHeaderBytes = kScaleBlockBytes;

  static HWY_INLINE Ints bias(const std::byte* header) {
    return scale_field(header, ScaleField::bias);
  }

  template <size_t kCount, size_t kVectors>
  static HWY_INLINE void scale(const GemmArgs& args, Ints (&sums)[kCount]) {
    if (args.stage.scaling == Scaling::fixed_point_rectified) {
      FERRULE_UNROLL
      for (size_t i = 0; i < kCount; ++i) {
        sums[i] = scale_fixed_point<true>(sums[i], args.panel + i % kVectors * kHeaderBytes);
      }
    } else if (args.stage.scaling == Scaling::fixed_point) {
      FERRULE_UNROLL
      for (size_t i = 0; i < kCount; ++i) {
        sums[i] = scale_fixed_point<false>(sums[i], args.panel + i % kVectors * kHeaderBytes);
      }
    } else {
      alignas(kVectorBytes) int32_t spilled[kCount * kLanes];
      FERRULE_UNROLL
      for (size_t i = 0; i < kCount; ++i) store_ints(sums[i], spilled + i * kLanes);
      scale_in_float64(spilled, kCount, args.panel, kVectors);
      FERRULE_UNROLL
      for (size_t i = 0; i < kCount; ++i) sums[i] = load_ints(spilled + i * kLanes);
    }
  }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void store(const GemmArgs& args, size_t row, Ints (&sums)[kRows * kVectors]) {
    constexpr size_t kColumns = kVectors * kLanes;
    scale<kRows * kVectors, kVectors>(args, sums);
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

}  // namespace

void add_gemm_q8_kernels(KernelTable& table) {
  constexpr bool kHasDotProduct = Int8Dot::kRowFormat != RowFormat::int16;
  table.gemm_i16 = make_family<Int16Dot, QuantizedEnds>(RowFormat::int16);
  table.gemm_i8 = make_family<Int8Dot, QuantizedEnds, kHasDotProduct ? 8 : 1>(Int8Dot::kRowFormat);
  table.saturate_q8 = saturate<std::conditional_t<kHasDotProduct, Int8Dot, Int16Dot>>;
}

FERRULE_END_KERNELS
