// Sums the squares of the engine's tagged results: tag 0 into the score, tag 1 into the
// reconstruction error. Both are unsigned, shifted right by SHIFT, and stop at all ones.
// Latency: done pulses 3 + log2(WAYS) cycles after the last group, or two later if DEEP.
// The sums hold until clear.
// Throughput: WAYS signed values per cycle. clear is the only reset.
module hf_score #(
    parameter int WAYS = 1,
    parameter bit DEEP = 0,
    parameter int VALUE_BITS = 18,
    parameter int SUM_BITS = 40,  // holds the worst case, and at least SHIFT + 33
    parameter int SHIFT = 0,
    parameter bit HAS_OTHER_TERMS = 0,
    parameter bit SERIAL = 0  // square magnitudes: a narrower multiplier, and a longer path
) (
    input  logic                       clk,
    input  logic                       clear,
    input  logic                       valid,
    input  logic [WAYS*VALUE_BITS-1:0] values,
    input  logic [           WAYS-1:0] keep,
    input  logic [                1:0] tags,
    input  logic                       last,
    output logic                       done,
    output logic [               31:0] score,
    output logic [               31:0] error,
    output logic                       overflow
);
  localparam int SQUARE_BITS = 2 * VALUE_BITS;

  logic [WAYS*SQUARE_BITS-1:0] squares_q;
  logic [SQUARE_BITS+$clog2(WAYS)-1:0] total;
  logic [SUM_BITS-1:0] score_q, error_q;
  logic to_score, to_error, ending, ended_q;

  wire [SUM_BITS-1:0] error_sum = HAS_OTHER_TERMS ? error_q : score_q;

  function automatic logic is_full(input logic [SUM_BITS-SHIFT-1:0] sum);
    is_full = |sum[SUM_BITS-SHIFT-1:32] || &sum[31:0];
  endfunction

  for (genvar way = 0; way < WAYS; way++) begin : g_way
    logic [SQUARE_BITS-1:0] square;
    if (SERIAL) begin : g_unsigned
      logic [VALUE_BITS-1:0] magnitude;
      hf_magnitude #(VALUE_BITS) absolute (values[way*VALUE_BITS+:VALUE_BITS], magnitude);
      // A magnitude with its top bit set has no other.
      wire [SQUARE_BITS-3:0] low = magnitude[VALUE_BITS-2:0] * magnitude[VALUE_BITS-2:0];
      assign square = {1'b0, magnitude[VALUE_BITS-1], low};
    end else begin : g_signed
      wire signed [VALUE_BITS-1:0] value = keep[way] ? values[way*VALUE_BITS+:VALUE_BITS] : '0;
      if (DEEP) begin : g_deep
        hf_square #(VALUE_BITS) squarer (clk, value, square);
      end else begin : g_shallow
        assign square = value * value;
      end
    end
    always_ff @(posedge clk) squares_q[way*SQUARE_BITS+:SQUARE_BITS] <= square;
  end

  hf_adder_tree #(
      .COUNT(WAYS),
      .TERM_BITS(SQUARE_BITS)
  ) tree (
      .clk,
      .terms(squares_q),
      .sum  (total)
  );

  hf_delay #(
      .WIDTH (3),
      .CYCLES((DEEP ? 3 : 1) + $clog2(WAYS))
  ) control (
      .clk,
      .clear,
      .in ({3{valid}} & {last, tags & {2{keep[0] || !SERIAL}}}),
      .out({ending, to_error, to_score})
  );

  always_ff @(posedge clk) begin
    if (to_score) score_q <= score_q + SUM_BITS'(total);
    if (to_error) error_q <= error_q + SUM_BITS'(total);
    overflow <= is_full(score_q[SUM_BITS-1:SHIFT]) || is_full(error_sum[SUM_BITS-1:SHIFT]);
    {done, ended_q} <= {ended_q, ending};
    if (clear) {score_q, error_q, ended_q, done} <= '0;
  end

  assign score = score_q[SHIFT+:32];
  assign error = error_sum[SHIFT+:32];

  wire unused_low_bits = ^error_sum;
endmodule
