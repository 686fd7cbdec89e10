// Softmax, or its logarithm, along rows. p.lanes neighbouring invocations share a row.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
#include "lanes.glsl"
PARAMETERS(SoftmaxParameters);

layout(constant_id = 4) const bool ALIGNED = false;
layout(constant_id = 5) const bool LOGARITHM = false;

int row;
int lane;

vec4 fetch(int i) { return uintBitsToFloat(a_some(row * p.dimension + i, p.dimension - i, ALIGNED)); }

vec4 exponents(int i, vec4 largest) { return times(vec4(p.beta), plus(fetch(i), -largest)); }

vec4 combine_row(int operation, vec4 value) {
  value = combine(operation, value, value.zwxy);
  value = combine(operation, value, value.yxwz);
  return combine_lanes(operation, value, lane, p.lanes, 1);
}

void main() {
  row = global_index();
  lane = take(row, p.lanes);
  const int end = row < p.rows ? p.dimension : 0;
  const int stride = 4 * p.lanes;

  vec4 largest = least();
  for (int i = 4 * lane; i < end; i += stride) largest = larger(largest, fetch(i));
  largest = combine_row(kMaximum, largest);

  vec4 total = vec4(0);
  for (int i = 4 * lane; i < end; i += stride) {
    total = plus(total, mix(vec4(0), exponential(exponents(i, largest)), first_lanes(end - i)));
  }
  total = combine_row(kAdd, total);

  const vec4 log_total = LOGARITHM ? logarithm(total) : vec4(0);
  for (int i = 4 * lane; i < end; i += stride) {
    const vec4 x = exponents(i, largest);
    const vec4 result = LOGARITHM ? plus(x, -log_total) : divide(exponential(x), total);
    store_some(row * p.dimension + i, end - i, ALIGNED, floatBitsToUint(result));
  }
}
