// A signed product of any width, for a fast clock: each factor is cut into its top 18 bits and the
// rest, and each pair of pieces has an hf_dsp.
// Latency: two cycles; a product of several pieces is then adders away from registers.
// There is no reset.
module hf_multiply #(
    parameter int A_BITS = 18,
    parameter int B_BITS = 18
) (
    input  logic                            clk,
    input  logic signed [       A_BITS-1:0] a,
    input  logic signed [       B_BITS-1:0] b,
    output logic signed [A_BITS+B_BITS-1:0] product
);
  localparam int BITS = A_BITS + B_BITS;
  localparam int A_LOW = A_BITS > 18 ? A_BITS - 18 : 0;
  localparam int B_LOW = B_BITS > 18 ? B_BITS - 18 : 0;
  localparam int A_PIECES = A_LOW > 0 ? 2 : 1;
  localparam int PIECES = B_LOW > 0 ? 2 * A_PIECES : A_PIECES;

  logic [PIECES*BITS-1:0] parts;

  for (genvar i = 0; i < PIECES; i++) begin : g_piece
    localparam bit A_IS_TOP = i % A_PIECES == 0;
    localparam bit B_IS_TOP = i < A_PIECES;
    // A low piece gets a zero for its sign.
    localparam int X_BITS = A_IS_TOP ? A_BITS - A_LOW : A_LOW + 1;
    localparam int Y_BITS = B_IS_TOP ? B_BITS - B_LOW : B_LOW + 1;
    wire [X_BITS-1:0] x = A_IS_TOP ? a[A_BITS-1-:X_BITS] : {1'b0, a[X_BITS-2:0]};
    wire [Y_BITS-1:0] y = B_IS_TOP ? b[B_BITS-1-:Y_BITS] : {1'b0, b[Y_BITS-2:0]};
    logic signed [X_BITS+Y_BITS-1:0] part;

    hf_dsp #(X_BITS, Y_BITS) block (clk, x, y, part);

    assign parts[i*BITS+:BITS] = BITS'(part) << (A_IS_TOP ? A_LOW : 0) + (B_IS_TOP ? B_LOW : 0);
  end

  always_comb begin
    product = '0;
    for (int i = 0; i < PIECES; i++) product = product + parts[i*BITS+:BITS];
  end
endmodule
