// Float functions that meet the reference's error bounds on any device. Vulkan promises only
// correctly rounded sums and products: its exp loses 3 + 2|x| ULP, its division 2.5, and min and
// max may drop a NaN. So the built-ins give first guesses at most, and NaN is found by its bits.

#define INFINITY uintBitsToFloat(kInfinityBits)
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)

uvec4 size_bits(vec4 x) { return floatBitsToUint(x) & ~kSignBit; }
bvec4 is_nan(vec4 x) { return greaterThan(size_bits(x), uvec4(kInfinityBits)); }
bvec4 is_finite(vec4 x) { return lessThan(size_bits(x), uvec4(kInfinityBits)); }
bvec4 is_zero(vec4 x) { return equal(size_bits(x), uvec4(0)); }
bvec4 is_negative(vec4 x) { return greaterThan(floatBitsToUint(x), uvec4(kSignBit)); }
bvec4 both(bvec4 a, bvec4 b) { return mix(bvec4(false), b, a); }
bvec4 either(bvec4 a, bvec4 b) { return mix(b, bvec4(true), a); }

vec4 with_sign_of(vec4 size, vec4 x) {
  return uintBitsToFloat(size_bits(size) | floatBitsToUint(x) & kSignBit);
}

vec4 keep_nan(vec4 result, vec4 x) { return mix(result, x, is_nan(x)); }
vec4 larger(vec4 a, vec4 b) { return keep_nan(keep_nan(max(a, b), a), b); }
vec4 smaller(vec4 a, vec4 b) { return keep_nan(keep_nan(min(a, b), a), b); }
vec4 limit(vec4 x, float low, float high) { return keep_nan(min(max(x, low), high), x); }

// For n from -126 to 127.
vec4 power_of_two(ivec4 n) { return intBitsToFloat((n + 127) << 23); }

// One step of Newton's method, unless the guess is an infinity or a zero that needs none.
vec4 corrected(vec4 guess, vec4 correction) {
  precise const vec4 better = guess + correction;
  return mix(guess, better, is_finite(correction));
}

vec4 divide(vec4 a, vec4 b) {
  // A device may divide by taking a reciprocal, and that of a huge number is flushed to zero.
  const vec4 scale = mix(vec4(1), vec4(0.125), greaterThan(abs(b), vec4(1e37)));
  precise const vec4 top = a * scale;
  precise const vec4 bottom = b * scale;
  precise const vec4 guess = top / bottom;
  precise const vec4 correction = fma(-guess, bottom, top) / bottom;
  return corrected(guess, correction);
}

bvec4 is_subnormal(vec4 x) { return lessThan(size_bits(x), uvec4(0x00800000u)); }

// x, or x * 2^64 where it is subnormal, which arithmetic might take for zero.
vec4 normalized(vec4 x) {
  const vec4 scaled = vec4(size_bits(x)) * power_of_two(ivec4(64 - 149));
  return mix(x, with_sign_of(scaled, x), is_subnormal(x));
}

vec4 square_root(vec4 x) {
  const vec4 n = normalized(x);
  precise const vec4 guess = sqrt(n);
  precise const vec4 correction = 0.5 * fma(-guess, guess, n) / guess;
  const vec4 root = corrected(guess, correction) * power_of_two(-32 * ivec4(is_subnormal(x)));
  return mix(mix(x, root, both(is_finite(x), not(is_zero(x)))), vec4(NOT_A_NUMBER), is_negative(x));
}

vec4 inverse_square_root(vec4 x) {
  const vec4 n = normalized(x);
  precise const vec4 guess = inversesqrt(n);
  precise const vec4 correction = 0.5 * guess * fma(-(n * guess), guess, vec4(1));
  const vec4 root = corrected(guess, correction) * power_of_two(32 * ivec4(is_subnormal(x)));
  return mix(mix(root, with_sign_of(vec4(INFINITY), x), is_zero(x)), vec4(NOT_A_NUMBER),
             is_negative(x));
}

// ln 2 in two parts, the first short enough for its product with an exponent to be exact.
const float kLn2High = 0.693359375;
const float kLn2Low = -2.12194440e-4;

