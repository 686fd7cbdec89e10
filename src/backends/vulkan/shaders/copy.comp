// Moves elements along nested loops: slices, transposes, pads, concatenations and repeats.
#version 450
#include "tensors.glsl"
PARAMETERS(CopyParameters);
#include "loops.glsl"

// Whether each four iterations move one aligned quad to another.
layout(constant_id = 5) const bool ALIGNED = false;
// Whether the iterations fill the result in order, so that a quad can be stored whole.
layout(constant_id = 6) const bool DENSE = false;

void main() {
  const int first = 4 * global_index();
  if (first >= p.loops.count) return;
  ivec3 at;
  if (ALIGNED) {
    const uvec4 bits = locate(first, at) ? a_quad(at.x) : uvec4(p.padding);
    store_quad(at.y, bits);
    return;
  }
  uvec4 bits = uvec4(0);
  [[dont_unroll]] for (int i = first; i < first + 4; ++i) {
    const bool inside = locate(min(i, p.loops.count - 1), at);
    bits = uvec4(bits.yzw, inside ? a_one(at.x) : uint(p.padding));
    if (!DENSE && i < p.loops.count) store_one(at.y, bits.w);
  }
  if (DENSE) store_quad(first, bits);
}
