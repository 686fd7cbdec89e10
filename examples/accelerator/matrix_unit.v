// Multiplies a row of int8 values by eight columns of int8 weights, eight values in each cycle.
//
// The host writes the weights and the columns' parameters, and then for each row raises `start` for
// a cycle and `accumulate` for each group of eight values. `results` follows a cycle after `finish`.
module matrix_unit #(
    parameter integer ADDRESS_BITS = 10
) (
    input wire clock,

    // A word holds a group of eight weights for each of the eight columns.
    input wire                    write_weights,
    input wire [ADDRESS_BITS-1:0] address,
    input wire [           511:0] weights,

    input wire               write_column,
    input wire        [ 2:0] column,
    input wire signed [31:0] bias,
    input wire        [52:0] mantissa,
    input wire        [ 6:0] shift,

    // These hold for a whole layer.
    input wire signed [7:0] input_zero_point,
    input wire signed [7:0] output_zero_point,
    input wire signed [7:0] lowest,
    input wire signed [7:0] highest,
    input wire              rounds_twice,
    // Plants a fault in column 5, for `ferrule diff` to find.
    input wire              fault,

    input  wire        start,
    input  wire        accumulate,
    input  wire [63:0] values,
    input  wire        finish,
    output reg  [63:0] results
);
  reg [511:0] memory[0:2**ADDRESS_BITS-1];
  wire [511:0] word = memory[address];

  always @(posedge clock) if (write_weights) memory[address] <= weights;

  function automatic signed [31:0] dot(input [63:0] row, input [63:0] column_weights,
                                       input signed [7:0] zero_point);
    integer i;
    begin
      dot = 0;
      for (i = 0; i < 8; i = i + 1) begin
        dot = dot + (32'($signed(row[8*i+:8])) - 32'(zero_point)) *
            32'($signed(column_weights[8*i+:8]));
      end
    end
  endfunction

  genvar c;
  generate
    for (c = 0; c < 8; c = c + 1) begin : columns
      reg signed [31:0] own_bias, sum, finished_sum;
      reg [52:0] own_mantissa;
      reg [6:0] own_shift;

      always @(posedge clock) begin
        if (write_column && column == c) begin
          own_bias <= bias;
          own_mantissa <= mantissa;
          own_shift <= shift;
        end
        if (start) sum <= own_bias;
        if (accumulate) sum <= sum + dot(values, word[64*c+:64], input_zero_point);
        if (finish) finished_sum <= sum;
      end

      wire signed [7:0] result;
      requantizer requantizer (
          .sum(finished_sum),
          .mantissa(own_mantissa),
          .shift(own_shift),
          .rounds_twice(rounds_twice),
          .drops_ties(fault && c == 5),
          .zero_point(output_zero_point),
          .lowest(lowest),
          .highest(highest),
          .result(result)
      );
      always @(posedge clock) results[8*c+:8] <= result;
    end
  endgenerate
endmodule
