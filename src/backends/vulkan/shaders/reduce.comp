// Reduces the middle axis of three. Neighbouring invocations take neighbouring quads of the inner
// axis, and p.lanes of them share each result.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
#include "lanes.glsl"
PARAMETERS(ReduceParameters);

layout(constant_id = 5) const bool ALIGNED = false;
layout(constant_id = 6) const int OPERATION = kAdd;
// Whether a quantized sum goes through p.multiplier.
layout(constant_id = 7) const bool RESCALES = false;
layout(constant_id = 8) const bool OF_MAGNITUDES = false;

void main() {
  const int spacing = kGroupSize / p.lanes;
  int lane = local_index();
  int index = group_index() * spacing + take(lane, spacing);
  const int column = 4 * take(index, divide_up(p.inner, 4));
  const int line = index;
  const int first = take(index, p.parts) * p.part_length;
  const int outer = index;
  const int count = p.inner - column;

  Quad result = identity_of(OPERATION);
  const int last = outer < p.outer ? min(first + p.part_length, p.dimension) : 0;
  for (int i = first + lane; i < last; i += p.lanes) {
    const uvec4 bits = a_some((outer * p.dimension + i) * p.inner + column, count, ALIGNED);
    const Quad value = from_bits(bits, p.a_zero);
    result = combine(OPERATION, result, OF_MAGNITUDES ? abs(value) : value);
  }
  result = combine_lanes(OPERATION, result, lane, p.lanes, spacing);
  if (lane != 0 || outer >= p.outer) return;

  if (OPERATION == kAverage) result = average(result, p.count);
#ifdef QUANTIZED
  if (RESCALES) result = rescale(result, p.multiplier);
#endif
  store_some(line * p.inner + column, count, ALIGNED, to_bits(limit(result, p.limits)));
}
