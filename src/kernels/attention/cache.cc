#include "kernels/attention/cache.h"
#include "kernels/core/lanes-inl.h"
#include "kernels/elementwise/functions-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();
/// A finite peak to start from, so that a block of masked scores gives zeros and not NaN.
constexpr float kNoPeak = std::numeric_limits<float>::lowest();

/// Asks for the row of the cache that is this far ahead. A long cache comes from memory, which
/// would stand idle while the further queries reuse a block.
HWY_INLINE void fetch_ahead(const FewQueriesArgs& args, size_t key) {
  constexpr size_t kRowsAhead = 32;
  const auto row = reinterpret_cast<uintptr_t>(args.cache) +
                   (key + kRowsAhead) * args.cache_stride * sizeof(float);
  for (size_t at = 0; at < args.width * sizeof(float); at += 64) prefetch(row + at);
}

HWY_INLINE Floats load_first(const float* from, size_t count) {
  return count >= kLanes ? load_floats(from)
                         : hn::IfThenElseZero(hn::FirstN(kF32, count), load_floats(from));
}

HWY_INLINE void store_first(Floats values, float* to, size_t count) {
  store_floats(values, reinterpret_cast<std::byte*>(to), count);
}

HWY_INLINE void rotate_halves(const RotateArgs& args) {
  for (size_t i = 0; i < args.pairs; i += kLanes) {
    const Floats first = load_floats(args.input + i);
    const Floats second = load_floats(args.input + args.pairs + i);
    const Floats cosine = load_floats(args.cosines + i);
    const Floats sine = load_floats(args.sines + i);
    const auto store = [&](Floats values, size_t at) {
      store_first(hn::Mul(values, constant(args.scale)), args.output + at, args.pairs - i);
    };
    store(hn::NegMulAdd(second, sine, hn::Mul(first, cosine)), i);
    store(hn::MulAdd(first, sine, hn::Mul(second, cosine)), args.pairs + i);
  }
}

HWY_INLINE void rotate_neighbours(const RotateArgs& args) {
  for (size_t i = 0; i < args.pairs; ++i) {
    const float first = args.input[2 * i];
    const float second = args.input[2 * i + 1];
    args.output[2 * i] = (first * args.cosines[i] - second * args.sines[i]) * args.scale;
    args.output[2 * i + 1] = (second * args.cosines[i] + first * args.sines[i]) * args.scale;
  }
}

void rotate(const RotateArgs& shared_args) noexcept {
  const RotateArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  args.is_interleaved ? rotate_neighbours(args) : rotate_halves(args);
  for (size_t d = 2 * args.pairs; d < args.width; d += kLanes) {
    store_first(hn::Mul(load_floats(args.input + d), constant(args.scale)), args.output + d,
                args.width - d);
  }
}

/// The dot products of `query` with `count` keys, at most one for each lane.
HWY_INLINE Floats score_lanes(const FewQueriesArgs& args, const float* query, const float* keys,
                              size_t count) {
  Floats sums[kLanes];
  FERRULE_UNROLL
  for (Floats& sum : sums) sum = hn::Zero(kF32);
  for (size_t d = 0; d < args.width; d += kLanes) {
    const Floats values = load_first(query + d, args.width - d);
    const auto add = [&](size_t present, size_t keys_here) {
      FERRULE_UNROLL
      for (size_t k = 0; k < kLanes; ++k) {
        const float* const key = keys + std::min(k, keys_here - 1) * args.cache_stride;
        sums[k] = hn::MulAdd(values, load_first(key + d, present), sums[k]);
      }
    };
    count == kLanes&& d + kLanes <= args.width ? add(kLanes, kLanes) : add(args.width - d, count);
  }
  return reduce_each<kLanes>(sums);
}

void score(const FewQueriesArgs& shared_args) noexcept {
  const FewQueriesArgs args = shared_args;
  for (size_t first = 0; first < args.length; first += kLanes) {
    const size_t count = std::min(kLanes, args.length - first);
    for (size_t r = 0; r < args.row_count; ++r) {
      for (size_t k = r; k < kLanes; k += args.row_count) fetch_ahead(args, first + k);
      const Floats scores = score_lanes(args, args.rows + r * args.row_stride,
                                        args.cache + first * args.cache_stride, count);
      store_first(scores, args.output + r * args.output_stride + first, count);
    }
  }
}

