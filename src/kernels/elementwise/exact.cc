// The compiler vectorizes these loops, so no function of elements may branch.
#include "kernels/elementwise/exact.h"

#include <functional>

#include "kernels/elementwise/binary-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

using enum Element;

template <Element kElement>
HWY_INLINE auto value_of(Stored<kElement> stored) {
  if constexpr (kElement == boolean) {
    return static_cast<uint8_t>(stored != 0);
  } else {
    return stored;
  }
}

/// Does `Operation` on unsigned numbers, whose overflow is defined.
template <typename Operation>
struct Wrapping {
  template <typename T, typename... More>
  HWY_INLINE T operator()(T first, More... more) const {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(
        Operation()(static_cast<Unsigned>(first), static_cast<Unsigned>(more)...));
  }
};

struct Magnitude {
  template <typename T>
  HWY_INLINE T operator()(T x) const {
    return x < 0 ? Wrapping<std::negate<>>()(x) : x;
  }
};

template <typename Relation>
struct Pick {
  template <typename T>
  HWY_INLINE T operator()(T a, T b) const {
    return Relation()(a, b) ? a : b;
  }
};

template <typename Function>
struct Singles {
  template <Element kElement>
  static void run(const std::byte* input, std::byte* output, size_t count,
                  const UnaryParams& /*params*/) noexcept {
    const auto* from = reinterpret_cast<const Stored<kElement>*>(input);
    auto* to = reinterpret_cast<Stored<kElement>*>(output);
#pragma omp simd
    for (size_t i = 0; i < count; ++i) to[i] = Function()(from[i]);
  }
};

template <typename Function, Element kElement>
struct ExactRows {
  using Input = Stored<kElement>;
  using Output =
      std::conditional_t<std::is_same_v<std::invoke_result_t<Function, Input, Input>, bool>,
                         uint8_t, Input>;

  explicit ExactRows(const BinaryParams& /*params*/) {}

  template <bool kLeftRepeats, bool kRightRepeats>
  HWY_INLINE void row(const std::byte* left, const std::byte* right, std::byte* output,
                      size_t count) const {
    if (count == 0) return;
    const auto* a = reinterpret_cast<const Input*>(left);
    const auto* b = reinterpret_cast<const Input*>(right);
    const Input first_a = *a;
    const Input first_b = *b;
    auto* to = reinterpret_cast<Output*>(output);
#pragma omp simd
    for (size_t i = 0; i < count; ++i) {
      to[i] = static_cast<Output>(Function()(value_of<kElement>(kLeftRepeats ? first_a : a[i]),
                                             value_of<kElement>(kRightRepeats ? first_b : b[i])));
    }
  }
};

template <typename Function>
struct Pairs {
  template <Element kElement>
  static void run(const BinaryArgs& args, const BinaryParams& params) noexcept {
    map_pairs<ExactRows<Function, kElement>>(args, params);
  }
};

/// a > b is b < a, which saves a loop for each type.
template <typename Function>
struct SwappedPairs {
  template <Element kElement>
  static void run(const BinaryArgs& args, const BinaryParams& params) noexcept {
    BinaryArgs swapped = args;
    std::swap(swapped.left, swapped.right);
    Pairs<Function>::template run<kElement>(swapped, params);
  }
};

void look_up_int16(const std::byte* input, std::byte* output, size_t count,
                   const UnaryParams& params) noexcept {
  const auto* table = reinterpret_cast<const uint16_t*>(params.table);
  const auto* from = reinterpret_cast<const uint16_t*>(input);
  auto* to = reinterpret_cast<uint16_t*>(output);
  for (size_t i = 0; i < count; ++i) to[i] = table[from[i]];
}

struct PairTableRows {
  const uint8_t* table;

  explicit PairTableRows(const BinaryParams& params) : table(params.table) {}

  template <bool kLeftRepeats, bool kRightRepeats>
  HWY_INLINE void row(const std::byte* left, const std::byte* right, std::byte* output,
                      size_t count) const {
    const uint8_t* const entries = table;  // A copy, which stores of bytes cannot alias.
    for (size_t i = 0; i < count; ++i) {
      const auto a = static_cast<size_t>(left[kLeftRepeats ? 0 : i]);
      const auto b = static_cast<size_t>(right[kRightRepeats ? 0 : i]);
      output[i] = std::byte{entries[256 * a + b]};
    }
  }
};

template <typename Kernel, Element... kMore>
constexpr auto kOnIntegers = ByElement<BinaryFunction>::of<Kernel, i32, i64, kMore...>();
template <typename Kernel, Element... kMore>
constexpr auto kOnNumbers = kOnIntegers<Kernel, i8, u8, f32, kMore...>;

}  // namespace

template <>
ExactKernels exported() {
  using Unary = ByElement<UnaryFunction>;
  using Binary = ByElement<BinaryFunction>;
  static constexpr NamedByElement<UnaryFunction> kUnary[] = {
      {"abs", Unary::of<Singles<Magnitude>, i32, i64>()},
      {"logical_not", Unary::of<Singles<std::logical_not<>>, boolean>()},
      {"neg", Unary::of<Singles<Wrapping<std::negate<>>>, i32, i64>()},
  };
  static constexpr NamedByElement<BinaryFunction> kBinary[] = {
      {"add", kOnIntegers<Pairs<Wrapping<std::plus<>>>>},
      {"sub", kOnIntegers<Pairs<Wrapping<std::minus<>>>>},
      {"mul", kOnIntegers<Pairs<Wrapping<std::multiplies<>>>>},
      {"maximum", kOnIntegers<Pairs<Pick<std::greater<>>>, i8, u8, i16>},
      {"minimum", kOnIntegers<Pairs<Pick<std::less<>>>, i8, u8, i16>},
      {"bitwise_and", kOnIntegers<Pairs<std::bit_and<>>>},
      {"bitwise_or", kOnIntegers<Pairs<std::bit_or<>>>},
      {"bitwise_xor", kOnIntegers<Pairs<std::bit_xor<>>>},
      {"logical_and", Binary::of<Pairs<std::bit_and<>>, boolean>()},
      {"logical_or", Binary::of<Pairs<std::bit_or<>>, boolean>()},
      {"equal", kOnNumbers<Pairs<std::equal_to<>>, boolean>},
      {"not_equal", kOnNumbers<Pairs<std::not_equal_to<>>, boolean>},
      {"less", kOnNumbers<Pairs<std::less<>>>},
      {"less_equal", kOnNumbers<Pairs<std::less_equal<>>>},
      {"greater", kOnNumbers<SwappedPairs<std::less<>>>},
      {"greater_equal", kOnNumbers<SwappedPairs<std::less_equal<>>>},
  };
  return {kUnary, kBinary, look_up_int16, map_pairs<PairTableRows>};
}

FERRULE_END_KERNELS
