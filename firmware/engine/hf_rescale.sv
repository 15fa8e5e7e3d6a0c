// Adds the bias to one sum, and shifts it to its result's binary point. The bias holds the half
// that rounding needs. Latency: two cycles; the controls belong to the second. There is no reset.
// With DEEP, next_shift is shift a cycle ahead. Otherwise it is the same.
// Throughput: a signed result per cycle.
module hf_rescale #(
    parameter int SUM_BITS  = 16,
    parameter int BIAS_BITS = 16,
    parameter bit DEEP = 0
) (
    input  logic                        clk,
    input  logic signed [ SUM_BITS-1:0] sum,
    input  logic signed [BIAS_BITS-1:0] bias,
    input  logic                        relu,
    input  logic        [          5:0] shift,
    input  logic        [          5:0] next_shift,
    input  logic                        ties_to_even,
    input  logic                        toward_zero,
    output logic signed [ SUM_BITS-1:0] out
);
  logic signed [SUM_BITS-1:0] total_q;
  logic [SUM_BITS-1:0] dropped;

  hf_delay #(SUM_BITS, int'(DEEP)) decoded (clk, 1'b0, ~({SUM_BITS{1'b1}} << next_shift), dropped);

  wire negative = total_q[SUM_BITS-1];
  wire exact = (total_q & dropped) == 0;
  wire signed [SUM_BITS-1:0] floored = total_q >>> shift;

  always_ff @(posedge clk) begin
    total_q <= sum + SUM_BITS'(bias);
    if (relu && negative) out <= '0;
    else if (ties_to_even && exact) out <= {floored[SUM_BITS-1:1], 1'b0};
    else if (toward_zero && negative && !exact) out <= floored + SUM_BITS'(1);
    else out <= floored;
  end
endmodule