/// Rows [row, row + kRows), and the columns from `d` on.
template <size_t kRows>
HWY_NOINLINE void mix_tile(const FewQueriesArgs& shared_args, size_t row, size_t d) {
  constexpr size_t kVectors = 4;
  const FewQueriesArgs args = shared_args;
  size_t columns[kVectors];
  Floats sums[kRows * kVectors];
  FERRULE_UNROLL
  for (size_t v = 0; v < kVectors; ++v)
    columns[v] = d + v * kLanes < args.width ? d + v * kLanes : d;
  FERRULE_UNROLL
  for (Floats& sum : sums) sum = hn::Zero(kF32);
  for (size_t key = 0; key < args.length; ++key) {
    if (row + d == 0) fetch_ahead(args, key);
    FERRULE_UNROLL
    for (size_t s = 0; s < kRows * kVectors; ++s) {
      const Floats weight = constant(args.rows[(row + s / kVectors) * args.row_stride + key]);
      sums[s] = hn::MulAdd(
          weight, load_floats(args.cache + key * args.cache_stride + columns[s % kVectors]),
          sums[s]);
    }
  }
  FERRULE_UNROLL
  for (size_t s = 0; s < kRows * kVectors; ++s) {
    const size_t column = columns[s % kVectors];
    store_first(sums[s], args.output + (row + s / kVectors) * args.output_stride + column,
                args.width - column);
  }
}

void mix(const FewQueriesArgs& args) noexcept {
  constexpr std::array kTiles = {mix_tile<1>, mix_tile<2>, mix_tile<3>};
  for (size_t row = 0; row < args.row_count; row += kTiles.size()) {
    for (size_t d = 0; d < args.width; d += 4 * kLanes) {
      kTiles[std::min(kTiles.size(), args.row_count - row) - 1](args, row, d);
    }
  }
}

HWY_INLINE Floats capped(Floats scores, float softcap) {
  if (softcap <= 0) return scores;
  return hn::Mul(hyperbolic_tangent(divide(scores, constant(softcap))), constant(softcap));
}

SoftmaxSum exponentiate(float* scores, size_t count, float softcap, const float* bias) noexcept {
  Floats peaks = constant(kNoPeak);
  for (size_t k = 0; k < count; k += kLanes) {
    Floats score = capped(load_floats(scores + k), softcap);
    if (bias != nullptr) score = hn::Add(score, load_floats(bias + k));
    store_first(score, scores + k, count - k);
    // A NaN reaches the total, so it need not reach the peak.
    const auto is_higher = hn::And(hn::FirstN(kF32, count - k), hn::Gt(score, peaks));
    peaks = hn::IfThenElse(is_higher, score, peaks);
  }
  const Floats peak = hn::MaxOfLanes(kF32, peaks);
  Floats totals = hn::Zero(kF32);
  for (size_t k = 0; k < count; k += kLanes) {
    const Floats weights = exponential(hn::Sub(load_floats(scores + k), peak)).value();
    store_first(weights, scores + k, count - k);
    totals = hn::Add(totals, hn::IfThenElseZero(hn::FirstN(kF32, count - k), weights));
  }
  return {hn::GetLane(peak), hn::GetLane(hn::SumOfLanes(kF32, totals))};
}

constexpr size_t kTileVectors = kRegisters > 16 ? 4 : 3;
constexpr size_t kTileQueries = kTileVectors * kLanes;

/// A matrix whose values are broadcast, read along either axis.
struct Strided {
  const float* data;
  size_t row_stride;
  size_t depth_stride;
};

/// output[row][query] = `start`(that, its vector) + the sum of left[row][k] * right[k][query].
template <typename Start>
HWY_INLINE void multiply_lanes(Strided left, size_t rows, size_t depth, const float* right,
                               float* output, const Start& start) {
  constexpr size_t kRows = 4;
  for (size_t first = 0; first < rows; first += kRows) {
    size_t numbers[kRows];  // The last row stands in for those that are missing.
    Floats sums[kRows * kTileVectors];
    FERRULE_UNROLL
    for (size_t r = 0; r < kRows; ++r) numbers[r] = std::min(first + r, rows - 1);
    const auto place = [&](size_t s) {
      return output + numbers[s / kTileVectors] * kTileQueries + s % kTileVectors * kLanes;
    };
    FERRULE_UNROLL
    for (size_t s = 0; s < kRows * kTileVectors; ++s) sums[s] = start(place(s), s % kTileVectors);
    for (size_t k = 0; k < depth; ++k) {
      FERRULE_UNROLL
      for (size_t s = 0; s < kRows * kTileVectors; ++s) {
        const float value =
            left.data[numbers[s / kTileVectors] * left.row_stride + k * left.depth_stride];
        sums[s] =
            hn::MulAdd(constant(value),
                       load_floats(right + k * kTileQueries + s % kTileVectors * kLanes), sums[s]);
      }
    }
    FERRULE_UNROLL
    for (size_t s = 0; s < kRows * kTileVectors; ++s) store_floats(sums[s], place(s));
  }
}

