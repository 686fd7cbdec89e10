// One time step of an LSTM. p.lanes invocations share a cell, whose input, forget, candidate and
// output gates are one quad. Input b holds the weights [width + cells, cells, 4], then the biases.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
#include "lanes.glsl"
PARAMETERS(LstmParameters);

#ifdef QUANTIZED

// The arithmetic is that of ops/sequence/recurrent_layer_integer.cc. Input c holds the results of
// its functions for every int16.
const int kLogisticTable = 0;
const int kTanhTable = 1;
const int kCellTanhTable = 2;

int look_up(int table, int x) { return int(c_one(table << 16 | x & 0xFFFF)); }
ivec4 to_short(ivec4 x) { return clamp(x, -32768, 32767); }

// Larger values saturate a sum anyway, and these cannot overflow one.
ivec4 rescale_gates(ivec4 sums, GateMultipliers m) {
  return clamp(rescale(sums,
                       ivec4(m.input_gate.mantissa, m.forget.mantissa, m.candidate.mantissa,
                             m.output_gate.mantissa),
                       ivec4(m.input_gate.shift, m.forget.shift, m.candidate.shift,
                             m.output_gate.shift)),
               -65536, 65536);
}

// Returns the new hidden and cell states.
uvec2 advance(ivec4 of_input, ivec4 of_hidden, uvec4 biases, uint old_cell) {
  ivec4 sums = to_short(rescale_gates(of_input + ivec4(biases), p.of_input));
  sums = to_short(sums + rescale_gates(of_hidden, p.of_hidden));
  const ivec4 products = ivec4(look_up(kLogisticTable, sums.y) * int(old_cell),
                               look_up(kLogisticTable, sums.x) * look_up(kTanhTable, sums.z), 0, 0);
  const ivec4 parts = rounding_shift_right(products, ivec4(15, 30 + p.cell_exponent, 0, 0));
  const int cell = clamp(parts.x + parts.y, p.cell_limits.lowest, p.cell_limits.highest);
  const int emitted = look_up(kLogisticTable, sums.w) * look_up(kCellTanhTable, cell);
  const int steps = to_short(rescale(ivec4(emitted), p.to_hidden)).x;
  return uvec2(clamp(steps + p.result_zero, -128, 127), cell);
}

#else

uvec2 advance(vec4 of_input, vec4 of_hidden, uvec4 biases, uint old_cell) {
  const vec4 sums = plus(plus(of_input, uintBitsToFloat(biases)), of_hidden);
  const vec4 gates = logistic(sums);
  const vec4 kept = times(gates.yyyy, vec4(uintBitsToFloat(old_cell)));
  const vec4 cell =
      limit(plus(kept, times(gates.xxxx, hyperbolic_tangent(sums.zzzz))), p.cell_limits);
  return floatBitsToUint(vec2(times(gates.wwww, hyperbolic_tangent(cell)).x, cell.x));
}

#endif

void main() {
  const int spacing = kGroupSize / p.lanes;
  int lane = local_index();
  const int own = group_index() * spacing + take(lane, spacing);
  const int states = p.batches * p.cells;
  int batch = min(own, states - 1);
  const int cell = take(batch, p.cells);
  const int before = 2 * p.step * states;

  Quad of_input = Quad(0);
  for (int i = lane; i < p.width; i += p.lanes) {
    const Quad x = from_bits(uvec4(a_one(p.step * p.a_step + batch * p.a_batch + i)), p.a_zero);
    of_input = multiply_add(x, from_bits(b_quad(4 * (i * p.cells + cell)), 0), of_input);
  }
  Quad of_hidden = Quad(0);
  for (int i = lane; i < p.cells; i += p.lanes) {
    const Quad x = from_bits(uvec4(out_words[before + batch * p.cells + i]), p.hidden_zero);
    const Quad weights = from_bits(b_quad(4 * ((p.width + i) * p.cells + cell)), 0);
    of_hidden = multiply_add(x, weights, of_hidden);
  }
  of_input = combine_lanes(kAdd, of_input, lane, p.lanes, spacing);
  of_hidden = combine_lanes(kAdd, of_hidden, lane, p.lanes, spacing);
  if (lane != 0 || own >= states) return;

  const uvec2 next =
      advance(of_input, of_hidden, b_quads[p.biases + cell], out_words[before + states + own]);
  out_words[before + 2 * states + own] = next.x;
  out_words[before + 3 * states + own] = next.y;
}
