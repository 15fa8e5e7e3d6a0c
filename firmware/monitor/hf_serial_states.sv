// What hf_states does for one way, with one adder and a memory of one port and one value's width.
// Latency: 7 cycles. Throughput: a share every 11, which must hold meanwhile. stored follows address
// by a cycle, and an edit must follow commanded by one. Reset drops the share in flight.
module hf_serial_states #(
    parameter int DEPTH = 2,
    parameter int SHARE_BITS = 24,
    parameter int STATE_BITS = 32,
    parameter int OUT_BITS = 18,
    parameter int BASELINE_ROWS = 16,
    parameter int SMOOTHING_SHIFT = 4,
    parameter int OUT_SHIFT = 4,
    localparam int ADDRESS_BITS = $clog2(DEPTH)
) (
    input  logic                           clk,
    input  logic                           rst,
    input  logic        [ADDRESS_BITS-1:0] address,
    input  logic                           calibrating,
    input  logic                           first_row,
    input  logic                           is_feature,
    input  logic        [  STATE_BITS-1:0] limits,
    input  logic                           shares_valid,
    input  logic signed [  SHARE_BITS-1:0] shares,
    output logic                           advances,
    output logic                           odd,
    output logic                           valid,
    output logic        [    OUT_BITS-1:0] values,
    output logic                           at_rail,
    input  logic                           commanded,
    input  logic                           selects_smoothed,
    input  logic                           edits,
    input  logic        [  STATE_BITS-1:0] edited,
    output logic signed [  STATE_BITS-1:0] stored
);
  localparam int WIDE_BITS = (STATE_BITS > OUT_BITS ? STATE_BITS : OUT_BITS) + 2;
  localparam logic [WIDE_BITS-1:0] OUT_HALF = WIDE_BITS'(1) << OUT_SHIFT >> 1;
  // The steps, each named after what it leaves in sum_q. The memory is read a step ahead.
  localparam int LIMIT = 0;
  localparam int MARGIN = 1;  // the limit less the baseline's magnitude
  localparam int VALUE = 2;
  localparam int DEVIATION = 3;  // from the baseline
  localparam int GAP = 4;  // to the smoothed value
  localparam int SMOOTHED = 5;
  localparam int ROUNDED = 6;  // while the smoothed value is written
  localparam int SHARE = 7;  // while the result leaves
  localparam int BASELINE = 8;
  localparam int LAST = 9;  // the baseline is written

  logic [LAST-1:0] later_q;
  logic signed [WIDE_BITS-1:0] sum_q;
  logic [WIDE_BITS-1:0] value;

  wire [LAST:0] step = {later_q, shares_valid};
  wire tracks = is_feature && !calibrating;
  wire is_low = stored[STATE_BITS-1];

  wire loads = step[LIMIT] || step[VALUE] || step[SHARE] || commanded;
  wire shifts = step[SMOOTHED] && tracks;
  wire holds = !loads && !(step[SMOOTHED] && is_feature);
  wire adds = (step[MARGIN] && is_low) || shifts || (step[BASELINE] && !first_row);
  wire subtracts = (step[MARGIN] && !is_low) || (tracks && (step[DEVIATION] || step[GAP]));

  // The bit below a shifted value rounds it, as a carry.
  wire signed [WIDE_BITS:0] shifted = $signed({sum_q, 1'b0}) >>> SMOOTHING_SHIFT;
  wire carry = subtracts || (shifts && shifted[0]);
  wire [WIDE_BITS-1:0] kept = {WIDE_BITS{holds}} & sum_q | {WIDE_BITS{shifts}} & shifted[WIDE_BITS:1];
  wire [WIDE_BITS-1:0] operand =
      {WIDE_BITS{step[LIMIT]}} & WIDE_BITS'(limits)
      | {WIDE_BITS{step[VALUE]}} & value
      | {WIDE_BITS{step[SHARE] && calibrating}} & WIDE_BITS'(shares)
      | {WIDE_BITS{commanded}} & WIDE_BITS'(edited)
      | {WIDE_BITS{adds}} & WIDE_BITS'(stored)
      | {WIDE_BITS{subtracts}} & ~(WIDE_BITS'(stored))
      | {WIDE_BITS{step[ROUNDED]}} & OUT_HALF;

  wire row_writes = step[ROUNDED] || step[LAST];
  wire is_smoothed = commanded ? selects_smoothed : |step[ROUNDED:DEVIATION];

  assign advances = step[LAST];
  assign odd = step[VALUE] && is_feature && sum_q[WIDE_BITS-1];
  assign valid = step[SHARE];
  assign at_rail = values[OUT_BITS-2:0] == {(OUT_BITS - 1) {!values[OUT_BITS-1]}};

  hf_times #(WIDE_BITS, BASELINE_ROWS) times_rows (WIDE_BITS'(shares), value);
  hf_narrow #(WIDE_BITS, OUT_BITS) narrowing (sum_q >>> OUT_SHIFT, values);

  hf_single_port #(STATE_BITS, 2 * DEPTH) states (
      .clk,
      .write(row_writes || edits),
      .address({address ^ ADDRESS_BITS'(row_writes), is_smoothed}),
      .write_data(sum_q[STATE_BITS-1:0]),
      .read_data(stored)
  );

  always_ff @(posedge clk) begin
    later_q <= rst ? '0 : step[LAST-1:0];
    sum_q <= kept + operand + WIDE_BITS'(carry);
  end
endmodule
