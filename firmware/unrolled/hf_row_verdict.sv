// Gives a row in every cycle its status and debounced alarm, and queues the results for AXI4-Stream.
// A score that means nothing is all ones, so that it cannot pass as healthy.
// Latency: one cycle to result, and two to the stream. Reset empties the queue and the debounce.
// Scores and levels are unsigned. docs/hardware.md gives the result's format.
module hf_row_verdict #(
    parameter int PLACE_BITS = 3
) (
    input  logic         clk,
    input  logic         rst,
    input  logic         valid,
    input  logic         invalid,
    input  logic         unknown,
    input  logic         saturated,
    input  logic         ends_packet,
    input  logic [  7:0] regime,
    input  logic [ 31:0] score,
    input  logic [ 31:0] error,
    input  logic [ 47:0] positions,
    input  logic [ 31:0] threshold,
    input  logic [ 31:0] warning_level,
    input  logic [  5:0] debounce_needed,
    input  logic [  5:0] debounce_window,
    output logic         is_new,
    output logic [127:0] result,
    output logic         release_row,
    output logic [127:0] m_axis_tdata,
    output logic         m_axis_tlast,
    output logic         m_axis_tvalid,
    input  logic         m_axis_tready
);
  localparam logic [2:0] OK = 1, SATURATED = 3, UNKNOWN = 4, INVALID = 5;

  logic [128:0] queue[0:2**PLACE_BITS-1];
  logic [PLACE_BITS:0] head_q, tail_q;
  logic [111:0] numbers_q;
  logic [30:0] past_q, window_q;
  logic [7:0] regime_q;
  logic [5:0] count, count_q, needed_q;
  logic [2:0] status_q;
  logic over_q, warning_q, ends_q;

  wire [2:0] status = invalid ? INVALID : unknown ? UNKNOWN : saturated ? SATURATED : OK;
  wire is_over = status == SATURATED || (status == OK && score > threshold);
  // Settings out of range err toward alarming.
  wire [5:0] rows = debounce_window == 0 ? 6'd1 : debounce_window > 32 ? 6'd32 : debounce_window;
  wire [30:0] past = is_new && status_q < UNKNOWN ? {past_q[29:0], over_q} : past_q;
  wire is_debounced = count_q + 6'(over_q) >= needed_q;
  wire is_alarm = status_q == SATURATED || (status_q == OK && is_debounced);

  assign result = {
    numbers_q[111:64], regime_q, 2'b00, warning_q, is_alarm, over_q, status_q, numbers_q[63:0]
  };
  assign {m_axis_tlast, m_axis_tdata} = queue[head_q[PLACE_BITS-1:0]];
  assign m_axis_tvalid = head_q != tail_q;
  assign release_row = m_axis_tvalid && m_axis_tready;

  always_comb begin
    count = '0;
    for (int i = 0; i < 31; i++) count = count + 6'(past[i] && window_q[i]);
  end

  always_ff @(posedge clk) begin
    window_q <= ~({31{1'b1}} << (rows - 6'd1));
    needed_q <= debounce_needed == 0 ? 6'd1 : debounce_needed > rows ? rows : debounce_needed;
    {is_new, ends_q, status_q, over_q} <= {valid, ends_packet, status, is_over};
    warning_q <= is_over || (status == OK && score > warning_level);
    numbers_q <= status == OK ? {positions, error, score} : '1;
    regime_q <= status < UNKNOWN ? regime : '1;
    {past_q, count_q} <= {past, count};
    if (is_new) tail_q <= tail_q + 1'b1;
    if (release_row) head_q <= head_q + 1'b1;
    if (rst) {is_new, past_q, head_q, tail_q} <= '0;
  end

  always @(posedge clk) if (is_new) queue[tail_q[PLACE_BITS-1:0]] <= {ends_q, result};
endmodule
