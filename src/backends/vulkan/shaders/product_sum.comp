// Adds up the parts of a split product, and applies the epilogue. The order of the sum is fixed,
// which it would not be with atomics.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(ProductParameters);
#include "finish.glsl"

void main() {
  const int quads = divide_up(p.columns, 4);
  int index = global_index();
  const int quad = take(index, quads);
  const int row = take(index, p.rows);
  const int batch = index;
  if (batch >= p.batches) return;

  Quad sum = Quad(0);
  for (int split = 0; split < p.splits; ++split) {
    sum = plus(sum, from_bits(a_quads[split * p.batches * p.rows * quads + global_index()], 0));
  }
  finish(sum, batch * p.table_batch + quad, batch * p.out_batch + row * p.out_pitch + 4 * quad,
         p.columns - 4 * quad);
}
