#pragma once

#include "kernels/core/vector-inl.h"
#include "kernels/spatial/window.h"

FERRULE_BEGIN_KERNELS

/// The taps [begin, end) of a window that lie inside the image, and the input position of tap
/// `begin`.
struct Taps {
  ptrdiff_t begin;
  ptrdiff_t end;
  ptrdiff_t first_input;

  ptrdiff_t count() const { return end - begin; }
};

HWY_INLINE Taps taps_inside(const WindowAxis& axis, ptrdiff_t output) {
  const ptrdiff_t origin = output * axis.stride - axis.pad;
  ptrdiff_t begin = std::max<ptrdiff_t>(-origin, 0);
  ptrdiff_t end = std::max<ptrdiff_t>(axis.input - origin, 0);
  if (axis.dilation != 1) {
    begin = (begin + axis.dilation - 1) / axis.dilation;
    end = (end + axis.dilation - 1) / axis.dilation;
  }
  end = std::min(end, axis.kernel);
  if (begin >= end) return {0, 0, 0};
  return {begin, end, origin + begin * axis.dilation};
}

FERRULE_END_KERNELS
