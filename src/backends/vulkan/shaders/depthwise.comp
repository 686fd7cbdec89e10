// Depthwise convolution. An invocation computes four channels of a few neighbouring pixels.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(DepthwiseParameters);
#include "finish.glsl"

// Whether four outputs read four consecutive, aligned inputs.
layout(constant_id = 9) const bool A_ALIGNED = false;
// Set for common windows, whose overlap lets each input be loaded once per row. Otherwise 0.
layout(constant_id = 10) const int KERNEL_WIDTH = 0;
layout(constant_id = 11) const int STRIDE = 1;

int channel;
Quad sums[kDepthwisePixels];

Quad fetch_input(int line, int x) {
  if (uint(x) >= uint(p.slide.width)) return Quad(0);
  if (A_ALIGNED) return from_bits(a_quad((line + x) * p.channels + channel), p.a_zero);
  const ivec4 sources = min(channel + ivec4(0, 1, 2, 3), p.channels - 1) / p.multiplier;
  return from_bits(a_gather((line + x) * (p.channels / p.multiplier) + sources), p.a_zero);
}

Quad fetch_weight(int tap_y, int tap_x) {
  const int tap = tap_y * p.slide.kernel_width + tap_x;
  return from_bits(b_quad(tap * 4 * divide_up(p.channels, 4) + channel), p.b_zero);
}

void add_usual_row(int line, int left, int tap_y) {
  Quad inputs[(kDepthwisePixels - 1) * STRIDE + KERNEL_WIDTH];
  [[unroll]] for (int i = 0; i < inputs.length(); ++i) inputs[i] = fetch_input(line, left + i);
  [[unroll]] for (int tap_x = 0; tap_x < KERNEL_WIDTH; ++tap_x) {
    const Quad weight = fetch_weight(tap_y, tap_x);
    [[unroll]] for (int i = 0; i < kDepthwisePixels; ++i) {
      sums[i] = multiply_add(inputs[i * STRIDE + tap_x], weight, sums[i]);
    }
  }
}

void add_any_row(int line, int left, int tap_y) {
  for (int tap_x = 0; tap_x < p.slide.kernel_width; ++tap_x) {
    const Quad weight = fetch_weight(tap_y, tap_x);
    [[unroll]] for (int i = 0; i < kDepthwisePixels; ++i) {
      const int x = left + i * p.slide.stride_x + tap_x * p.slide.dilation_x;
      sums[i] = multiply_add(fetch_input(line, x), weight, sums[i]);
    }
  }
}

void main() {
  int index = global_index();
  channel = 4 * take(index, divide_up(p.channels, 4));
  const int first_x = kDepthwisePixels * take(index, divide_up(p.slide.out_width, kDepthwisePixels));
  const int out_y = take(index, p.slide.out_height);
  const int image = index;
  if (image >= p.images) return;

  [[unroll]] for (int i = 0; i < kDepthwisePixels; ++i) sums[i] = Quad(0);
  const int left = first_x * p.slide.stride_x - p.slide.pad_left;
  for (int tap_y = 0; tap_y < p.slide.kernel_height; ++tap_y) {
    const int y = out_y * p.slide.stride_y + tap_y * p.slide.dilation_y - p.slide.pad_top;
    if (uint(y) >= uint(p.slide.height)) continue;
    const int line = (image * p.slide.height + y) * p.slide.width;
    if (KERNEL_WIDTH > 0) {
      add_usual_row(line, left, tap_y);
    } else {
      add_any_row(line, left, tap_y);
    }
  }

  // Each iteration stores sums[0] and shifts the others down, so that every index is a constant and
  // the sums stay in registers.
  const int out_line = (image * p.slide.out_height + out_y) * p.slide.out_width;
  const int end = min(first_x + kDepthwisePixels, p.slide.out_width);
  [[dont_unroll]] for (int x = first_x; x < end; ++x) {
    finish(sums[0], channel / 4, (out_line + x) * p.channels + channel, p.channels - channel);
    [[unroll]] for (int i = 1; i < kDepthwisePixels; ++i) sums[i - 1] = sums[i];
  }
}
