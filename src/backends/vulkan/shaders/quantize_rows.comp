// Quantizes the input of a dynamic-range layer, with the bits of ops/quantization/dynamic_range.h.
// Input b holds each row's largest magnitude, which becomes 127.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(UnaryParameters);

// 127 / peak by long division, since a last bit can move a value to another step.
float steps_per_unit(uint peak) {
  if (peak == 0 || peak >= kInfinityBits) return 0;
  const uint divisor = peak & 0x7FFFFFu | 0x800000u;
  uint rest = 127u << 17;
  int exponent = 133 + 127 - int(peak >> 23);
  if (rest < divisor) {
    rest <<= 1;
    --exponent;
  }
  if (exponent >= 255) return uintBitsToFloat(kInfinityBits - 1);
  uint quotient = 0;
  [[dont_unroll]] for (int bit = 0; bit < 25; ++bit) {
    quotient = quotient << 1 | uint(rest >= divisor);
    rest = (rest >= divisor ? rest - divisor : rest) << 1;
  }
  return uintBitsToFloat((uint(exponent - 1) << 23) + ((quotient + 1) >> 1));
}

void main() {
  const int first = 4 * global_index();
  if (first >= p.count) return;
  const ivec4 at = min(first + ivec4(0, 1, 2, 3), p.count - 1);
  const uvec4 peaks = b_gather(at / p.row_length);
  vec4 factors = vec4(steps_per_unit(peaks.x));
  [[dont_unroll]] for (int i = 1; i < 4; ++i) {
    if (peaks[i] != peaks.x) factors[i] = steps_per_unit(peaks[i]);
  }
  const vec4 x = uintBitsToFloat(a_quad(first));
  const vec4 exact = mix(times(abs(x), factors), vec4(0), is_zero(factors));
  // Adding a half takes the float below one half to 1, which happens only in whole groups of 8.
  const bvec4 is_grouped = lessThan(at % p.row_length, ivec4(p.row_length / 8 * 8));
  const vec4 rounded = mix(vec4(0), plus(exact, vec4(0.5)),
                           either(is_grouped, greaterThanEqual(exact, vec4(0.5))));
  const ivec4 steps = min(ivec4(rounded), 127);
  store_quad(first, uvec4(mix(steps, -steps, is_negative(x))));
}
