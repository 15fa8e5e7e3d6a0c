// Cuts values down to the array's factors. A layer with wide values reads each word twice: once for
// the top FACTOR_BITS, which meet scaled weights, and once for the rest. Combinational.
module hf_pieces #(
    parameter int TERMS = 1,
    parameter int VALUE_BITS = 8,
    parameter int FACTOR_BITS = 8
) (
    input  logic                         takes_high,
    input  logic                         takes_low,
    input  logic [ TERMS*VALUE_BITS-1:0] values,
    output logic [TERMS*FACTOR_BITS-1:0] factors
);
  localparam int LOW_BITS = VALUE_BITS - FACTOR_BITS;

  for (genvar term = 0; term < TERMS; term++) begin : g_term
    wire [FACTOR_BITS-1:0] whole = values[term*VALUE_BITS+:FACTOR_BITS];
    wire [FACTOR_BITS-1:0] high = values[term*VALUE_BITS+LOW_BITS+:FACTOR_BITS];
    wire [FACTOR_BITS-1:0] low = whole & ~({FACTOR_BITS{1'b1}} << LOW_BITS);
    assign factors[term*FACTOR_BITS+:FACTOR_BITS] = takes_high ? high : takes_low ? low : whole;
  end
endmodule
