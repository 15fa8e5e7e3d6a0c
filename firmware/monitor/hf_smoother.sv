// One way of a machine's arithmetic. While learning, it adds the row's share to the baseline.
// Afterwards it subtracts the baseline and smooths. A context value is only rescaled.
// share is a conditioned value over BASELINE_ROWS. The old state and limit come one cycle after it.
// Latency: 3 cycles to the new state and odd, 4 to out and at_rail. There is no reset.
// Throughput: a share per cycle. Values are signed, and each shift rounds a tie up.
module hf_smoother #(
    parameter int SHARE_BITS = 24,
    parameter int STATE_BITS = 32,
    parameter int OUT_BITS = 18,
    parameter int BASELINE_ROWS = 16,
    parameter int SMOOTHING_SHIFT = 4,
    parameter int OUT_SHIFT = 4
) (
    input  logic                         clk,
    input  logic                         learning,
    input  logic                         first_row,
    input  logic                         is_feature,
    input  logic signed [SHARE_BITS-1:0] share,
    input  logic signed [STATE_BITS-1:0] old_baseline,
    input  logic signed [STATE_BITS-1:0] old_smoothed,
    input  logic signed [STATE_BITS-1:0] limit,
    output logic signed [STATE_BITS-1:0] baseline,
    output logic signed [STATE_BITS-1:0] smoothed,
    output logic                         odd,
    output logic        [  OUT_BITS-1:0] out,
    output logic                         at_rail
);
  localparam int WIDE_BITS = (STATE_BITS > OUT_BITS ? STATE_BITS : OUT_BITS) + 2;
  localparam logic signed [WIDE_BITS-1:0] SMOOTHING_HALF = WIDE_BITS'(1) << SMOOTHING_SHIFT >> 1;
  localparam logic signed [WIDE_BITS-1:0] OUT_HALF = WIDE_BITS'(1) << OUT_SHIFT >> 1;

  logic signed [STATE_BITS-1:0] share_q, baseline_q, smoothed_q, limit_q;
  logic signed [WIDE_BITS-1:0] value, value_q, gap_q;
  logic [1:0] is_feature_q;
  logic [OUT_BITS-1:0] narrow;

  wire signed [WIDE_BITS-1:0] change = gap_q >>> SMOOTHING_SHIFT;
  wire signed [WIDE_BITS-1:0] rounded = (WIDE_BITS'(smoothed) + OUT_HALF) >>> OUT_SHIFT;
  // |baseline| > limit on one comparator: the low bit makes up for a complement being one short.
  wire is_low = baseline_q[STATE_BITS-1];
  wire is_far = {baseline_q ^ {STATE_BITS{is_low}}, is_low} > {limit_q, 1'b0};

  hf_narrow #(WIDE_BITS, OUT_BITS) narrowing (rounded, narrow);
  hf_times #(WIDE_BITS, BASELINE_ROWS) times_rows (WIDE_BITS'(share), value);

  always_ff @(posedge clk) begin
    share_q <= STATE_BITS'(share);
    value_q <= value;
    is_feature_q <= {is_feature_q[0], is_feature};

    gap_q <= value_q - WIDE_BITS'(old_baseline) - WIDE_BITS'(old_smoothed) + SMOOTHING_HALF;
    baseline_q <= !learning ? old_baseline : first_row ? share_q : old_baseline + share_q;
    smoothed_q <= is_feature_q[0] ? old_smoothed : STATE_BITS'(value_q);
    limit_q <= limit;

    baseline <= baseline_q;
    if (!is_feature_q[1]) smoothed <= smoothed_q;
    else smoothed <= learning ? '0 : smoothed_q + STATE_BITS'(change);
    odd <= is_feature_q[1] && is_far;

    out <= narrow;
    at_rail <= narrow[OUT_BITS-2:0] == {(OUT_BITS - 1) {!narrow[OUT_BITS-1]}};
  end

  wire unused_high_bits = ^change;
endmodule
