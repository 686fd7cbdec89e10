// Arithmetic on two tensors of plain integers that broadcast. It wraps on overflow.
#version 450
#include "tensors.glsl"
#include "elements.glsl"
#include "fault.glsl"

layout(constant_id = 5) const int OPERATION = kAdd;

Wide wide_product(Wide a, Wide b) {
  Wide product;
  umulExtended(a.x, b.x, product.y, product.x);
  return Wide(product.x, product.y + a.x * b.y + a.y * b.x);
}

// Long division of unsigned numbers, up to 2^63. Returns the quotient.
Wide divide_magnitudes(Wide a, Wide b, out Wide rest) {
  if ((a.y | b.y) == 0) {
    rest = Wide(a.x % b.x, 0);
    return Wide(a.x / b.x, 0);
  }
  rest = Wide(0);
  // The dividend's bits leave `a` at the top as the quotient's enter at the bottom.
  [[dont_unroll]] for (int bit = 0; bit < 64; ++bit) {
    rest = doubled(rest) | Wide(a.y >> 31, 0);
    a = doubled(a);
    if (rest.y == b.y ? rest.x >= b.x : rest.y > b.y) {
      rest = wide_sum(rest, negated(b));
      a.x |= 1u;
    }
  }
  return a;
}

Wide quotient_or_remainder(Wide a, Wide b) {
  Wide rest;
  Wide quotient = divide_magnitudes(magnitude(a), magnitude(b), rest);
  const bool signs_differ = is_below_zero(a) != is_below_zero(b);
  if (signs_differ) quotient = negated(quotient);
  if (is_below_zero(a)) rest = negated(rest);
  if (signs_differ && rest != Wide(0) && (OPERATION == kFloorDivide || OPERATION == kFloorRemainder)) {
    quotient = wide_sum(quotient, ~Wide(0));
    rest = wide_sum(rest, b);
  }
  return OPERATION == kDivide || OPERATION == kFloorDivide ? quotient : rest;
}

Wide compute(ivec3 at) {
  const Wide a = a_wide(at.x);
  const Wide b = b_wide(at.y);
  if (OPERATION == kAdd) return wide_sum(a, b);
  if (OPERATION == kSubtract) return wide_sum(a, negated(b));
  if (OPERATION == kMultiply) return wide_product(a, b);
  if (OPERATION == kMaximum) return compare_integers(a, b) == kLess ? b : a;
  if (OPERATION == kMinimum) return compare_integers(a, b) == kLess ? a : b;
  if (b != Wide(0)) return quotient_or_remainder(a, b);
  report(Wide(at.y, 0));
  return b;
}
