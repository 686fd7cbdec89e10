// Arm's 8-bit matrix multiply, as a Dot type of gemm_tile-inl.h. One instruction multiplies eight
// values of two rows by two columns, which is twice the work of a dot product.
#pragma once

#include "kernels/gemm/gemm_tile-inl.h"
#include "kernels/gemm/integer_dots-inl.h"

#if defined(FERRULE_ISA_NEON_I8MM)
FERRULE_BEGIN_KERNELS

struct MatrixDot : Int8Dot {
  static constexpr bool kHasOwnLoops = true;
  static constexpr bool kMultipliesByLane = false;
  static constexpr size_t kGroup = 8;
  static constexpr size_t kRowBytes = kGroup;
  static constexpr size_t kWeightBytes = 2 * kVectorBytes;

  /// An odd last row is paired with itself.
  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void accumulate_tile(const GemmArgs& args, const std::byte* const* first_row,
                                         const std::byte* weights, Lookahead& /*lookahead*/,
                                         Ints (&sums)[kRows * kVectors]) {
    constexpr size_t kPairs = (kRows + 1) / 2;
    const std::byte* rows[2 * kPairs];
    FERRULE_UNROLL
    for (size_t r = 0; r < 2 * kPairs; ++r) rows[r] = first_row[std::min(r, kRows - 1)];
    // Each block has two columns of one row, and then of the next. Every row starts from its
    // biases.
    int32x4_t blocks[kPairs][2 * kVectors];
    FERRULE_UNROLL
    for (size_t i = 0; i < kPairs * kVectors; ++i) {
      const int32x4_t biases = sums[i % kVectors].raw;
      blocks[i / kVectors][2 * (i % kVectors)] = lower_halves(biases, biases);
      blocks[i / kVectors][2 * (i % kVectors) + 1] = upper_halves(biases, biases);
    }
    for (const size_t start : std::span(args.segment_offsets, args.segment_count)) {
      size_t at = start;
      do {
        multiply(rows, at, weights, blocks);
        weights += kVectors * kWeightBytes;
        at += kGroup;
      } while (at != start + args.segment_bytes);
    }
    FERRULE_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      const int32x4_t* const pair = &blocks[i / kVectors / 2][2 * (i % kVectors)];
      sums[i] = Ints(i / kVectors % 2 == 0 ? lower_halves(pair[0], pair[1])
                                           : upper_halves(pair[0], pair[1]));
    }
  }

 private:
  template <size_t kPairs, size_t kBlocks>
  static HWY_INLINE void multiply(const std::byte* const (&rows)[2 * kPairs], size_t at,
                                  const std::byte* weights, int32x4_t (&blocks)[kPairs][kBlocks]) {
    int8x16_t values[kPairs];
    FERRULE_UNROLL
    for (size_t p = 0; p < kPairs; ++p) {
      values[p] = vcombine_s8(vld1_s8(reinterpret_cast<const int8_t*>(rows[2 * p] + at)),
                              vld1_s8(reinterpret_cast<const int8_t*>(rows[2 * p + 1] + at)));
    }
    FERRULE_UNROLL
    for (size_t b = 0; b < kBlocks; ++b) {
      const int8x16_t columns = load_weights(weights + b * kVectorBytes);
      FERRULE_UNROLL
      for (size_t p = 0; p < kPairs; ++p)
        blocks[p][b] = vmmlaq_s32(blocks[p][b], values[p], columns);
    }
  }

  static HWY_INLINE int32x4_t lower_halves(int32x4_t a, int32x4_t b) {
    return vreinterpretq_s32_s64(vzip1q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
  }
  static HWY_INLINE int32x4_t upper_halves(int32x4_t a, int32x4_t b) {
    return vreinterpretq_s32_s64(vzip2q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
  }
};

FERRULE_END_KERNELS
#endif
