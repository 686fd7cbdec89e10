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

template <size_t kVectors>
void multiply_together(const GemmArgs& args) noexcept {
  constexpr size_t kPanels = GemmTile::kPanelsTogether;
  constexpr size_t kStepBytes = kVectors * kVectorBytes;
  Floats sums[kPanels][kVectors];
  FERRULE_UNROLL
  for (size_t i = 0; i < kPanels * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = FloatEpilogue::bias(
        args.panel + i / kVectors * args.panel_stride + i % kVectors * kVectorBytes);
  }
  const std::byte* const row[] = {args.rows[0]};
  const std::byte* weights = args.panel + kStepBytes;
  for (size_t segment = 0; segment < args.segment_count; ++segment) {
    const size_t start = args.segment_offsets[segment];
    for (size_t at = start; at < start + args.segment_bytes;
         at += sizeof(float), weights += kStepBytes) {
      FERRULE_UNROLL
      for (size_t p = 0; p < kPanels; ++p) {
        multiply_step<FloatDot, 1, kVectors>(row, at, weights + p * args.panel_stride, sums[p]);
      }
    }
  }
  GemmArgs each = args;
  FERRULE_UNROLL
  for (auto& panel : sums) {
    FloatEpilogue::store<1, kVectors>(each, 0, panel);
    each.output += kStepBytes;
    each.residual_columns -= std::min(each.residual_columns, kVectors * kLanes);
    if (each.residual_columns > 0) each.residual += kStepBytes;
  }
}

}  // namespace

template <>
FloatGemmKernels exported() {
  GemmMethod method = make_method<FloatDot, FloatEpilogue>(RowFormat::float32);
  // The width that most panels of a large matrix have.
  constexpr size_t kUsualVectors = kRegisters > 16 ? 4 : 2;
  method.tiles[kUsualVectors - 1].run_together = multiply_together<kUsualVectors>;
  return {.f32 = method, .saturate = saturate<FloatDot>};
}

FERRULE_END_KERNELS
