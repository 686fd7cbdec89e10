// Any function of a byte, as a table in b that the reference has filled.
#version 450
#include "tensors.glsl"
PARAMETERS(UnaryParameters);

void main() {
  const int at = 4 * global_index();
  if (at < p.count) store_quad(at, b_gather(ivec4(a_quad(at) & 0xFFu)));
}
