#pragma once

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS

/// The taps [begin, end) of a window that lie inside the image, and the input position of tap
/// `begin`.
struct Taps {
  ptrdiff_t begin;
  ptrdiff_t end;
  ptrdiff_t first_input;

  ptrdiff_t count() const { return end - begin; }
};

HWY_INLINE Taps taps_inside(const Slide& slide, ptrdiff_t output) {
  const ptrdiff_t origin = output * slide.stride - slide.pad;
  ptrdiff_t begin = std::max<ptrdiff_t>(-origin, 0);
  ptrdiff_t end = std::max<ptrdiff_t>(slide.input - origin, 0);
  if (slide.dilation != 1) {
    begin = (begin + slide.dilation - 1) / slide.dilation;
    end = (end + slide.dilation - 1) / slide.dilation;
  }
  end = std::min(end, slide.kernel);
  if (begin >= end) return {0, 0, 0};
  return {begin, end, origin + begin * slide.dilation};
}

FERRULE_END_KERNELS
