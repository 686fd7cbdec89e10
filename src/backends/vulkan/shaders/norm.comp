// Layer norm, RMS norm and L2 norm. Inputs b and c are a scale and a shift for each column.
#version 450
#include "tensors.glsl"
#include "rows.glsl"

layout(constant_id = 6) const bool CENTRES = false;
layout(constant_id = 7) const int METHOD = kDivideByDeviation;
layout(constant_id = 8) const bool SCALES = false;
layout(constant_id = 9) const bool SHIFTS = false;

vec4 row_mean() {
  vec4 total = vec4(0);
  FOR_OWN_QUADS(i) total = plus(total, within_row(i, fetch(i)));
  return average(combine_row(kAdd, total), p.dimension);
}

// A divisor, or a factor for kTimesInverseDeviation.
vec4 normalizer(vec4 centre) {
  vec4 squares = vec4(0);
  FOR_OWN_QUADS(i) {
    const vec4 x = within_row(i, plus(fetch(i), -centre));
    squares = multiply_add(x, x, squares);
  }
  squares = combine_row(kAdd, squares);
  if (METHOD == kDivideByLength) return larger(square_root(squares), vec4(p.constant));
  const vec4 variance = plus(average(squares, p.dimension), vec4(p.constant));
  return METHOD == kDivideByDeviation ? square_root(variance) : inverse_square_root(variance);
}

void main() {
  find_row();
  const vec4 centre = CENTRES ? row_mean() : vec4(0);
  const vec4 amount = normalizer(centre);
  FOR_OWN_QUADS(i) {
    vec4 x = plus(fetch(i), -centre);
    x = METHOD == kTimesInverseDeviation ? times(x, amount) : divide(x, amount);
    if (SCALES) x = times(x, uintBitsToFloat(b_quad(i)));
    if (SHIFTS) x = plus(x, uintBitsToFloat(c_quad(i)));
    store(i, x);
  }
}
