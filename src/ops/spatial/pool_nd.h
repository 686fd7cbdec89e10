#pragma once

#include <cstdint>
#include <vector>

#include "ops/core/context.h"
#include "ops/spatial/window.h"

namespace ferrule::ops {

enum class PoolNdKind : uint8_t {
  average,
  max,
  norm,  ///< The p-th root of the sum of the p-th powers of the magnitudes.
};

/// The pools that Pool cannot express: over any number of axes, dilated or adaptive.
///
/// Input: float32 [N, C, ...]. A max pool may have a second output: the int64 position of each
/// window's first maximum among all the input's elements.
struct PoolNd {
  struct Axis {
    int32_t size = 1;
    int32_t stride = 1;
    int32_t dilation = 1;
    AxisPadding explicit_padding;
    /// When not 0, the number m of windows, and the other members are ignored. On an axis of
    /// dimension n, window i covers [floor(i * n / m), ceil((i + 1) * n / m)).
    int32_t adaptive_count = 0;
  };

  PoolNdKind kind = PoolNdKind::max;
  std::vector<Axis> axes;
  /// These three are as in Window.
  Padding padding = Padding::valid;
  bool rounds_up = false;
  bool pads_first = false;
  /// Whether an average counts the padding, though not what a window covers beyond that.
  bool counts_padding = false;
  float exponent = 2;
  /// Whether a position counts the spatial axes in the reverse order.
  bool column_major = false;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops
