// A signed product of up to 30 bits by 30, from one 16-bit multiplier.
// Latency: x and y must hold through phases 0 to 3, and the product is there in phase 4. No reset.
module hf_folded_multiplier #(
    parameter int BITS = 25
) (
    input  logic                     clk,
    input  logic        [       2:0] phase,
    input  logic signed [  BITS-1:0] x,
    input  logic signed [  BITS-1:0] y,
    output logic signed [2*BITS-1:0] product
);
  localparam int HALF = (BITS + 1) / 2;

  logic signed [2*HALF+1:0] partial_q;
  logic [2*HALF-1:0] finished_q;

  wire signed [HALF:0] x_half = phase[0] ? (HALF + 1)'(x >>> HALF) : {1'b0, x[HALF-1:0]};
  wire signed [HALF:0] y_half = phase[1] ? (HALF + 1)'(y >>> HALF) : {1'b0, y[HALF-1:0]};
  wire signed [2*HALF+1:0] carried = partial_q >>> HALF;
  wire signed [2*HALF+1:0] term = x_half * y_half;

  assign product = (2 * BITS)'({partial_q, finished_q});

  always_ff @(posedge clk) begin
    partial_q <= phase[2] ? '0 : term + (phase[0] ? carried : partial_q);
    if (phase[0]) finished_q <= {partial_q[HALF-1:0], finished_q[2*HALF-1:HALF]};
  end
endmodule
