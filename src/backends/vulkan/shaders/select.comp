// b where a is true, and c elsewhere. All three broadcast.
#version 450
#include "tensors.glsl"
#include "elements.glsl"

Wide compute(ivec3 at) { return a_one(at.x) != 0 ? b_wide(at.y) : c_wide(at.z); }
