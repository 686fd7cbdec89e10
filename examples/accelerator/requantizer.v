// Scales a sum to an int8 result, with the bits of either of Ferrule's rounding rules.
//
//   "twice"    sum * mantissa / 2^31 is rounded with ties up, and then divided by 2^shift with ties
//              away from zero. The mantissa has 31 bits.
//   "float64"  sum * mantissa is rounded to 53 bits, as a double would be, and then divided by
//              2^shift with ties away from zero.
module requantizer (
    input  wire signed [31:0] sum,
    input  wire        [52:0] mantissa,
    input  wire        [ 6:0] shift,
    input  wire               rounds_twice,
    // The planted fault: the last rounding takes ties toward zero.
    input  wire               drops_ties,
    input  wire signed [ 7:0] zero_point,
    input  wire signed [ 7:0] lowest,
    input  wire signed [ 7:0] highest,
    output wire signed [ 7:0] result
);
  function automatic [87:0] highest_bit(input [87:0] value);
    reg [87:0] smeared;
    integer distance;
    begin
      smeared = value;
      for (distance = 1; distance < 88; distance = 2 * distance) begin
        smeared = smeared | smeared >> distance;
      end
      highest_bit = smeared ^ smeared >> 1;
    end
  endfunction

  wire is_negative = sum < 0;
  wire [31:0] magnitude = is_negative ? -sum : sum;
  wire [87:0] product = 88'(magnitude) * 88'(mantissa);

  // Rounding to 53 bits matters only where it lifts the product to a tie, from at most half of its
  // last kept bit below. Adding that half bit has the same effect on the result.
  wire [87:0] once = rounds_twice ? (product + (88'd1 << 30) - 88'(is_negative)) >> 31 :
      product + (highest_bit(product) >> 53);

  wire [87:0] half = (88'd1 << shift) >> 1;
  wire [87:0] rounded = (once + half - 88'(drops_ties && shift != 0)) >> shift;

  // Any byte saturates beyond 256 steps.
  wire signed [10:0] steps = rounded > 256 ? 11'd256 : 11'(rounded);
  wire signed [10:0] stored = (is_negative ? -steps : steps) + 11'(zero_point);
  assign result = stored < 11'(lowest) ? lowest : stored > 11'(highest) ? highest : 8'(stored);
endmodule
