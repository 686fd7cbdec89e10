// The type that a shader computes in. Shaders that include this are compiled twice: for floats, and
// with QUANTIZED for 8-bit integers, where they match ops/quantization/fixed_point.h bit for bit in
// 32-bit arithmetic.

#include "functions.glsl"

#ifdef QUANTIZED

#define Quad ivec4

Quad from_bits(uvec4 bits, int zero) { return ivec4(bits) - zero; }
uvec4 to_bits(Quad x) { return uvec4(x); }
Quad plus(Quad a, Quad b) { return a + b; }
Quad multiply_add(Quad a, Quad b, Quad sum) { return a * b + sum; }
Quad larger(Quad a, Quad b) { return max(a, b); }
Quad smaller(Quad a, Quad b) { return min(a, b); }
Quad least() { return Quad(-0x7FFFFFFF); }

Quad limit(Quad steps, Limits limits) {
  return clamp(steps, limits.lowest - limits.zero, limits.highest - limits.zero) + limits.zero;
}

// a * b / 2^31, ties up.
ivec4 multiply_q31(ivec4 a, ivec4 b) {
  ivec4 high;
  ivec4 low;
  imulExtended(a, b, high, low);
  return (high << 1) + ivec4(((uvec4(low) >> 30) + 1u) >> 1);
}

// value / 2^bits, ties away from zero.
ivec4 rounding_shift_right(ivec4 value, ivec4 bits) {
  const ivec4 mask = ivec4((uvec4(1) << bits) - 1u);
  const ivec4 halfway = (mask >> 1) + ivec4(lessThan(value, ivec4(0)));
  return (value >> bits) + ivec4(greaterThan(value & mask, halfway));
}

ivec4 rescale(ivec4 value, ivec4 mantissa, ivec4 shift) {
  return rounding_shift_right(multiply_q31(value << max(shift, 0), mantissa), max(-shift, 0));
}

ivec4 rescale(ivec4 value, Multiplier multiplier) {
  return rescale(value, ivec4(multiplier.mantissa), ivec4(multiplier.shift));
}

// Ties go away from zero.
Quad average(Quad total, int count) {
  return sign(total) * ivec4(uvec4(abs(total) + count / 2) / uint(count));
}

#else

#define Quad vec4

Quad from_bits(uvec4 bits, int zero) { return uintBitsToFloat(bits); }
uvec4 to_bits(Quad x) { return floatBitsToUint(x); }
Quad least() { return Quad(-INFINITY); }
Quad limit(Quad x, Limits limits) { return limit(x, limits.low, limits.high); }
Quad average(Quad total, int count) { return divide(total, vec4(count)); }

// `precise` keeps the order of a sum the same however the shader is specialised.
Quad multiply_add(Quad a, Quad b, Quad sum) {
  precise const Quad result = fma(a, b, sum);
  return result;
}

#endif
