// The Dot type of IntegerGemmKernels::runs, for x86 without VNNI.
//
// There a multiplication of bytes gives 16-bit sums of pairs, and widening them takes a second
// multiplication. Widening once for a whole run of groups nearly halves the multiplications.
#pragma once

#include "kernels/gemm/gemm_tile-inl.h"
#include "kernels/gemm/integer_dots-inl.h"

#if defined(FERRULE_X86_BITS) && !defined(FERRULE_VNNI)
#define FERRULE_HAS_RUNS

FERRULE_BEGIN_KERNELS

HWY_INLINE Ints multiply_pairs(Ints values, Ints weights) {
  return {FERRULE_X86(maddubs_epi16)(values.raw, weights.raw)};
}
HWY_INLINE Ints widen_pairs(Ints pairs) {
  return {FERRULE_X86(madd_epi16)(pairs.raw, FERRULE_X86(set1_epi16)(1))};
}

/// Widens after every multiplication.
struct PairDot : Int16Dot {
  static constexpr size_t kGroup = 4;

  static HWY_INLINE void multiply_add(Ints values, Ints weights, Ints& sums) {
    add_in_place(sums, widen_pairs(multiply_pairs(values, weights)));
  }
};

/// Its sums are pairs of int16, which wrap round.
struct RunDot : PairDot {
  static constexpr bool kHasOwnLoops = true;
  static constexpr bool kLooksAhead = true;
  /// With fewer rows, centring the runs would cost more than they save.
  static constexpr size_t kFewestRows = 3;

  static HWY_INLINE void multiply_add(Ints values, Ints weights, Ints& sums) {
#if FERRULE_X86_BITS == 256 && !defined(__clang__)
    // Left to itself, GCC takes two temporaries, and then spills the sums.
    Ints pairs;
    asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
        : "+v"(sums.raw), "=&v"(pairs.raw)
        : "v"(values.raw), "v"(weights.raw));
#else
    sums.raw = FERRULE_X86(add_epi16)(sums.raw, multiply_pairs(values, weights).raw);
#endif
  }

  /// A run starts from minus its sum for a row of 128s, so it ends at the sum for values between
  /// -128 and 127, which fits 16 bits. This writes the total that is taken off, then those starts.
  template <size_t kVectors>
  static HWY_INLINE void centre_runs(const GemmArgs& args, const std::byte* weights) {
    const Ints centre{FERRULE_X86(set1_epi8)(-128)};
    const size_t groups = args.segment_bytes / kGroup;
    Ints totals[kVectors];
    FERRULE_UNROLL
    for (Ints& total : totals) total = hn::Zero(kI32);
    std::byte* starts = args.runs->scratch;
    for (size_t segment = 0; segment < args.segment_count; ++segment) {
      for (size_t first = 0; first < groups; first += args.runs->groups) {
        const size_t count = std::min(args.runs->groups, groups - first);
        starts += kVectors * kVectorBytes;
        FERRULE_UNROLL
        for (size_t v = 0; v < kVectors; ++v) {
          Ints sums = hn::Zero(kI32);
          for (size_t i = 0; i < count; ++i) {
            multiply_add(centre, load_ints(weights + (i * kVectors + v) * kVectorBytes), sums);
          }
          add_in_place(totals[v], widen_pairs(sums));
          store_ints({FERRULE_X86(sub_epi16)(hn::Zero(kI32).raw, sums.raw)},
                     starts + v * kVectorBytes);
        }
        weights += count * kVectors * kVectorBytes;
      }
    }
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      store_ints(totals[v], args.runs->scratch + v * kVectorBytes);
  }

  /// The registers hold a run, so `sums` stay in memory. GCC would keep the run there too if loops
  /// indexed it, so kSum counts through the tile.
  template <size_t kRows, size_t kVectors, size_t... kSum>
  static HWY_NOINLINE void accumulate_runs(const GemmArgs& args, const std::byte* const* first_row,
                                           const std::byte* weights, Lookahead lookahead,
                                           Ints* sums, std::index_sequence<kSum...> /*tile*/) {
    constexpr size_t kStepBytes = kVectors * kVectorBytes;
    const std::byte* rows[kRows];
    FERRULE_UNROLL
    for (size_t r = 0; r < kRows; ++r) rows[r] = first_row[r];
    const size_t run_bytes = args.runs->groups * kGroup;
    const std::byte* starts = args.runs->scratch;
    for (size_t segment = 0; segment < args.segment_count; ++segment) {
      size_t at = args.segment_offsets[segment];
      for (const size_t end = at + args.segment_bytes; at != end;) {
        starts += kStepBytes;
        Ints run[] = {load_ints(starts + kSum % kVectors * kVectorBytes)...};
        const size_t run_end = std::min(at + run_bytes, end);
        do {
          (multiply_add(broadcast(rows[kSum / kVectors] + at),
                        load_ints(weights + kSum % kVectors * kVectorBytes), run[kSum]),
           ...);
          prefetch(lookahead.next);
          lookahead.next += lookahead.step;
          weights += kStepBytes;
          at += kGroup;
        } while (at != run_end);
        ((sums[kSum] = wrapping_add(sums[kSum], widen_pairs(run[kSum]))), ...);
        // Or the compiler would try to hold the sums in registers too.
        asm volatile("" : : : "memory");
      }
    }
  }

  template <size_t kRows, size_t kVectors>
  static HWY_INLINE void accumulate_tile(const GemmArgs& args, const std::byte* const* first_row,
                                         const std::byte* weights, Lookahead& lookahead,
                                         Ints (&sums)[kRows * kVectors]) {
    constexpr size_t kStepBytes = kVectors * kVectorBytes;
    const std::byte* rows[kRows];
    FERRULE_UNROLL
    for (size_t r = 0; r < kRows; ++r) rows[r] = first_row[r];
    const size_t groups = args.segment_count * args.segment_bytes / kGroup;
    if constexpr (kRows < kFewestRows) {
      accumulate<PairDot, kRows, kVectors, 1>(args, first_row, weights, lookahead, sums);
    } else {
      if (first_row == args.rows) centre_runs<kVectors>(args, weights);
      FERRULE_UNROLL
      for (size_t i = 0; i < kRows * kVectors; ++i) {
        add_in_place(sums[i], load_ints(args.runs->scratch + i % kVectors * kVectorBytes));
      }
      accumulate_runs<kRows, kVectors>(args, first_row, weights, lookahead, sums,
                                       std::make_index_sequence<kRows * kVectors>{});
      lookahead.next += groups * lookahead.step;
    }
    weights += groups * kStepBytes;
    for (const auto [segment, offset] : args.runs->spills) {
      multiply_step<PairDot, kRows, kVectors>(rows, args.segment_offsets[segment] + offset, weights,
                                              sums);
      weights += kStepBytes;
    }
  }
};

FERRULE_END_KERNELS

#endif
