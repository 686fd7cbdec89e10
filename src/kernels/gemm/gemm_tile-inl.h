// The loops of a GEMM, for any way of multiplying.
//
// A Dot type defines the multiplication: its Sums type, the bytes that a step takes from a row
// (kRowBytes) and from one vector of columns (kWeightBytes), how far to unroll (kUnroll), and
// load_weights(), broadcast() and multiply_add(). An Epilogue type scales, clamps and stores a
// tile's finished sums, and also gives the biases that they start from.
#pragma once

#include "kernels/core/vector-inl.h"
#include "kernels/gemm/gemm.h"

FERRULE_BEGIN_KERNELS

/// While the tiles of a panel reuse its weights from the cache, memory would stand idle, and the
/// next panel's first tile would then wait for it. So every step of every tile fetches a little of
/// that panel. On Zen 3 this gains up to 20% on 7x7 images; prefetching the next pixels gains
/// nothing.
struct Lookahead {
  uintptr_t next;
  size_t step;
};

/// Adds the products of the values `at` bytes into each row. Sum r * kVectors + v is that of row r
/// and vector v.
template <typename Dot, size_t kRows, size_t kVectors>
HWY_INLINE void multiply_step(const std::byte* const (&rows)[kRows], size_t at,
                              const std::byte* weights,
                              typename Dot::Sums (&sums)[kRows * kVectors]) {
  decltype(Dot::load_weights(weights)) columns[kVectors];
  FERRULE_UNROLL
  for (size_t v = 0; v < kVectors; ++v) {
    columns[v] = Dot::load_weights(weights + v * Dot::kWeightBytes);
  }
  FERRULE_UNROLL
  for (size_t r = 0; r < kRows; ++r) {
    const auto values = Dot::broadcast(rows[r] + at);
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      Dot::multiply_add(values, columns[v], sums[r * kVectors + v]);
    }
  }
}

/// NEON multiplies by any lane of a register, so one load from a row serves kUnroll steps. Such a
/// Dot also has load_steps() and multiply_add_lane().
template <typename Dot>
concept MultipliesByLane = Dot::kMultipliesByLane;

/// The steps from kLane on. The rows fill the registers, so weights come one vector at a time.
template <typename Dot, size_t kVectors, int kLane = 0, typename Values, size_t kRows>
HWY_INLINE void multiply_lanes(const Values (&values)[kRows], const std::byte* weights,
                               typename Dot::Sums (&sums)[kRows * kVectors]) {
  FERRULE_UNROLL
  for (size_t v = 0; v < kVectors; ++v, weights += Dot::kWeightBytes) {
    const auto columns = Dot::load_weights(weights);
    FERRULE_UNROLL
    for (size_t r = 0; r < kRows; ++r) {
      Dot::template multiply_add_lane<kLane>(values[r], columns, sums[r * kVectors + v]);
    }
  }
  if constexpr (kLane + 1 < Dot::kUnroll)
    multiply_lanes<Dot, kVectors, kLane + 1>(values, weights, sums);
}

template <typename Dot, size_t kRows, size_t kVectors, size_t kSteps>
HWY_INLINE void multiply_steps(const std::byte* const (&rows)[kRows], size_t at,
                               const std::byte* weights,
                               typename Dot::Sums (&sums)[kRows * kVectors]) {
  if constexpr (MultipliesByLane<Dot> && kSteps > 1) {
    decltype(Dot::load_steps(weights)) values[kRows];
    FERRULE_UNROLL
    for (size_t r = 0; r < kRows; ++r) values[r] = Dot::load_steps(rows[r] + at);
    multiply_lanes<Dot, kVectors>(values, weights, sums);
  } else {
    FERRULE_UNROLL
    for (size_t i = 0; i < kSteps; ++i) {
      multiply_step<Dot, kRows, kVectors>(rows, at + i * Dot::kRowBytes,
                                          weights + i * kVectors * Dot::kWeightBytes, sums);
    }
  }
}

/// Takes kSteps steps for each test of the loop. That gains nothing on a core of its own, but a
/// core that runs two threads is short of issue slots before it is short of multipliers.
template <typename Dot, size_t kRows, size_t kVectors, size_t kSteps>
HWY_INLINE void accumulate(const GemmArgs& args, const std::byte* const* first_row,
                           const std::byte* weights, Lookahead& lookahead,
                           typename Dot::Sums (&sums)[kRows * kVectors]) {
  constexpr size_t kStepBytes = kVectors * Dot::kWeightBytes;
  const std::byte* rows[kRows];
  FERRULE_UNROLL
  for (size_t r = 0; r < kRows; ++r) rows[r] = first_row[r];

  const size_t* segment = args.segment_offsets;
  const size_t* const last_segment = segment + args.segment_count;
  do {
    size_t at = *segment;
    const size_t end = at + args.segment_bytes;
    do {
      multiply_steps<Dot, kRows, kVectors, kSteps>(rows, at, weights, sums);
      // A tile of one row or one vector has no load slot to spare. In a matrix-vector product,
      // prefetching gains about 1% on Zen 3, and slows small models by 5% or more on Zen 5.
      if constexpr (Dot::kLooksAhead && kRows > 1 && kVectors > 1) {
        prefetch(lookahead.next);
        lookahead.next += kSteps * lookahead.step;
      }
      weights += kSteps * kStepBytes;
      at += kSteps * Dot::kRowBytes;
    } while (at != end);
  } while (++segment != last_segment);
}

