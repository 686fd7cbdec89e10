// Integers give the same result in any order.
#include "kernels/reduction/reduce.h"

#include "kernels/core/lanes-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

using enum Element;

enum class Fold : uint8_t { max, min, sum };

template <Fold kFold, Element kElement>
struct Reducer {
  using Input = Stored<kElement>;
  /// Sums are unsigned, so that their overflow is defined.
  using State = std::conditional_t<kFold != Fold::sum, Input,
                                   std::conditional_t<kElement == i64, uint64_t, uint32_t>>;

  static HWY_INLINE State load(Input value) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse)
    return kElement == boolean ? static_cast<State>(value != 0) : static_cast<State>(value);
  }

  static HWY_INLINE State merge(State a, State b) {
    if constexpr (kFold == Fold::sum) return a + b;
    return (kFold == Fold::max ? a > b : a < b) ? a : b;
  }

  static HWY_INLINE Ints load_vector(const Input* from) {
    if constexpr (kElement == i32) {
      return load_ints(from);
    } else {
      const Ints values = hn::PromoteTo(kI32, hn::LoadU(hn::Rebind<Input, decltype(kI32)>(), from));
      return kElement == boolean ? hn::Min(values, hn::Set(kI32, 1)) : values;
    }
  }

  static HWY_INLINE Ints merge(Ints a, Ints b) {
    if constexpr (kFold == Fold::sum) return wrapping_add(a, b);
    return kFold == Fold::max ? hn::Max(a, b) : hn::Min(a, b);
  }

  /// For reduce_each(), which moves the bits as floats.
  HWY_INLINE Floats operator()(Floats a, Floats b) const {
    return hn::BitCast(kF32, merge(hn::BitCast(kI32, a), hn::BitCast(kI32, b)));
  }

  /// As many rows as there are lanes share the reduction across lanes, which rows of a few classes
  /// would otherwise spend most of their time on.
  static HWY_INLINE void along_rows(const Input* row, size_t rows, size_t count, State* states) {
    const Ints identity =
        hn::Set(kI32, kFold == Fold::sum ? 0 : (kFold == Fold::max ? INT32_MIN : INT32_MAX));
    const size_t last = (count - 1) / kLanes * kLanes;
    const auto present = hn::FirstN(kI32, count - last);
    for (size_t first = 0; first < rows; first += kLanes) {
      const size_t together = std::min(kLanes, rows - first);
      Floats partial[kLanes];
      for (size_t r = together; r < kLanes; ++r) partial[r] = hn::Zero(kF32);
      for (size_t r = 0; r < together; ++r, row += count) {
        Ints state = hn::IfThenElse(present, load_vector(row + last), identity);
        for (size_t i = 0; i < last; i += kLanes) state = merge(state, load_vector(row + i));
        partial[r] = hn::BitCast(kF32, state);
      }
      alignas(kVectorBytes) int32_t results[kLanes];
      store_floats(reduce_each<kLanes>(partial, Reducer()), results);
      for (size_t r = 0; r < together; ++r) states[first + r] = static_cast<State>(results[r]);
    }
  }

  static HWY_INLINE State along_row(const Input* row, size_t count) {
    State state = load(*row);
    for (size_t i = 1; i < count; ++i) state = merge(state, load(row[i]));
    return state;
  }

  static HWY_INLINE void down_columns(const Input* rows, size_t count, size_t columns,
                                      State* states) {
#pragma omp simd
    for (size_t c = 0; c < columns; ++c) states[c] = load(rows[c]);
    for (const Input* row = rows + columns; row < rows + count * columns; row += columns) {
#pragma omp simd
      for (size_t c = 0; c < columns; ++c) states[c] = merge(states[c], load(row[c]));
    }
  }
};

template <Fold kFold>
struct Folds {
  template <Element kElement>
  static void run(const ReduceArgs& args) noexcept {
    using Own = Reducer<kFold, kElement>;
    const auto [input, output, groups, count, columns] = args;
    const auto* from = reinterpret_cast<const typename Own::Input*>(input);
    auto* to = reinterpret_cast<typename Own::State*>(output);
    if constexpr (kElement != i64) {
      if (columns == 1) return Own::along_rows(from, groups, count, to);
    }
    for (size_t group = 0; group < groups; ++group, from += count * columns, to += columns) {
      if (columns == 1) {
        *to = Own::along_row(from, count);
      } else {
        Own::down_columns(from, count, columns, to);
      }
    }
  }
};

template <Fold kFold, Element... kMore>
constexpr auto kOnIntegers =
    ByElement<ReduceFunction>::of<Folds<kFold>, i8, u8, i16, i32, i64, kMore...>();

}  // namespace

template <>
IntegerReduceKernels exported() {
  static constexpr NamedByElement<ReduceFunction> kNamed[] = {
      {"reduce_all", ByElement<ReduceFunction>::of<Folds<Fold::min>, boolean>()},
      {"reduce_any", ByElement<ReduceFunction>::of<Folds<Fold::max>, boolean>()},
      {"reduce_max", kOnIntegers<Fold::max, boolean>},
      {"reduce_min", kOnIntegers<Fold::min, boolean>},
      {"reduce_sum", kOnIntegers<Fold::sum>},
  };
  return {kNamed};
}

FERRULE_END_KERNELS
