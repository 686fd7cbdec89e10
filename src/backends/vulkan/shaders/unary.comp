// A function of each float, then a clamp.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(UnaryParameters);

layout(constant_id = 5) const int FUNCTION = kIdentity;

void main() {
  const int at = 4 * global_index();
  if (at >= p.count) return;
  const vec4 x = uintBitsToFloat(a_quad(at));
  // No layer fuses these two, so they stay out of the code that all layers carry.
  const vec4 result = FUNCTION == kSin || FUNCTION == kCos ? sine(x, uint(FUNCTION == kCos))
                                                           : apply_function(FUNCTION, x, p.alpha);
  store_quad(at, floatBitsToUint(limit(result, p.limits)));
}
