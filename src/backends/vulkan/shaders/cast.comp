// Conversions between types, in integer arithmetic: Vulkan leaves their rounding to the device.
#version 450
#include "tensors.glsl"
#include "elements.glsl"

layout(constant_id = 5) const int CONVERSION = kKeepBits;
layout(constant_id = 6) const bool FROM_FLOATS = false;

// To the nearest, ties to even.
uint to_float(Wide x) {
  if (x == Wide(0)) return 0;
  Wide size = magnitude(x);
  const int exponent = size.y != 0 ? 32 + findMSB(size.y) : findMSB(size.x);
  size = shifted_left(size, 63 - exponent);
  const uint mantissa = size.y >> 8;
  const uint dropped = size.y & 0xFFu | uint(size.x != 0);
  const uint rounded = mantissa + uint(dropped + (mantissa & 1u) > 0x80u);
  return x.y & kSignBit | (uint(exponent + 126) << 23) + rounded;
}

// Drops the fraction and saturates. NaN becomes the largest integer.
Wide to_integer(uint bits) {
  const Wide lowest = out_format == kLong ? Wide(0, kSignBit) : extend(p.lowest);
  const Wide highest = out_format == kLong ? ~lowest : extend(p.highest);
  const bool is_negative = bits >= kSignBit && !is_nan_bits(bits);
  const int exponent = int(bits >> 23 & 0xFFu) - 127;
  if (exponent < 0) return Wide(0);
  if (exponent >= 63) return is_negative ? lowest : highest;
  const uint mantissa = bits & 0x7FFFFFu | 0x800000u;
  const Wide size = exponent < 23 ? Wide(mantissa >> (23 - exponent), 0)
                                  : shifted_left(Wide(mantissa, 0), exponent - 23);
  if (is_negative) return compare_integers(negated(size), lowest) == kLess ? lowest : negated(size);
  return compare_integers(size, highest) == kGreater ? highest : size;
}

// Input b holds the result for NaN, and then the rank of the least float that reaches each result
// after the lowest.
uint quantize(uint bits) {
  if (is_nan_bits(bits)) return b_words[0];
  int steps = 0;
  [[dont_unroll]] for (int stride = 128; stride > 0; stride >>= 1) {
    if (float_rank(bits) >= int(b_words[steps + stride])) steps += stride;
  }
  return p.lowest + steps;
}

Wide compute(ivec3 at) {
  const Wide x = a_wide(at.x);
  if (CONVERSION == kToBoolean) return Wide(FROM_FLOATS ? x.x << 1 != 0 : x != Wide(0), 0);
  if (CONVERSION == kToFloat) return Wide(to_float(x), 0);
  if (CONVERSION == kToInteger) return to_integer(x.x);
  if (CONVERSION == kQuantize) return Wide(quantize(x.x), 0);
  return x;
}
