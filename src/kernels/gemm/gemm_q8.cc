#include <bit>

#include "kernels/core/scale_tile-inl.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/gemm_tile-inl.h"
#include "kernels/gemm/integer_dots-inl.h"
#include "kernels/gemm/matrix_dot-inl.h"
#include "kernels/gemm/runs_dot-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

struct QuantizedEpilogue {
  static constexpr size_t kHeaderBytes = kScaleBlockBytes;

  static HWY_INLINE Ints bias(const std::byte* header) {
    return scale_field(header, ScaleField::bias);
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
    scale_tile<kVectors>(args.stage.scaling, args.panel, kHeaderBytes, sums);
    if (args.stores_floats) return store_as_floats<kRows, kVectors>(args, row, sums);
    const ByteWriter writer(args.stage.bytes);
    const size_t stride = args.output_stride;
    std::byte* const output = args.output + row * stride;
    // Each branch has a tile of its own, so that the first can stay in registers.
    if (HWY_LIKELY(args.columns == kColumns)) {
      const NarrowedBytes tile(sums, writer);
      FERRULE_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        std::memcpy(output + r * stride, tile.bytes + r * kColumns, kColumns);
      }
    } else {
      const NarrowedBytes tile(sums, writer);
      for (size_t r = 0; r < kRows; ++r) {
        copy_few<std::bit_floor(kColumns - 1)>(output + r * stride, tile.bytes + r * kColumns,
                                               args.columns);
      }
    }
  }
};

#if defined(FERRULE_ISA_NEON_I8MM)
using FastestInt8Dot = MatrixDot;
#else
using FastestInt8Dot = Int8Dot;
#endif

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
          .i8 = make_method<FastestInt8Dot, QuantizedEpilogue>(Int8Dot::kRowFormat),
          .i8_widens = !kHasDotProduct,
          .runs = make_runs_method(),
          .saturate = saturate<std::conditional_t<kHasDotProduct, Int8Dot, Int16Dot>>};
}

FERRULE_END_KERNELS
