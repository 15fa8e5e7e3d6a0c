// operand + in, operand - in, operand * in shifted and rounded, the larger one, or just in.
// Latency: two cycles with a multiplier, and none without; with DEEP, four and one.
// There is no reset.
// Throughput: a signed result per cycle.
module hf_combine #(
    parameter int VALUE_BITS = 8,
    parameter bit HAS_MULTIPLIER = 0,
    parameter bit DEEP = 0,
    localparam int OUT_BITS = HAS_MULTIPLIER ? 2 * VALUE_BITS : VALUE_BITS + 1
) (
    input  logic                         clk,
    input  logic                         adds,
    input  logic                         subtracts,
    input  logic                         multiplies,
    input  logic                         maximises,
    input  logic        [           5:0] shift,
    input  logic                         rounds,
    input  logic signed [VALUE_BITS-1:0] in,
    input  logic signed [VALUE_BITS-1:0] operand,
    output logic signed [  OUT_BITS-1:0] out
);
  localparam int SUM_BITS = VALUE_BITS + 1;

  wire signed [SUM_BITS-1:0] left = adds || subtracts ? SUM_BITS'(operand) : SUM_BITS'(0);
  wire signed [SUM_BITS-1:0] right = maximises && operand > in ? SUM_BITS'(operand) : SUM_BITS'(in);
  wire signed [SUM_BITS-1:0] sum = left + (subtracts ? ~right : right) + SUM_BITS'({1'b0, subtracts});

  if (HAS_MULTIPLIER) begin : g_product
    logic signed [OUT_BITS-1:0] product_q;
    logic signed [SUM_BITS-1:0] sum_q;
    logic [5:0] shift_q;
    logic multiplies_q, rounds_q;
    // One bit below the result is kept, and decides the rounding.
    wire signed [OUT_BITS:0] shifted = $signed({product_q, 1'b0}) >>> shift_q;

    if (DEEP) begin : g_deep
      logic [OUT_BITS-1:0] product;
      hf_multiply #(VALUE_BITS, VALUE_BITS) multiplier (clk, in, operand, product);
      always_ff @(posedge clk) product_q <= product;
    end else begin : g_shallow
      always_ff @(posedge clk) product_q <= in * operand;
    end

    hf_delay #(SUM_BITS + 8, DEEP ? 3 : 1) beside_product (
        .clk,
        .clear(1'b0),
        .in({sum, shift, multiplies, rounds}),
        .out({sum_q, shift_q, multiplies_q, rounds_q})
    );

    always_ff @(posedge clk) begin
      if (multiplies_q) out <= shifted[OUT_BITS:1] + OUT_BITS'({1'b0, rounds_q && shifted[0]});
      else out <= OUT_BITS'(sum_q);
    end
  end else begin : g_sum
    hf_delay #(OUT_BITS, int'(DEEP)) sum_register (clk, 1'b0, sum, out);
    wire unused_without_multiplier = ^{multiplies, shift, rounds};
  end
endmodule
