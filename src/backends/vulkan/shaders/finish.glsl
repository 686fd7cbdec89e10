// A layer's epilogue, from its sums to its stored results. Input b holds the table that follows the
// weights, and input c the residual, or the peaks of a dynamic-range layer's rows.

layout(constant_id = 5) const bool OUT_ALIGNED = false;
layout(constant_id = 6) const int TABLE = kNoTable;
layout(constant_id = 7) const bool RESIDUAL = false;
layout(constant_id = 8) const int FUNCTION = kIdentity;

uvec4 table_entry(int plane, int quad) {
  return b_quads[p.finish.table + plane * p.finish.plane + quad];
}

#ifdef QUANTIZED

ivec4 table_words(ivec4 at) {
  return ivec4(b_words[at.x], b_words[at.y], b_words[at.z], b_words[at.w]);
}

// Rescaling that is defined in floating point is still monotonic, so a binary search among the sums
// at which the result increases reproduces it exactly.
ivec4 search_thresholds(ivec4 sum, ivec4 start) {
  ivec4 at = start;
  [[dont_unroll]] for (int stride = 128; stride > 0; stride >>= 1) {
    const ivec4 next = at + stride;
    at = mix(at, next, greaterThanEqual(sum, table_words(next)));
  }
  return min(at - start + p.finish.limits.lowest - p.finish.limits.zero, table_words(start));
}

vec4 dequantize(Quad sum, int table_quad, int at) {
  const vec4 peak = vec4(uintBitsToFloat(c_one(at / p.finish.row_results)));
  const vec4 row_scale = mix(vec4(NOT_A_NUMBER), divide(peak, vec4(127)), is_finite(peak));
  const vec4 scaled = times(vec4(sum), times(uintBitsToFloat(table_entry(1, table_quad)), row_scale));
  return limit(plus(scaled, uintBitsToFloat(table_entry(0, table_quad))), p.finish.limits.low,
               p.finish.limits.high);
}

void finish(Quad sum, int table_quad, int at, int count) {
  if (TABLE == kScaleTable) {
    store_some(at, count, OUT_ALIGNED, floatBitsToUint(dequantize(sum, table_quad, at)));
    return;
  }
  sum += ivec4(table_entry(0, table_quad));
  const ivec4 scale = ivec4(table_entry(1, table_quad));
  const ivec4 steps = TABLE == kThresholdTable
                          ? search_thresholds(sum, scale)
                          : rescale(sum, scale, ivec4(table_entry(2, table_quad)));
  store_some(at, count, OUT_ALIGNED, to_bits(limit(steps, p.finish.limits)));
}

#else

void finish(Quad sum, int table_quad, int at, int count) {
  if (TABLE != kNoTable) sum = plus(sum, uintBitsToFloat(table_entry(0, table_quad)));
  sum = limit(sum, p.finish.limits);
  if (RESIDUAL) {
    sum = plus(sum, uintBitsToFloat(c_some(at, count, OUT_ALIGNED)));
    sum = limit(sum, p.finish.residual_limits);
  }
  if (FUNCTION == kChannelPrelu) {
    sum = prelu(sum, uintBitsToFloat(table_entry(1, table_quad)));
  } else {
    sum = apply_function(FUNCTION, sum, p.finish.alpha);
  }
  store_some(at, count, OUT_ALIGNED, to_bits(sum));
}

#endif
