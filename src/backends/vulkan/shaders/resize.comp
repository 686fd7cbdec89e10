// Resizing, by a table in b that the reference's own arithmetic has filled.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(ResizeParameters);

layout(constant_id = 5) const bool ALIGNED = false;
layout(constant_id = 6) const bool BILINEAR = false;

#ifdef QUANTIZED
const int kOne = 1 << 10;
Quad blend(Quad lower, Quad upper, uint weight) {
  return lower * (kOne - int(weight)) + upper * int(weight);
}
Quad normalize_blend(Quad total) { return average(total, kOne * kOne); }
#else
Quad blend(Quad lower, Quad upper, uint weight) {
  const vec4 share = vec4(uintBitsToFloat(weight));
  return multiply_add(upper, share, times(lower, 1 - share));
}
Quad normalize_blend(Quad total) { return total; }
#endif

int image;
int channel;

uvec4 fetch(uint y, uint x) {
  const int at = ((image * p.height + int(y)) * p.width + int(x)) * p.channels + channel;
  return a_some(at, p.channels - channel, ALIGNED);
}

Quad blend_row(uint y, uvec4 across) {
  return blend(from_bits(fetch(y, across.x), 0), from_bits(fetch(y, across.y), 0), across.z);
}

void main() {
  int index = global_index();
  channel = 4 * take(index, divide_up(p.channels, 4));
  const int pixel = index;
  const uvec4 across = b_quads[p.out_height + take(index, p.out_width)];
  const uvec4 down = b_quads[take(index, p.out_height)];
  image = index;
  if (image >= p.images) return;

  uvec4 bits;
  if (BILINEAR) {
    const Quad total = blend(blend_row(down.x, across), blend_row(down.y, across), down.z);
    bits = to_bits(normalize_blend(total));
  } else {
    bits = fetch(down.x, across.x);
  }
  store_some(pixel * p.channels + channel, p.channels - channel, ALIGNED, bits);
}