// Splits exp(x) into 2^n * (1 + result), by Taylor's series on what is left of x.
vec4 reduced_exp(vec4 x, out ivec4 n) {
  const vec4 whole = roundEven(x * 1.44269504);
  precise const vec4 r = x - whole * kLn2High - whole * kLn2Low;
  precise vec4 series = fma(r, vec4(1.0 / 5040), vec4(1.0 / 720));
  series = fma(r, series, vec4(1.0 / 120));
  series = fma(r, series, vec4(1.0 / 24));
  series = fma(r, series, vec4(1.0 / 6));
  series = fma(r, series, vec4(0.5));
  series = fma(r * r, series, r);
  n = ivec4(whole);
  return series;
}

vec4 exponential(vec4 x) {
  ivec4 n;
  const vec4 rest = reduced_exp(clamp(x, -110.0, 90.0), n);
  // Two factors, as 2^n itself can be out of range.
  precise const vec4 result = (1 + rest) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
  return keep_nan(result, x);
}

// exp(x) - 1, for x up to 20. The caller must propagate NaN.
vec4 exponential_less_one(vec4 x) {
  ivec4 n;
  const vec4 rest = reduced_exp(clamp(x, -20.0, 20.0), n);
  precise const vec4 result = fma(power_of_two(n), rest, power_of_two(n) - 1);
  return result;
}

// With x = m * 2^e and m near 1, log m = 2 atanh((m - 1) / (m + 1)).
vec4 logarithm(vec4 x) {
  const ivec4 bits = floatBitsToInt(normalized(x));
  const ivec4 exponent = (bits - floatBitsToInt(0.70710678)) >> 23;
  const vec4 m = intBitsToFloat(bits - (exponent << 23));
  const vec4 e = vec4(exponent - 64 * ivec4(is_subnormal(x)));
  const vec4 s = divide(m - 1, m + 1);
  const vec4 z = s * s;
  const vec4 tail = z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9))));
  precise const vec4 result = e * kLn2High + (2 * s + (s * tail + e * kLn2Low));
  return mix(mix(mix(x, result, is_finite(x)), vec4(-INFINITY), is_zero(x)), vec4(NOT_A_NUMBER),
             is_negative(x));
}

vec4 logistic(vec4 x) {
  const vec4 small = exponential(-abs(x));
  return divide(mix(vec4(1), small, is_negative(x)), 1 + small);
}

vec4 hyperbolic_tangent(vec4 x) {
  const vec4 e = exponential_less_one(2 * abs(x));
  return keep_nan(with_sign_of(divide(e, e + 2), x), x);
}

// erfc(|x|) within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun's handbook.
vec4 error_function_tail(vec4 x) {
  const vec4 t = divide(vec4(1), 1 + 0.3275911 * abs(x));
  const vec4 series =
      0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  return t * series * exponential(-x * x);
}

// Taylor's series near zero, where one less the tail would cancel.
vec4 error_function(vec4 x) {
  const vec4 z = x * x;
  vec4 series = 1.0 / 9360 - z * (1.0 / 75600 - z * (1.0 / 685440));
  series = 1.0 / 42 - z * (1.0 / 216 - z * (1.0 / 1320 - z * series));
  series = 1 - z * (1.0 / 3 - z * (1.0 / 10 - z * series));
  return mix(with_sign_of(1 - error_function_tail(x), x), 1.12837917 * x * series,
             lessThan(z, vec4(0.8)));
}

vec4 normal_distribution(vec4 x) {
  const vec4 tail = 0.5 * error_function_tail(x * 0.70710678);
  return mix(1 - tail, tail, is_negative(x));
}

// The fraction of x / (2 pi), times 2^32, for a finite x of at least 1/2. The product is formed in
// integers, from only those bits of 1 / (2 pi) that reach it (the method of Payne and Hanek).
uint turns_of(float x) {
  const uint kInverseTurn[7] =
      uint[](0u, 0x28BE60DBu, 0x9391054Au, 0x7F09D5F4u, 0x7D4D3770u, 0x36D8A566u, 0x4F10E410u);
  const uint bits = floatBitsToUint(x);
  const uint first_bit = clamp(bits >> 23, 126u, 254u) - 150 + 32;
  const uint word = first_bit / 32;
  const uint shift = first_bit % 32;
  const uvec3 words = uvec3(kInverseTurn[word], kInverseTurn[word + 1], kInverseTurn[word + 2]);
  const uvec2 window = words.xy << shift | words.yz >> 1 >> (31 - shift);
  const uint mantissa = bits & 0x7FFFFFu | 0x800000u;
  uint carried;
  uint dropped;
  umulExtended(mantissa, window.y, carried, dropped);
  return mantissa * window.x + carried;
}

