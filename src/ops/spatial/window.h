#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "ferrule/op_options.h"
#include "ferrule/shape.h"

namespace ferrule {
class Attributes;
}  // namespace ferrule

namespace ferrule::ops {

/// The taps [first, last) of a window.
struct TapRange {
  int64_t first = 0;
  int64_t last = 0;

  int64_t size() const noexcept { return last - first; }
};

/// Where the windows lie along one axis of an image.
struct WindowAxis {
  int64_t input = 0;
  int64_t output = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  /// As declared. The last window may stop short of it, or reach past it when the count rounds up.
  int64_t pad_after = 0;

  /// The input position under `tap` of the window of output `position`. It may be in the padding.
  int64_t source(int64_t position, int64_t tap) const noexcept {
    return position * stride + tap * dilation - pad_before;
  }
  bool inside(int64_t source_position) const noexcept {
    return source_position >= 0 && source_position < input;
  }
  /// The distance from a window's first tap to past its last.
  int64_t dilated_kernel() const noexcept { return (kernel - 1) * dilation + 1; }
  /// The taps of the window of output `position` that are not in the padding.
  TapRange taps_inside(int64_t position) const noexcept {
    const int64_t origin = source(position, 0);
    if (origin >= 0 && origin + dilated_kernel() <= input) return {0, kernel};
    const int64_t first = origin < 0 ? divide_up(-origin, dilation) : 0;
    const int64_t last = std::min(kernel, divide_up(input - origin, dilation));
    return {first, std::max(first, last)};
  }
};

struct WindowGeometry {
  WindowAxis y;
  WindowAxis x;
};

/// Padding of a fixed size at the two ends of an axis. A negative `after` leaves positions unread.
struct AxisPadding {
  int32_t before = 0;
  int32_t after = 0;

  friend bool operator==(const AxisPadding&, const AxisPadding&) = default;
};

/// The attributes that convolutions and pools share. A backend should read only the stride and the
/// dilation, and leave the padding to place().
struct Window {
  Size2d stride;
  Size2d dilation;
  Padding padding = Padding::valid;
  /// With Padding::valid, explicit padding, which the window stays inside.
  AxisPadding rows;
  AxisPadding columns;
  /// With Padding::valid: whether a last window that sticks out counts, if it starts before the
  /// image's end.
  bool rounds_up = false;
  /// With Padding::same: whether an odd total puts the extra row or column first.
  bool pads_first = false;

  /// Adds the members to an op's attributes. `rows` and `columns` become `pad_before` and
  /// `pad_after`, each as [height, width].
  void list_attributes(Attributes& list) const;

  /// Throws unless a window of this size fits the NHWC `image`.
  void validate(const Shape& image, int64_t kernel_height, int64_t kernel_width) const;
  WindowGeometry place(const Shape& image, int64_t kernel_height,
                       int64_t kernel_width) const noexcept;
};

}  // namespace ferrule::ops
