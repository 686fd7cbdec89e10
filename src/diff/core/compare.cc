#include "diff/core/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace ferrule::verify {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename T>
double distance(T expected, T actual) {
  if constexpr (std::is_integral_v<T>) {
    // Subtracted as integers: two 64-bit values that differ may round to the same double.
    return static_cast<double>(static_cast<uint64_t>(std::max(expected, actual)) -
                               static_cast<uint64_t>(std::min(expected, actual)));
  } else if constexpr (std::is_same_v<T, Complex64>) {
    return std::hypot(distance(expected.real, actual.real), distance(expected.imag, actual.imag));
  } else {
    const auto a = static_cast<double>(expected);
    const auto b = static_cast<double>(actual);
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
    return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
  }
}

/// Booleans are read as bytes, since a faulty candidate may leave any bits in them.
template <typename Visitor>
auto visit_elements(const Tensor& tensor, const Visitor& visitor) {
  return visit_dtype(tensor.dtype(), [&]<typename T>(T /*element*/) {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    return visitor(
        std::span(reinterpret_cast<const Stored*>(tensor.bytes().data()), tensor.element_count()));
  });
}

}  // namespace

Deviation compare(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance,
                  const std::function<void(int64_t)>& on_wrong) {
  if (expected.shape() != actual.shape()) return {.error = kInfinity, .wrong = 1};
  Deviation deviation;
  if (same_bytes(expected, actual)) return deviation;
  const double zero = expected.quantization().zero_point();
  visit_elements(expected, [&]<typename T>(std::span<const T> wanted) {
    const auto* got = reinterpret_cast<const T*>(actual.bytes().data());
    std::pair worst(false, 0.0);  // Whether beyond the tolerance, then the error.
    for (size_t i = 0; i < wanted.size(); ++i) {
      const double error = distance(wanted[i], got[i]);
      if (error == 0) continue;
      const auto value = static_cast<double>(wanted[i]);
      double bound = tolerance.absolute;
      if (std::isfinite(value)) bound += tolerance.relative * std::abs(value - zero);
      if (!tolerance.per_element.empty()) bound += tolerance.per_element[i];

      deviation.error = std::max(deviation.error, error);
      const bool is_wrong = error > bound || error == kInfinity;
      if (is_wrong) {
        ++deviation.wrong;
        if (on_wrong) on_wrong(static_cast<int64_t>(i));
      }
      if (std::pair(is_wrong, error) <= worst) continue;
      worst = {is_wrong, error};
      deviation.position = static_cast<int64_t>(i);
      deviation.expected = value;
      deviation.actual = static_cast<double>(got[i]);
      deviation.bound = bound;
    }
  });
  return deviation;
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  const size_t size = a.bytes().size();
  return &a == &b || (size == b.bytes().size() &&
                      (size == 0 || std::memcmp(a.bytes().data(), b.bytes().data(), size) == 0));
}

bool same_bytes(std::span<const Tensor* const> a, std::span<const Tensor* const> b) {
  return std::ranges::equal(
      a, b, [](const Tensor* x, const Tensor* y) { return x == y || same_bytes(*x, *y); });
}

double peak(const Tensor& tensor) {
  const double zero = tensor.quantization().zero_point();
  return visit_elements(tensor, [&](auto elements) {
    double largest = 0;
    for (const auto element : elements) {
      const double magnitude = std::abs(static_cast<double>(element) - zero);
      if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
    }
    return largest;
  });
}

bool is_finite(const Tensor& tensor) {
  return !is_float(tensor.dtype()) || visit_elements(tensor, [](auto elements) {
    return std::ranges::all_of(elements,
                               [](auto x) { return std::isfinite(static_cast<double>(x)); });
  });
}

}  // namespace ferrule::verify
