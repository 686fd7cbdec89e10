// Integers of 64 bits as two words, the low one first, so that no device feature is needed. A
// narrower element is extended by its sign, and a float travels as its bits in the low word.
#define Wide uvec2

Wide extend(uint bits) { return Wide(bits, int(bits) >> 31); }
Wide a_wide(int at) { return a_format == kLong ? a_pairs[at] : extend(a_one(at)); }
Wide b_wide(int at) { return b_format == kLong ? b_pairs[at] : extend(b_one(at)); }
Wide c_wide(int at) { return c_format == kLong ? c_pairs[at] : extend(c_one(at)); }

bool is_below_zero(Wide x) { return int(x.y) < 0; }

Wide wide_sum(Wide a, Wide b) { return Wide(a.x + b.x, a.y + b.y + uint(a.x + b.x < a.x)); }
Wide negated(Wide x) { return wide_sum(~x, Wide(1, 0)); }
Wide magnitude(Wide x) { return is_below_zero(x) ? negated(x) : x; }
Wide doubled(Wide x) { return Wide(x.x << 1, x.y << 1 | x.x >> 31); }

// For 0 to 63 bits.
Wide shifted_left(Wide x, int bits) {
  if (bits >= 32) return Wide(0, x.x << (bits - 32));
  return Wide(x.x << bits, x.y << bits | x.x >> 1 >> (31 - bits));
}

int compare_integers(Wide a, Wide b) {
  if (a == b) return kEqual;
  return (a.y == b.y ? a.x < b.x : int(a.y) < int(b.y)) ? kLess : kGreater;
}

bool is_nan_bits(uint bits) { return (bits & ~kSignBit) > kInfinityBits; }

// Integers in the order of the floats, with both zeros at 0. A device may take a subnormal float
// for zero, but not this.
int float_rank(uint bits) { return bits < kSignBit ? int(bits) : -int(bits & ~kSignBit); }

int compare_floats(uint a, uint b) {
  if (is_nan_bits(a) || is_nan_bits(b)) return kUnordered;
  return compare_integers(extend(float_rank(a)), extend(float_rank(b)));
}
