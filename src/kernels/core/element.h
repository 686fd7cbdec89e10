// The element types of the kernels that are written as plain loops, once for all types.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>

namespace ferrule::kernels {

enum class Element : uint8_t { boolean, i8, u8, i16, i32, i64, f16, f32, f64 };
inline constexpr size_t kElementCount = 9;

/// A boolean is any byte, and true unless it is 0. A float16 is held as its bits.
template <Element kElement>
using Stored = std::tuple_element_t<
    static_cast<size_t>(kElement),
    std::tuple<uint8_t, int8_t, uint8_t, int16_t, int32_t, int64_t, uint16_t, float, double>>;

/// A kernel for each of some element types.
template <typename Function>
class ByElement {
 public:
  /// Null for a type that has none.
  constexpr Function operator[](Element element) const noexcept {
    return functions_[static_cast<size_t>(element)];
  }

  /// `Kernel::run<E>` for each E of kElements.
  template <typename Kernel, Element... kElements>
  static constexpr ByElement of() noexcept {
    ByElement table;
    ((table.functions_[static_cast<size_t>(kElements)] = Kernel::template run<kElements>), ...);
    return table;
  }

 private:
  std::array<Function, kElementCount> functions_{};
};

template <typename Function>
struct NamedByElement {
  /// The name of the op that the kernels compute, as Op::name() gives it.
  std::string_view name;
  ByElement<Function> functions;
};

/// Null if there is no such kernel.
template <typename Function>
Function find_kernel(std::span<const NamedByElement<Function>> all, std::string_view name,
                     Element element) noexcept {
  const auto found = std::ranges::find(all, name, &NamedByElement<Function>::name);
  return found == all.end() ? nullptr : found->functions[element];
}

}  // namespace ferrule::kernels
