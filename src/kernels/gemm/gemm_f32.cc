#include "kernels/core/lanes-inl.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/gemm_tile-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

struct FloatDot {
  using Sums = Floats;
  static constexpr bool kLooksAhead = true;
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

#if defined(FERRULE_NEON64)
  static constexpr bool kMultipliesByLane = true;
  static constexpr size_t kUnroll = kLanes;
  static HWY_INLINE Floats load_steps(const std::byte* from) { return load_floats(from); }
  template <int kLane>
  static HWY_INLINE void multiply_add_lane(Floats values, Floats weights, Floats& sums) {
    sums = Floats(vfmaq_laneq_f32(sums.raw, weights.raw, values.raw, kLane));
  }
#else
  static constexpr size_t kUnroll = kLanes == 8 ? 4 : 1;
#endif
};

struct Bfloat16Dot : FloatDot {
  static constexpr size_t kWeightBytes = kVectorBytes / 2;

  static HWY_INLINE Floats load_weights(const std::byte* from) { return load_bfloat16s(from); }
};

struct Float16Dot : Bfloat16Dot {
  static HWY_INLINE Floats load_weights(const std::byte* from) { return load_float16s(from); }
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

template <typename Dot, size_t kVectors>
void multiply_together(const GemmArgs& args) noexcept {
  constexpr size_t kPanels = GemmTile::kPanelsTogether;
  constexpr size_t kStepBytes = kVectors * Dot::kWeightBytes;
  constexpr size_t kPanelBytes = kVectors * kVectorBytes;
  Floats sums[kPanels][kVectors];
  FERRULE_UNROLL
  for (size_t i = 0; i < kPanels * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = FloatEpilogue::bias(
        args.panel + i / kVectors * args.panel_stride + i % kVectors * kVectorBytes);
  }
  const std::byte* const row[] = {args.rows[0]};
  const std::byte* weights = args.panel + kPanelBytes;
  for (size_t segment = 0; segment < args.segment_count; ++segment) {
    const size_t start = args.segment_offsets[segment];
    for (size_t at = start; at < start + args.segment_bytes;
         at += sizeof(float), weights += kStepBytes) {
      FERRULE_UNROLL
      for (size_t p = 0; p < kPanels; ++p) {
        multiply_step<Dot, 1, kVectors>(row, at, weights + p * args.panel_stride, sums[p]);
      }
    }
  }
  GemmArgs each = args;
  FERRULE_UNROLL
  for (auto& panel : sums) {
    FloatEpilogue::store<1, kVectors>(each, 0, panel);
    each.output += kPanelBytes;
    each.residual_columns -= std::min(each.residual_columns, kVectors * kLanes);
    if (each.residual_columns > 0) each.residual += kPanelBytes;
  }
}

constexpr size_t kColumnRows = 8;

/// Adds the products of a vector of each row. Lanes that are not `present` may hold anything.
template <bool kIsWhole>
HWY_INLINE void multiply_along(const std::byte* const (&rows)[kColumnRows], size_t at,
                               const std::byte* weights, hn::Mask<decltype(kF32)> present,
                               Floats (&sums)[kColumnRows]) {
  const auto load = [&](const std::byte* from) {
    return kIsWhole ? load_floats(from) : hn::IfThenElseZero(present, load_floats(from));
  };
  const Floats factors = load(weights);
  FERRULE_UNROLL
  for (size_t r = 0; r < kColumnRows; ++r)
    sums[r] = hn::MulAdd(load(rows[r] + at), factors, sums[r]);
}

void multiply_column(const GemmArgs& args) noexcept {
  constexpr size_t kTogether = std::min(kColumnRows, kLanes);
  const size_t whole_bytes = args.segment_bytes / kVectorBytes * kVectorBytes;
  const auto present = hn::FirstN(kF32, (args.segment_bytes - whole_bytes) / sizeof(float));
  for (size_t first = 0; first < args.row_count; first += kColumnRows) {
    const std::byte* rows[kColumnRows];
    Floats sums[kColumnRows];
    FERRULE_UNROLL
    for (size_t r = 0; r < kColumnRows; ++r) {
      rows[r] = args.rows[std::min(first + r, args.row_count - 1)];
      sums[r] = hn::Zero(kF32);
    }
    const std::byte* weights = args.panel + sizeof(float);
    for (const size_t start : std::span(args.segment_offsets, args.segment_count)) {
      for (size_t at = 0; at < whole_bytes; at += kVectorBytes)
        multiply_along<true>(rows, start + at, weights + at, present, sums);
      if (whole_bytes < args.segment_bytes)
        multiply_along<false>(rows, start + whole_bytes, weights + whole_bytes, present, sums);
      weights += args.segment_bytes;
    }
    float totals[kColumnRows + kLanes];
    FERRULE_UNROLL
    for (size_t r = 0; r < kColumnRows; r += kTogether) {
      store_floats(hn::Add(reduce_each<kTogether>(sums + r), FloatDot::broadcast(args.panel)),
                   totals + r);
    }
    for (size_t row = first; row < std::min(first + kColumnRows, args.row_count); ++row) {
      float total = totals[row - first];
      if (args.residual_columns > 0)
        total += *reinterpret_cast<const float*>(args.residual + row * args.residual_stride);
      *reinterpret_cast<float*>(args.output + row * args.output_stride) =
          std::clamp(total, args.stage.min, args.stage.max);
    }
  }
}

template <typename Dot>
GemmMethod make_float_method() {
  GemmMethod method = make_method<Dot, FloatEpilogue>(RowFormat::float32);
  // The width that most panels of a large matrix have.
  constexpr size_t kUsualVectors = kRegisters > 16 ? 4 : 2;
  method.tiles[kUsualVectors - 1].run_together = multiply_together<Dot, kUsualVectors>;
  return method;
}

GemmMethod make_float16_method() {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_WASM || \
    defined(FERRULE_NEON32)
  return {};
#else
  return make_float_method<Float16Dot>();
#endif
}

}  // namespace

template <>
FloatGemmKernels exported() {
  const GemmTile column{kColumnRows, 1, multiply_column};
  return {.f32 = make_float_method<FloatDot>(),
          .bfloat16 = make_float_method<Bfloat16Dot>(),
          .float16 = make_float16_method(),
          .by_column = {.weight_bytes = sizeof(float),
                        .tiles = {column, column, column, column},
                        .wide_row = column},
          .saturate = saturate<FloatDot>};
}

FERRULE_END_KERNELS
