// Whether p.relation holds between two tensors that broadcast.
#version 450
#include "tensors.glsl"
#include "elements.glsl"

layout(constant_id = 5) const bool FLOATS = false;

Wide compute(ivec3 at) {
  const Wide a = a_wide(at.x);
  const Wide b = b_wide(at.y);
  const int outcome = FLOATS ? compare_floats(a.x, b.x) : compare_integers(a, b);
  return Wide((outcome & p.relation) != 0, 0);
}
