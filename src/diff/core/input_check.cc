#include "diff/core/input_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "tensor/convert.h"

namespace ferrule::verify {
namespace {

/// Near the square root of the largest float32: beyond it, products overflow.
constexpr double kHuge = 1e19;

struct Census {
  int64_t nan = 0;
  int64_t infinite = 0;
  int64_t huge = 0;
  int64_t denormal = 0;
  int64_t ordinary = 0;
  /// How many values equal `lowest`.
  int64_t at_lowest = 0;
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -std::numeric_limits<double>::infinity();

  void count(double value) {
    if (value < lowest) at_lowest = 0;
    lowest = std::min(lowest, value);
    if (value == lowest) ++at_lowest;
    highest = std::max(highest, value);
    if (std::isnan(value)) {
      ++nan;
    } else if (std::isinf(value)) {
      ++infinite;
    } else if (std::abs(value) > kHuge) {
      ++huge;
    } else if (std::abs(value) >= std::numeric_limits<float>::min()) {
      ++ordinary;
    } else if (value != 0) {
      ++denormal;
    }
  }
  int64_t overflowing() const { return nan + infinite + huge; }
};

Census take_census(const Tensor& tensor) {
  Census census;
  visit_dtype(tensor.dtype(), [&]<typename T>(T /*element*/) {
    for (const T value : tensor.values<T>()) census.count(static_cast<double>(value));
  });
  return census;
}

Tensor swap_bytes(Tensor tensor) {
  swap_byte_order(tensor.dtype(), tensor.mutable_bytes());
  return tensor;
}

std::string list_oddities(const Census& census) {
  std::string list;
  for (const auto& [count, kind] :
       {std::pair(census.nan, "NaN"), std::pair(census.infinite, "infinite"),
        std::pair(census.huge, "huge"), std::pair(census.denormal, "denormal")}) {
    if (count > 0) list += fmt::format("{}{} {}", list.empty() ? "" : ", ", count, kind);
  }
  return list;
}

/// An additive attention mask holds zeros, and minus infinity or the lowest float in its place.
bool is_mask(const Census& census) {
  const bool is_shut = census.lowest < -kHuge && census.highest == 0;
  return is_shut && census.nan + census.denormal + census.ordinary == 0 &&
         census.at_lowest == census.overflowing();
}

}  // namespace

std::optional<std::string> find_input_problem(const Tensor& input) {
  if (!is_float(input.dtype())) return std::nullopt;
  const Census census = take_census(input);
  // A signal that fades out passes through the denormals, so a few of them mean nothing.
  if (census.overflowing() == 0 && census.denormal <= census.ordinary) return std::nullopt;
  if (is_mask(census)) return std::nullopt;

  const std::string found =
      fmt::format("has suspect values: {} among {}.", list_oddities(census), input.element_count());
  // Swapping the bytes of a lone NaN or infinity gives a denormal, so it cannot pass for a cure.
  const Census swapped = take_census(swap_bytes(input));
  if (swapped.overflowing() == 0 && swapped.denormal == 0 && census.huge + census.denormal > 0) {
    return fmt::format(
        "{}\nWith its bytes swapped it runs from {:.4g} to {:.4g}: check the byte order in which "
        "it was written.",
        found, swapped.lowest, swapped.highest);
  }
  return found + "\nCheck the code that made it, and the element type that it was written in.";
}

}  // namespace ferrule::verify
