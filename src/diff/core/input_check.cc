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

struct ValueCounts {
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

ValueCounts count_values(const Tensor& tensor) {
  ValueCounts counts;
  visit_dtype(tensor.dtype(), [&]<typename T>(T /*element*/) {
    for (const T value : tensor.values<T>()) counts.count(static_cast<double>(value));
  });
  return counts;
}

Tensor swap_bytes(Tensor tensor) {
  swap_byte_order(tensor.dtype(), tensor.mutable_bytes());
  return tensor;
}

std::string list_suspect_counts(const ValueCounts& counts) {
  std::string list;
  for (const auto& [count, kind] :
       {std::pair(counts.nan, "NaN"), std::pair(counts.infinite, "infinite"),
        std::pair(counts.huge, "huge"), std::pair(counts.denormal, "denormal")}) {
    if (count > 0) list += fmt::format("{}{} {}", list.empty() ? "" : ", ", count, kind);
  }
  return list;
}

/// An additive attention mask holds zeros, and either minus infinity or the lowest float.
bool is_mask(const ValueCounts& counts) {
  const bool spans_mask_range = counts.lowest < -kHuge && counts.highest == 0;
  return spans_mask_range && counts.nan + counts.denormal + counts.ordinary == 0 &&
         counts.at_lowest == counts.overflowing();
}

}  // namespace

std::optional<std::string> find_input_problem(const Tensor& input) {
  if (!is_float(input.dtype())) return std::nullopt;
  const ValueCounts counts = count_values(input);
  // A signal that fades out passes through the denormals, so a few of them mean nothing.
  if (counts.overflowing() == 0 && counts.denormal <= counts.ordinary) return std::nullopt;
  if (is_mask(counts)) return std::nullopt;

  const std::string found = fmt::format("has suspect values: {} among {}.",
                                        list_suspect_counts(counts), input.element_count());
  // Swapping the bytes of a lone NaN or infinity gives a denormal, so such an input is not mistaken
  // for one in the wrong byte order.
  const ValueCounts swapped = count_values(swap_bytes(input));
  if (swapped.overflowing() == 0 && swapped.denormal == 0 && counts.huge + counts.denormal > 0) {
    return fmt::format(
        "{}\nWith its bytes swapped it runs from {:.4g} to {:.4g}: check the byte order in which "
        "it was written.",
        found, swapped.lowest, swapped.highest);
  }
  return found + "\nCheck the code that made it, and the element type that it was written in.";
}

}  // namespace ferrule::verify
