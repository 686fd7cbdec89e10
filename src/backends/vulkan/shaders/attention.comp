// Attention without its scores in memory. Inputs: queries, keys, values and a mask.
//
// A group takes a block of queries through the keys, a tile at a time. It keeps each row's largest
// score so far, and scales its sums down when a tile brings a larger one.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(AttentionParameters);
#include "loops.glsl"
INPUT(d, 4)

// The rows of an invocation, and the quads of each row's result that it sums.
layout(constant_id = 5) const int ROWS = 4;
layout(constant_id = 6) const int QUADS = 2;
layout(constant_id = 7) const bool KEYS_ALIGNED = false;
layout(constant_id = 8) const int MASK = kNoMask;
// Whether weights that are NaN count as zeros, as in a row whose scores are all masked.
layout(constant_id = 9) const bool DROPS_NAN = false;

const int kTileKeys = 4 * kAttentionLanes;
const int BLOCK_ROWS = ROWS * (kGroupSize / kAttentionLanes);

// By row of the block, then by lane.
shared vec4 weights[BLOCK_ROWS * kAttentionLanes];
shared float row_parts[BLOCK_ROWS * kAttentionLanes];

int batch;
int first_row;
int first_slot;
int lane;
int mask_start;

float largest[ROWS];
vec4 totals[ROWS];
vec4 sums[ROWS * QUADS];
// What weights of zero make of the values: 0, or NaN in a column with one that is not finite.
vec4 unweighted[QUADS];

// A row past the end repeats the last, and is never stored.
int row_of(int r) { return min(first_row + r, p.rows - 1); }
int slot(int r, int of_lane) { return first_slot + r * kAttentionLanes + of_lane; }

void accumulate(inout vec4 sum, vec4 a, vec4 b[4]) {
  [[unroll]] for (int i = 0; i < 4; ++i) sum = multiply_add(vec4(a[i]), b[i], sum);
}

vec4 masked(vec4 scores, int r, int key) {
  if (MASK == kNoMask) return scores;
  const ivec4 keys = min(key + ivec4(0, 1, 2, 3), p.keys - 1);
  const uvec4 mask = d_gather(mask_start + row_of(r) * p.mask_row + keys * p.mask_column);
  if (MASK == kAddedMask) return plus(scores, uintBitsToFloat(mask));
  return mix(scores, vec4(p.replacement), equal(bvec4(mask), bvec4(MASK == kReplaceWhereTrue)));
}

// Of four keys from `key` on. Those past the end get minus infinity.
void score(int key, out vec4 scores[ROWS]) {
  [[unroll]] for (int r = 0; r < ROWS; ++r) scores[r] = vec4(0);
  const int count = p.keys - key;
  for (int term = 0; term < (count > 0 ? p.depth : 0); term += 4) {
    vec4 keys[4];
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const int at = batch * p.b_batch + (term + i) * p.keys + key;
      keys[i] = uintBitsToFloat(b_some(at, count, KEYS_ALIGNED));
    }
    [[unroll]] for (int r = 0; r < ROWS; ++r) {
      const int at = batch * p.a_batch + row_of(r) * p.depth + term;
      accumulate(scores[r], uintBitsToFloat(a_quad(at)), keys);
    }
  }
  [[unroll]] for (int r = 0; r < ROWS; ++r) {
    scores[r] = mix(least(), masked(times(scores[r], vec4(p.scale)), r, key), first_lanes(count));
  }
}

vec4 read_parts(int r, int first) {
  return vec4(row_parts[slot(r, first)], row_parts[slot(r, first + 1)],
              row_parts[slot(r, first + 2)], row_parts[slot(r, first + 3)]);
}

float largest_of(vec4 x) {
  x = larger(x, x.zwxy);
  return larger(x, x.yxwz).x;
}

float total_of(vec4 x) {
  x = plus(x, x.zwxy);
  return plus(x, x.yxwz).x;
}

void weigh(vec4 scores[ROWS]) {
  [[unroll]] for (int r = 0; r < ROWS; ++r) row_parts[slot(r, lane)] = largest_of(scores[r]);
  barrier();
  [[unroll]] for (int r = 0; r < ROWS; ++r) {
    const float before = largest[r];
    largest[r] = largest_of(larger(larger(read_parts(r, 0), read_parts(r, 4)), vec4(before)));
    const vec4 base = vec4(floatBitsToUint(largest[r]) == to_bits(least()).x ? 0 : largest[r]);
    const vec4 decay = exponential(plus(vec4(before), -base));
    const vec4 own = exponential(plus(scores[r], -base));
    weights[slot(r, lane)] = own;
    totals[r] = multiply_add(totals[r], decay, own);
    [[unroll]] for (int q = 0; q < QUADS; ++q) sums[r * QUADS + q] = times(sums[r * QUADS + q], decay);
  }
  barrier();
}

void add_values(int first_key) {
  for (int key = first_key; key < min(first_key + kTileKeys, p.keys); key += 4) {
    [[unroll]] for (int q = 0; q < QUADS; ++q) {
      const int column = min(4 * (q * kAttentionLanes + lane), p.width - 4);
      vec4 values[4];
      [[unroll]] for (int i = 0; i < 4; ++i) {
        const int at = batch * p.c_batch + (key + i) * p.width + column;
        values[i] = key + i < p.keys ? uintBitsToFloat(c_quad(at)) : vec4(0);
        if (DROPS_NAN) unweighted[q] = mix(vec4(NOT_A_NUMBER), unweighted[q], is_finite(values[i]));
      }
      [[unroll]] for (int r = 0; r < ROWS; ++r) {
        accumulate(sums[r * QUADS + q], weights[slot(r, (key - first_key) / 4)], values);
      }
    }
  }
}

void store_rows() {
  [[unroll]] for (int r = 0; r < ROWS; ++r) row_parts[slot(r, lane)] = total_of(totals[r]);
  barrier();
  [[unroll]] for (int r = 0; r < ROWS; ++r) {
    const vec4 total = vec4(total_of(plus(read_parts(r, 0), read_parts(r, 4))));
    [[unroll]] for (int q = 0; q < QUADS; ++q) {
      const int column = 4 * (q * kAttentionLanes + lane);
      vec4 result = divide(sums[r * QUADS + q], total);
      if (DROPS_NAN) result = mix(result, unweighted[q], either(is_zero(total), is_nan(total)));
      if (first_row + r < p.rows && column < p.width) {
        store_quad((batch * p.rows + first_row + r) * p.width + column, to_bits(result));
      }
    }
  }
}

void main() {
  int row_thread = local_index();
  lane = take(row_thread, kAttentionLanes);
  first_slot = row_thread * ROWS * kAttentionLanes;
  batch = group_index();
  first_row = take(batch, divide_up(p.rows, BLOCK_ROWS)) * BLOCK_ROWS + row_thread * ROWS;
  ivec3 at;
  locate(batch, at);
  mask_start = at.x;

  [[unroll]] for (int q = 0; q < QUADS; ++q) unweighted[q] = vec4(0);
  [[unroll]] for (int r = 0; r < ROWS; ++r) {
    largest[r] = -INFINITY;
    totals[r] = vec4(0);
    [[unroll]] for (int q = 0; q < QUADS; ++q) sums[r * QUADS + q] = vec4(0);
  }
  for (int key = 0; key < p.keys; key += kTileKeys) {
    vec4 scores[ROWS];
    score(key + 4 * lane, scores);
    weigh(scores);
    add_values(key);
  }
  store_rows();
}
