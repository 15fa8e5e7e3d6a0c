// A signed value's square, for a fast clock. Beyond 18 bits it takes two DSP blocks where a product
// takes four: the cross terms are equal, and the square of the few low bits is a table.
// Latency: two cycles; square is then one adder away from registers. There is no reset.
module hf_square #(
    parameter int BITS = 18
) (
    input  logic              clk,
    input  logic [  BITS-1:0] value,
    output logic [2*BITS-1:0] square
);
  localparam int LOW = BITS > 18 ? BITS - 18 : 0;
  localparam int TOP = BITS - LOW;

  logic [2*TOP-1:0] top_square;

  hf_dsp #(TOP, TOP) top_block (clk, value[LOW+:TOP], value[LOW+:TOP], top_square);

  if (LOW > 0) begin : g_wide
    logic signed [TOP+LOW:0] mixed;
    logic [2*LOW-1:0] low_square_q;
    logic [LOW-1:0] low_q;

    hf_dsp #(TOP, LOW + 1) mixed_block (clk, value[LOW+:TOP], {1'b0, value[LOW-1:0]}, mixed);

    for (genvar place = 0; place < 2 * LOW; place++) begin : g_bit
      logic [2**LOW-1:0] truth;
      for (genvar i = 0; i < 2 ** LOW; i++) begin : g_entry
        assign truth[i] = 1'(i * i >> place);
      end
      always_ff @(posedge clk) low_square_q[place] <= truth[low_q];
    end

    always_ff @(posedge clk) low_q <= value[LOW-1:0];
    assign square = {top_square, low_square_q} + ((2 * BITS)'(mixed) << LOW + 1);
  end else begin : g_narrow
    assign square = top_square;
  end
endmodule