// sin(x + quarters * pi / 2), by Taylor's series about the nearest quarter turn.
vec4 sine(vec4 x, uint quarters) {
  const vec4 size = abs(x);
  const uvec4 turns = uvec4(turns_of(size.x), turns_of(size.y), turns_of(size.z), turns_of(size.w));
  const bvec4 is_small = lessThan(size, vec4(0.75));
  const uvec4 nearest = mix((turns + (1u << 29)) >> 30, uvec4(0), is_small);
  const vec4 r = mix(vec4(ivec4(turns - (nearest << 30))) * 1.46291808e-9, size, is_small);
  const vec4 z = r * r;
  const vec4 odd = r - r * z * (1.0 / 6 - z * (1.0 / 120 - z * (1.0 / 5040 - z * (1.0 / 362880))));
  const vec4 tail = 1.0 / 720 - z * (1.0 / 40320 - z * (1.0 / 3628800));
  const vec4 even = 1 - z * (0.5 - z * (1.0 / 24 - z * tail));
  const uvec4 quadrant = nearest + quarters;
  uvec4 bits = floatBitsToUint(mix(odd, even, bvec4(quadrant & 1u))) ^ (quadrant & 2u) << 30;
  if (quarters == 0) bits ^= floatBitsToUint(x) & kSignBit;
  return mix(vec4(NOT_A_NUMBER), uintBitsToFloat(bits), is_finite(x));
}

// With the special cases of C's pow.
vec4 power(vec4 a, vec4 b) {
  precise const vec4 exponent = b * logarithm(abs(a));
  const bvec4 whole = equal(b, roundEven(b));
  const bvec4 odd = both(whole, notEqual(0.5 * b, roundEven(0.5 * b)));
  vec4 result = mix(exponential(exponent), vec4(1), both(equal(abs(a), vec4(1)), not(is_nan(b))));
  result = mix(result, with_sign_of(result, a), odd);
  result = mix(result, vec4(NOT_A_NUMBER), both(both(is_negative(a), is_finite(a)), not(whole)));
  return mix(result, vec4(1), either(is_zero(b), equal(floatBitsToUint(a), uvec4(0x3F800000u))));
}

vec4 times(vec4 a, vec4 b) {
  precise const vec4 product = a * b;
  return product;
}

vec4 plus(vec4 a, vec4 b) {
  precise const vec4 sum = a + b;
  return sum;
}

vec4 prelu(vec4 x, vec4 slope) { return mix(x, times(x, slope), is_negative(x)); }

vec4 apply_function(int function, vec4 x, float alpha) {
  if (function == kAbs) return abs(x);
  if (function == kCeil) return ceil(x);
  if (function == kElu) return keep_nan(mix(x, exponential_less_one(x), is_negative(x)), x);
  if (function == kErf) return error_function(x);
  if (function == kExp) return exponential(x);
  if (function == kFloor) return floor(x);
  if (function == kGelu) return times(x, normal_distribution(x));
  if (function == kGeluTanh) return times(x, logistic(x * (1.59576912 + 0.0713548163 * x * x)));
  if (function == kHardSwish) return times(x, times(limit(plus(x, vec4(3)), 0, 6), vec4(1.0 / 6)));
  if (function == kLeakyRelu) return prelu(x, vec4(alpha));
  if (function == kLog) return logarithm(x);
  if (function == kLogistic) return logistic(x);
  if (function == kNegate) return -x;
  if (function == kRound) return roundEven(x);
  if (function == kRsqrt) return inverse_square_root(x);
  if (function == kSign) return keep_nan(mix(with_sign_of(vec4(1), x), vec4(0), is_zero(x)), x);
  if (function == kSqrt) return square_root(x);
  if (function == kSquare) return times(x, x);
  if (function == kSwish) return times(x, logistic(x));
  if (function == kTanh) return hyperbolic_tangent(x);
  return x;
}
