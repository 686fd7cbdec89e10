// A function of two tensors that broadcast. An invocation computes one quad of the result.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(BinaryParameters);
#include "loops.glsl"

// Whether a quad of the result reads, of each input, one aligned quad or one element.
layout(constant_id = 5) const bool ALIGNED = false;
layout(constant_id = 6) const int OPERATION = kAdd;

#ifdef QUANTIZED
Quad compute(Quad a, Quad b) {
  if (OPERATION == kLookUp) return ivec4(c_gather((a & 0xFF) << 8 | b & 0xFF));
  if (OPERATION == kMaximum) return max(a, b);
  if (OPERATION == kMinimum) return min(a, b);
  if (OPERATION == kMultiply) return rescale(a * b, p.multiplier);
  if (OPERATION == kPrelu) {
    return mix(rescale(a, p.a_multiplier), rescale(a * b, p.multiplier), lessThan(a, Quad(0)));
  }
  a = rescale(a << p.left_shift, p.a_multiplier);
  b = rescale(b << p.left_shift, p.b_multiplier);
  return rescale(OPERATION == kAdd ? a + b : a - b, p.multiplier);
}
#else
Quad compute(Quad a, Quad b) {
  if (OPERATION == kAdd) return plus(a, b);
  if (OPERATION == kDivide) return divide(a, b);
  if (OPERATION == kMaximum) return larger(a, b);
  if (OPERATION == kMinimum) return smaller(a, b);
  if (OPERATION == kMultiply) return times(a, b);
  if (OPERATION == kPower) return power(a, b);
  if (OPERATION == kPrelu) return prelu(a, b);
  const Quad difference = plus(a, -b);
  return OPERATION == kSubtract ? difference : times(difference, difference);
}
#endif

void main() {
  const int first = 4 * global_index();
  if (first >= p.loops.count) return;
  ivec3 at;
  uvec4 a = uvec4(0);
  uvec4 b = uvec4(0);
  if (ALIGNED) {
    locate(first, at);
    a = p.loops.axes[0].a_stride == 0 ? uvec4(a_one(at.x)) : a_quad(at.x);
    b = p.loops.axes[0].b_stride == 0 ? uvec4(b_one(at.y)) : b_quad(at.y);
  } else {
    [[dont_unroll]] for (int i = first; i < first + 4; ++i) {
      locate(min(i, p.loops.count - 1), at);
      a = uvec4(a.yzw, a_one(at.x));
      b = uvec4(b.yzw, b_one(at.y));
    }
  }
  const Quad result = compute(from_bits(a, p.a_zero), from_bits(b, p.b_zero));
  store_quad(first, to_bits(limit(result, p.limits)));
}
