// Softmax, or for floats its logarithm.
#version 450
#include "tensors.glsl"
#include "rows.glsl"

layout(constant_id = 6) const bool LOGARITHM = false;

#ifdef QUANTIZED

// The arithmetic is that of ops/reduction/integer_softmax.h. Input b holds the exponentials in
// Q0.31, by a value's distance below the largest of its row.
ivec4 exponentials(int i, ivec4 largest) { return ivec4(b_gather(largest - fetch(i))); }
ivec4 terms(int i, ivec4 largest) { return rounding_shift_right(exponentials(i, largest), ivec4(12)); }

// 1 / divisor for one in [1/2, 1), by three of Newton's steps in Q2.29.
ivec4 reciprocal(ivec4 divisor) {
  ivec4 estimate = 1515870810 + multiply_q31(divisor, ivec4(-1010580540));
  for (int step = 0; step < 3; ++step) {
    estimate += multiply_q31(estimate, (1 << 29) - multiply_q31(divisor, estimate)) << 2;
  }
  return ivec4(min(uvec4(estimate) << 1, 0x7FFFFFFFu));
}

void normalize_row(ivec4 largest) {
  // Beyond 2^28 every share rounds to 0, so the cap changes none.
  ivec4 total = ivec4(0);
  FOR_OWN_QUADS(i) total = combine(kCappedAdd, total, within_row(i, terms(i, largest)));
  total = max(combine_row(kCappedAdd, total), 1);

  const ivec4 exponent = findMSB(total);
  const ivec4 factor = reciprocal(total << (30 - exponent));
  FOR_OWN_QUADS(i) {
    const ivec4 steps =
        total.x >= 1 << 28
            ? average(terms(i, largest) << 8, total.x)
            : rounding_shift_right(multiply_q31(factor, exponentials(i, largest)), exponent + 4);
    store(i, min(steps, 255) - (out_format == kSignedByte ? 128 : 0));
  }
}

#else

vec4 exponents(int i, vec4 largest) { return times(vec4(p.constant), plus(fetch(i), -largest)); }

void normalize_row(vec4 largest) {
  vec4 total = vec4(0);
  FOR_OWN_QUADS(i) total = plus(total, within_row(i, exponential(exponents(i, largest))));
  total = combine_row(kAdd, total);

  const vec4 log_total = LOGARITHM ? logarithm(total) : vec4(0);
  FOR_OWN_QUADS(i) {
    const vec4 x = exponents(i, largest);
    store(i, LOGARITHM ? plus(x, -log_total) : divide(exponential(x), total));
  }
}

#endif

void main() {
  find_row();
  Quad largest = least();
  FOR_OWN_QUADS(i) largest = larger(largest, fetch(i));
  normalize_row(combine_row(kMaximum, largest));
}
