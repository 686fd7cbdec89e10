// The first position of the best value among some candidates. Those are all the positions, or else
// the winners of an earlier pass, in b.
#version 450
#include "tensors.glsl"
#include "wide.glsl"
PARAMETERS(ArgMaxParameters);

layout(constant_id = 5) const bool FLOATS = false;

int outer;
int column;

int candidate(int i) {
  if (p.candidates == p.dimension) return i;
  return int(b_one((outer * p.candidates + i) * p.inner + column));
}

Wide value_at(int position) { return a_wide((outer * p.dimension + position) * p.inner + column); }

void main() {
  outer = global_index();
  column = take(outer, p.inner);
  const int first = take(outer, p.parts) * p.part_length;
  if (outer >= p.outer) return;

  int winner = candidate(first);
  Wide best = value_at(winner);
  for (int i = first + 1; i < min(first + p.part_length, p.candidates); ++i) {
    const int position = candidate(i);
    const Wide value = value_at(position);
    const int outcome = FLOATS ? compare_floats(value.x, best.x) : compare_integers(value, best);
    // Nothing is better than a NaN, so one wins at position 0. It must not win for a later part.
    if (outcome == p.better || (FLOATS && winner != 0 && is_nan_bits(best.x))) {
      winner = position;
      best = value;
    }
  }
  if (out_format == kLong) {
    out_pairs[global_index()] = Wide(winner, 0);
  } else {
    out_words[global_index()] = winner;
  }
}
