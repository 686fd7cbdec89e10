#include "kernels/core/lanes-inl.h"
#include "kernels/reduction/reduce.h"

FERRULE_BEGIN_KERNELS
namespace {

constexpr float kNoValue = -std::numeric_limits<float>::infinity();

/// Reads values as floats of which the one that is looked for is the largest.
template <Element kElement>
class Values {
 public:
  static constexpr bool kIsFloat = kElement == Element::f32;

  explicit HWY_INLINE Values(const ArgMaxArgs& args)
      : data_(args.input),
        flip_(hn::Set(
            kI32, kIsFloat ? (args.smallest ? INT32_MIN : 0)
                           : (kElement == Element::i8 ? 0x80 : 0) ^ (args.smallest ? 0xFF : 0))) {}

  HWY_INLINE Floats operator[](size_t at) const {
    if constexpr (kIsFloat)
      return hn::BitCast(kF32, hn::Xor(load_ints(data_ + at * sizeof(float)), flip_));
    return hn::ConvertTo(kF32, hn::Xor(load_bytes(data_ + at), flip_));
  }

 private:
  const std::byte* data_;
  Ints flip_;
};

HWY_INLINE void store_position(const ArgMaxArgs& args, size_t at, int32_t position) {
  if (args.is_wide) {
    reinterpret_cast<int64_t*>(args.output)[at] = position;
  } else {
    reinterpret_cast<int32_t*>(args.output)[at] = position;
  }
}

HWY_INLINE void store_positions(const ArgMaxArgs& args, size_t at, Ints positions, size_t count) {
  alignas(kVectorBytes) int32_t lanes[kLanes];
  store_ints(positions, lanes);
  for (size_t i = 0; i < std::min(count, kLanes); ++i) store_position(args, at + i, lanes[i]);
}

/// A column in each lane.
template <typename Source>
void search_columns(const ArgMaxArgs& args, const Source& values) {
  for (size_t group = 0; group < args.groups; ++group) {
    for (size_t column = 0; column < args.columns; column += kLanes) {
      const size_t first = group * args.count * args.columns + column;
      Floats best = values[first];
      Ints positions = hn::Zero(kI32);
      for (size_t i = 1; i < args.count; ++i) {
        const Floats next = values[first + i * args.columns];
        const auto is_better = hn::Gt(next, best);
        best = hn::IfThenElse(is_better, next, best);
        positions = hn::IfThenElse(hn::RebindMask(kI32, is_better),
                                   hn::Set(kI32, static_cast<int32_t>(i)), positions);
      }
      store_positions(args, group * args.columns + column, positions, args.columns - column);
    }
  }
}

/// Unlike a maximum, this passes over a NaN in `next`.
HWY_INLINE Floats better(Floats best, Floats next) {
  return hn::IfThenElse(hn::Gt(next, best), next, best);
}

/// Finds the largest value, and then where it first is.
template <typename Source>
HWY_INLINE size_t search_row(const Source& values, size_t first, size_t count) {
  if (__builtin_isnan(hn::GetLane(values[first]))) return 0;
  const Floats none = hn::Set(kF32, kNoValue);
  Floats even = none;
  Floats odd = none;
  size_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = better(even, values[first + i]);
    odd = better(odd, values[first + i + kLanes]);
  }
  for (; i < count; i += kLanes)
    even = better(even, hn::IfThenElse(hn::FirstN(kF32, count - i), values[first + i], none));
  const Floats peak = hn::MaxOfLanes(kF32, hn::Max(even, odd));
  for (i = 0; i < count; i += kLanes) {
    const intptr_t lane = hn::FindFirstTrue(kF32, hn::Eq(values[first + i], peak));
    if (lane >= 0) return i + static_cast<size_t>(lane);
  }
  return 0;
}

struct MaxLanes {
  HWY_INLINE Floats operator()(Floats a, Floats b) const { return hn::Max(a, b); }
};

constexpr int32_t kMostKeyedBytes = 256;

/// For the classes of each pixel. A float holds a byte times 256 less its position exactly, so one
/// maximum finds both, and the rows of a whole vector share the reduction across lanes.
template <typename Source>
void search_short_rows(const ArgMaxArgs& args, const Source& values) {
  const Floats none = hn::Set(kF32, kNoValue);
  for (size_t first = 0; first < args.groups; first += kLanes) {
    Floats keys[kLanes];
    FERRULE_UNROLL
    for (Floats& key : keys) key = none;
    for (size_t i = 0; i < args.count; i += kLanes) {
      const Floats earliness = hn::IfThenElse(hn::FirstN(kF32, args.count - i),
                                              hn::Neg(hn::Iota(kF32, static_cast<float>(i))), none);
      FERRULE_UNROLL
      for (size_t r = 0; r < kLanes; ++r) {
        const Floats bytes = values[std::min(first + r, args.groups - 1) * args.count + i];
        keys[r] = hn::Max(keys[r], hn::MulAdd(bytes, hn::Set(kF32, kMostKeyedBytes), earliness));
      }
    }
    const Ints best = nearest_ints(reduce_each<kLanes>(keys, MaxLanes()));
    store_positions(args, first, hn::And(hn::Neg(best), hn::Set(kI32, kMostKeyedBytes - 1)),
                    args.groups - first);
  }
}

struct ArgMax {
  template <Element kElement>
  static void run(const ArgMaxArgs& shared_args) noexcept {
    const ArgMaxArgs args = shared_args;  // A copy, which stores to the output cannot alias.
    const Values<kElement> values(args);
    if (args.columns > 1) return search_columns(args, values);
    if (kElement != Element::f32 && args.count <= kMostKeyedBytes && args.groups >= kLanes)
      return search_short_rows(args, values);
    for (size_t row = 0; row < args.groups; ++row) {
      store_position(args, row,
                     static_cast<int32_t>(search_row(values, row * args.count, args.count)));
    }
  }
};

}  // namespace

template <>
ArgMaxKernels exported() {
  return {ByElement<ArgMaxFunction>::of<ArgMax, Element::i8, Element::u8, Element::f32>()};
}

FERRULE_END_KERNELS