/// Caps, biases and masks the scores of the keys [first, first + count).
HWY_INLINE void adjust_tile(const QueryTileArgs& args, size_t first, size_t count) {
  for (size_t at = 0; args.softcap > 0 && at < count * kTileQueries; at += kLanes) {
    store_floats(capped(load_floats(args.scores + at), args.softcap), args.scores + at);
  }
  for (size_t query = 0; args.biases != nullptr && query < kTileQueries; ++query) {
    for (size_t k = 0; k < count; ++k)
      args.scores[k * kTileQueries + query] += args.biases[query][first + k];
  }
  for (size_t k = 0; k < count; ++k) {
    const auto key = static_cast<int32_t>(first + k);
    if (key >= args.begins[kTileQueries - 1] && key < args.ends[0]) continue;
    for (size_t query = 0; query < kTileQueries; query += kLanes) {
      const auto is_seen = hn::AndNot(hn::Lt(hn::Set(kI32, key), load_ints(args.begins + query)),
                                      hn::Lt(hn::Set(kI32, key), load_ints(args.ends + query)));
      float* const scores = args.scores + k * kTileQueries + query;
      store_floats(
          hn::IfThenElse(hn::RebindMask(kF32, is_seen), load_floats(scores), constant(kMasked)),
          scores);
    }
  }
}

/// A softmax for each lane that takes its scores a block at a time.
struct RunningSoftmax {
  Floats peaks[kTileVectors];
  Floats totals[kTileVectors];
  /// By how much the last block has shrunk the weights of all before it.
  Floats decays[kTileVectors];

  /// `sinks` has a score for each lane that takes weight but has no value. It may be null.
  HWY_INLINE explicit RunningSoftmax(const float* sinks) {
    for (size_t v = 0; v < kTileVectors; ++v) {
      const Floats sink = sinks != nullptr ? load_floats(sinks + v * kLanes) : constant(kMasked);
      peaks[v] = hn::Max(sink, constant(kNoPeak));
      totals[v] = exponential(hn::Sub(sink, peaks[v])).value();
    }
  }

  /// Replaces the scores by their weights.
  HWY_INLINE void add(float* scores, size_t count) {
    FERRULE_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v) decays[v] = peaks[v];
    for (const float* row = scores; row < scores + count * kTileQueries; row += kTileQueries) {
      FERRULE_UNROLL
      for (size_t v = 0; v < kTileVectors; ++v)
        peaks[v] = hn::Max(load_floats(row + v * kLanes), peaks[v]);
    }
    FERRULE_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v) {
      decays[v] = exponential(hn::Sub(decays[v], peaks[v])).value();
      totals[v] = hn::Mul(totals[v], decays[v]);
    }
    for (float* row = scores; row < scores + count * kTileQueries; row += kTileQueries) {
      FERRULE_UNROLL
      for (size_t v = 0; v < kTileVectors; ++v) {
        const Floats weights =
            exponential(hn::Sub(load_floats(row + v * kLanes), peaks[v])).value();
        store_floats(weights, row + v * kLanes);
        totals[v] = hn::Add(totals[v], weights);
      }
    }
  }
};

void attend_tile(const QueryTileArgs& shared_args) noexcept {
  const QueryTileArgs args = shared_args;
  RunningSoftmax softmax(args.sinks);
  std::fill_n(args.output, args.width * kTileQueries, 0.0F);
  const auto end = static_cast<size_t>(args.ends[kTileQueries - 1]);
  for (auto first = static_cast<size_t>(args.begins[0]); first < end;
       first += QueryTileArgs::kTileKeys) {
    const size_t count = std::min(QueryTileArgs::kTileKeys, end - first);
    multiply_lanes({args.keys + first * args.width, args.width, 1}, count, args.width, args.queries,
                   args.scores, [](const float*, size_t) { return hn::Zero(kF32); });
    adjust_tile(args, first, count);
    softmax.add(args.scores, count);
    multiply_lanes({args.values + first * args.width, 1, args.width}, args.width, count,
                   args.scores, args.output, [&](const float* sums, size_t v) {
                     return hn::Mul(load_floats(sums), softmax.decays[v]);
                   });
  }
  for (size_t at = 0; at < args.width * kTileVectors; ++at) {
    float* const sums = args.output + at * kLanes;
    store_floats(divide(load_floats(sums), softmax.totals[at % kTileVectors]), sums);
  }
}

}  // namespace

template <>
CacheKernels exported() {
  return {rotate, score, mix, exponentiate, kTileQueries, attend_tile};
}

FERRULE_END_KERNELS
