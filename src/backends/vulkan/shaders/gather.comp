// Reads a at the indices in b. An invocation stores one quad of the result.
#version 450
#include "tensors.glsl"
#include "wide.glsl"
#include "fault.glsl"
PARAMETERS(GatherParameters);
#include "loops.glsl"

// Whether a quad of the result is an aligned quad of the data.
layout(constant_id = 5) const bool ALIGNED = false;

// A bad index is reported, and taken for 0.
int source_of(int element) {
  ivec3 at;
  locate(element, at);
  for (int i = 0; i < p.indexed.rank; ++i) {
    const Axis axis = p.indexed.axes[i];
    const Wide given = b_wide(at.y + i);
    const bool wraps = p.wraps != 0 && is_below_zero(given);
    const Wide index = wraps ? wide_sum(given, Wide(axis.dimension, 0)) : given;
    if (index.y == 0 && index.x < uint(axis.dimension)) {
      at.x += int(index.x) * axis.a_stride;
    } else {
      report(given);
    }
  }
  return at.x;
}

void main() {
  const int first = 4 * global_index();
  if (first >= p.loops.count) return;
  uvec4 bits = uvec4(0);
  if (ALIGNED) {
    bits = a_quad(source_of(first));
  } else {
    [[dont_unroll]] for (int i = first; i < first + 4; ++i) {
      bits = uvec4(bits.yzw, a_one(source_of(min(i, p.loops.count - 1))));
    }
  }
  store_quad(first, bits);
}
