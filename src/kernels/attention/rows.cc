#include "kernels/attention/rows.h"
#include "kernels/elementwise/functions-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Highway leaves open what a maximum over lanes makes of a NaN. A sum keeps it.
HWY_INLINE Floats unless_nan(Floats lanes, Floats result) {
  return hn::AllFalse(kF32, hn::IsNaN(lanes)) ? result : hn::SumOfLanes(kF32, lanes);
}

// A Reducer's finish() gives its result in every lane.
struct Largest {
  static constexpr float kIdentity = -kInfinity;
  static HWY_INLINE Floats merge(Floats a, Floats b) { return larger(a, b); }
  static HWY_INLINE Floats finish(Floats lanes) {
    return unless_nan(lanes, hn::MaxOfLanes(kF32, lanes));
  }
};

struct Smallest {
  static constexpr float kIdentity = kInfinity;
  static HWY_INLINE Floats merge(Floats a, Floats b) { return smaller(a, b); }
  static HWY_INLINE Floats finish(Floats lanes) {
    return unless_nan(lanes, hn::MinOfLanes(kF32, lanes));
  }
};

/// A faster maximum that may miss a NaN. It suits a softmax, whose sum finds the NaN.
struct Peak {
  static constexpr float kIdentity = -kInfinity;
  static HWY_INLINE Floats merge(Floats a, Floats b) { return hn::Max(a, b); }
  static HWY_INLINE Floats finish(Floats lanes) { return hn::MaxOfLanes(kF32, lanes); }
};

struct Total {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats merge(Floats a, Floats b) { return hn::Add(a, b); }
  static HWY_INLINE Floats finish(Floats lanes) { return hn::SumOfLanes(kF32, lanes); }
};

/// Reduces the vectors `terms(at)` of a row, where `at` is in bytes. Four chains run side by side,
/// to hide their latency.
template <typename Reducer, typename Terms>
HWY_INLINE Floats reduce(size_t columns, const Terms& terms) {
  const Floats identity = constant(Reducer::kIdentity);
  Floats state = identity;
  size_t i = 0;
  if (columns >= 4 * kLanes) {
    Floats states[] = {identity, identity, identity, identity};
    for (; i + 4 * kLanes <= columns; i += 4 * kLanes) {
      FERRULE_UNROLL
      for (size_t v = 0; v < 4; ++v) {
        states[v] = Reducer::merge(states[v], terms((i + v * kLanes) * sizeof(float)));
      }
    }
    state =
        Reducer::merge(Reducer::merge(states[0], states[1]), Reducer::merge(states[2], states[3]));
  }
  for (; i + kLanes <= columns; i += kLanes) {
    state = Reducer::merge(state, terms(i * sizeof(float)));
  }
  if (i < columns) {
    const Floats last = terms(i * sizeof(float));
    state = Reducer::merge(state, hn::IfThenElse(hn::FirstN(kF32, columns - i), last, identity));
  }
  return Reducer::finish(state);
}

struct Values {
  const std::byte* row;

  HWY_INLINE Floats operator()(size_t at) const { return load_floats(row + at); }
};

template <typename Reducer, bool kAverages = false>
void reduce_rows(const RowArgs& shared_args) noexcept {
  const RowArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  auto* const output = reinterpret_cast<float*>(args.output);
  for (size_t r = 0; r < args.rows; ++r) {
    const Values values{args.input + r * args.columns * sizeof(float)};
    const float result = hn::GetLane(reduce<Reducer>(args.columns, values));
    output[r] = kAverages ? result / static_cast<float>(args.columns) : result;
  }
}

HWY_INLINE Floats scaled_exponential(Floats x, Floats scale) {
  return exponential(hn::Mul(x, scale)).value();
}
HWY_INLINE Floats minus(Floats x, Floats amount) { return hn::Sub(x, amount); }
HWY_INLINE Floats times(Floats x, Floats factor) { return hn::Mul(x, factor); }

/// Each pass covers several short rows, so that their reductions overlap and their exponentials
/// fill whole vectors.
void softmax(const RowArgs& shared_args) noexcept {
  constexpr size_t kMostRows = 16;
  constexpr size_t kGroupValues = 2048;
  const RowArgs args = shared_args;
  const size_t bytes = args.columns * sizeof(float);
  const size_t group = std::min(kMostRows, 1 + kGroupValues / (args.columns + 1));
  for (size_t first = 0; first < args.rows; first += group) {
    const size_t rows = std::min(group, args.rows - first);
    const std::byte* const input = args.input + first * bytes;
    std::byte* const output = args.output + first * bytes;
    Floats of_row[kMostRows];
    for (size_t r = 0; r < rows; ++r)
      of_row[r] = reduce<Peak>(args.columns, Values{input + r * bytes});
    for (size_t r = 0; r < rows; ++r) {
      map_floats<minus>(input + r * bytes, output + r * bytes, args.columns, of_row[r]);
    }
    map_floats<scaled_exponential>(output, output, rows * args.columns, constant(args.scale));
    for (size_t r = 0; r < rows; ++r) {
      of_row[r] = divide(constant(1), reduce<Total>(args.columns, Values{output + r * bytes}));
    }
    for (size_t r = 0; r < rows; ++r) {
      map_floats<times>(output + r * bytes, output + r * bytes, args.columns, of_row[r]);
    }
  }
}

/// e^(x - peak). Lanes past the row's end may be above the peak, and are dropped.
struct Exponentials {
  const std::byte* row;
  Floats peak;

  HWY_INLINE Floats operator()(size_t at) const {
    return exponential(hn::Sub(load_floats(row + at), peak)).value();
  }
};

/// The exponentials below a half, with zero in place of the others.
struct SmallTerms {
  Exponentials all;

  HWY_INLINE Floats operator()(size_t at) const {
    const Floats terms = all(at);
    return hn::IfThenElseZero(hn::Lt(terms, constant(0.5F)), terms);
  }
};

void log_softmax(const RowArgs& shared_args) noexcept {
  const RowArgs args = shared_args;
  const size_t bytes = args.columns * sizeof(float);
  for (size_t r = 0; r < args.rows; ++r) {
    const std::byte* const row = args.input + r * bytes;
    const Floats peak = reduce<Peak>(args.columns, Values{row});
    const Exponentials terms{row, peak};
    const Floats total = reduce<Total>(args.columns, terms);
    Floats shift = logarithm(total);
    if (hn::GetLane(total) < 1 + 0x1p-6F) {
      // The peak's own term of 1 has swamped the others, which decide its result.
      const Floats rest = reduce<Total>(args.columns, SmallTerms{terms});
      shift = hn::Mul(rest, polynomial(rest, {1, -1.0F / 2, 1.0F / 3, -1.0F / 4}));
    }
    for (size_t at = 0; at < bytes; at += kVectorBytes) {
      store_floats(hn::Sub(hn::Sub(load_floats(row + at), peak), shift),
                   args.output + r * bytes + at, (bytes - at) / sizeof(float));
    }
  }
}

}  // namespace

template <>
RowKernels exported() {
  return {.max = reduce_rows<Largest>,
          .min = reduce_rows<Smallest>,
          .mean = reduce_rows<Total, true>,
          .sum = reduce_rows<Total>,
          .softmax = softmax,
          .log_softmax = log_softmax};
}

FERRULE_END_KERNELS
