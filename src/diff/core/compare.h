// Element-by-element comparison of two tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule::verify {

/// Element i may be off by absolute + relative * |expected| + per_element[i]. A quantized tensor
/// counts in steps from its zero point. The default requires equality.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  /// May be empty.
  std::vector<float> per_element;
};

/// How two tensors differ.
struct Deviation {
  /// The largest absolute difference; infinite when the tensors disagree on a NaN or an infinity.
  double error = 0;
  /// How many elements are beyond their tolerance.
  int64_t wrong = 0;

  /// The element that is furthest off, among the wrong ones if there are any; -1 when none differs.
  int64_t position = -1;
  double expected = 0;
  double actual = 0;
  double bound = 0;
};

/// Compares tensors of one type, and calls `on_wrong` with the position of each element that is
/// beyond its tolerance. Tensors of different shapes are infinitely far apart.
Deviation compare(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance = {},
                  const std::function<void(int64_t)>& on_wrong = {});

bool same_bytes(const Tensor& a, const Tensor& b);
/// For two lists of operands, which hold null in the same places.
bool same_bytes(std::span<const Tensor* const> a, std::span<const Tensor* const> b);

/// The largest finite magnitude, in steps from the zero point for a quantized tensor.
double peak(const Tensor& tensor);
bool is_finite(const Tensor& tensor);

}  // namespace ferrule::verify
