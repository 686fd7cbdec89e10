// A function of each float, then a clamp.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(UnaryParameters);

layout(constant_id = 4) const int FUNCTION = kIdentity;

void main() {
  const int at = 4 * global_index();
  if (at >= p.count) return;
  const vec4 result = apply_function(FUNCTION, uintBitsToFloat(a_quad(at)), p.alpha);
  store_quad(at, floatBitsToUint(limit(result, p.limits)));
}