/// Does `tiles` tiles of kRows rows, from `row` on.
template <typename Dot, typename Epilogue, size_t kRows, size_t kVectors>
HWY_NOINLINE void multiply_tiles(const GemmArgs& args, size_t row, size_t tiles,
                                 Lookahead& shared_lookahead) {
  // Small tiles are remainders, which are not worth the code.
  constexpr size_t kSteps = kRows * kVectors >= 8 && kRows > 1 ? Dot::kUnroll : 1;
  const std::byte* const weights = args.panel + kVectors * Epilogue::kHeaderBytes;
  Lookahead lookahead = shared_lookahead;
  for (; tiles > 0; --tiles, row += kRows) {
    typename Dot::Sums sums[kRows * kVectors];
    FERRULE_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      sums[i] = Epilogue::bias(args.panel + i % kVectors * Epilogue::kHeaderBytes);
    }
    if constexpr (requires { Dot::kHasOwnLoops; }) {
      Dot::template accumulate_tile<kRows, kVectors>(args, args.rows + row, weights, lookahead,
                                                     sums);
    } else if (args.segment_bytes % (kSteps * Dot::kRowBytes) == 0 || kSteps == 1) {
      accumulate<Dot, kRows, kVectors, kSteps>(args, args.rows + row, weights, lookahead, sums);
    } else {
      accumulate<Dot, kRows, kVectors, 1>(args, args.rows + row, weights, lookahead, sums);
    }
    Epilogue::template store<kRows, kVectors>(args, row, sums);
  }
  shared_lookahead = lookahead;
}

/// Covers `count` rows with tiles of kRows rows or fewer. A tile with few rows has too few sums in
/// flight to keep the multipliers busy, so a remainder is spread thin: 49 rows are 4 * 6 + 5 * 5,
/// not 8 * 6 + 1.
template <typename Dot, typename Epilogue, size_t kRows, size_t kVectors>
HWY_INLINE void multiply_rows(const GemmArgs& args, size_t row, size_t count,
                              Lookahead& lookahead) {
  const size_t tiles = (count + kRows - 1) / kRows;
  const size_t short_tiles = tiles * kRows - count;
  if (short_tiles < tiles) {
    multiply_tiles<Dot, Epilogue, kRows, kVectors>(args, row, tiles - short_tiles, lookahead);
    row += (tiles - short_tiles) * kRows;
    count -= (tiles - short_tiles) * kRows;
  }
  if constexpr (kRows > 1) {
    if (count > 0) multiply_rows<Dot, Epilogue, kRows - 1, kVectors>(args, row, count, lookahead);
  }
}

template <typename Dot, typename Epilogue, size_t kRows, size_t kVectors>
void multiply_panel(const GemmArgs& args) noexcept {
  constexpr size_t kStepBytes = kVectors * Dot::kWeightBytes;
  const size_t steps = args.segment_count * args.segment_bytes / Dot::kRowBytes;
  const size_t tiles = (args.row_count + kRows - 1) / kRows;
  const size_t panel_bytes = kVectors * Epilogue::kHeaderBytes + steps * kStepBytes;
  Lookahead lookahead{reinterpret_cast<uintptr_t>(args.panel), 0};
  if (Dot::kLooksAhead && args.has_next_panel && args.row_count > 1) {
    lookahead = {lookahead.next + panel_bytes, panel_bytes / (tiles * steps + 1) + 1};
  }
  multiply_rows<Dot, Epilogue, kRows, kVectors>(args, 0, args.row_count, lookahead);
}

/// The tallest tile of this width whose sums, weights and temporaries fit the registers. Its row
/// pointers must fit theirs too.
template <typename Dot, typename Epilogue, size_t kVectors, size_t kMaxRows>
GemmTile make_tile() {
  constexpr size_t kFit = MultipliesByLane<Dot>
                              ? (kRegisters - 2) / (kVectors + 1)
                              : (kRegisters - kVectors - Dot::kTemporaries) / kVectors;
  constexpr size_t kRows = std::clamp<size_t>(kFit, 1, kMaxRows);
  return {kRows, kVectors, multiply_panel<Dot, Epilogue, kRows, kVectors>};
}

template <typename Dot, typename Epilogue>
GemmMethod make_method(RowFormat row_format) {
  constexpr size_t kMaxRows = kFavoursSize ? 6 : 8;
  GemmMethod method{.row_format = row_format,
                    .weight_bytes = Dot::kWeightBytes / kLanes / Dot::kGroup,
                    .group = Dot::kGroup,
                    .wide_row = make_tile<Dot, Epilogue, 8, 1>()};
  method.tiles[0] = make_tile<Dot, Epilogue, 1, kMaxRows>();
  method.tiles[1] = make_tile<Dot, Epilogue, 2, kMaxRows>();
  method.tiles[2] = make_tile<Dot, Epilogue, 3, kMaxRows>();
  if constexpr (kRegisters > 16) method.tiles[3] = make_tile<Dot, Epilogue, 4, kMaxRows>();
  return method;
}

template <typename Dot>
size_t saturate(size_t rounds) noexcept {
  constexpr size_t kSums = 12;
  alignas(kVectorBytes) static std::byte operands[kVectorBytes];
  typename Dot::Sums sums[kSums];
  FERRULE_UNROLL
  for (auto& sum : sums) sum = hn::Zero(hn::DFromV<typename Dot::Sums>());
  for (size_t round = 0; round < rounds; ++round) {
    // The compiler must believe that the operands change, or it would multiply them only once.
    const auto columns = Dot::load_weights(operands);
    FERRULE_UNROLL
    for (auto& sum : sums) {
      asm volatile("" : "+m"(operands));
      Dot::multiply_add(Dot::broadcast(operands), columns, sum);
    }
  }
  FERRULE_UNROLL
  for (auto sum : sums) asm volatile("" : : "m"(sum));
  return rounds * kSums * kLanes * Dot::kGroup;
}

FERRULE_END_KERNELS
