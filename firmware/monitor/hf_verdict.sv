// Gives a row its status and alarm, and holds its result until AXI4-Stream takes it.
// Latency: one cycle from score_done. The inputs must hold until the result is taken.
// A score that means nothing is all ones, so that it cannot pass as healthy. Reset drops the result.
// Throughput: one row at a time. docs/hardware.md gives the result's format.
module hf_verdict (
    input  logic         clk,
    input  logic         rst,
    input  logic         score_done,
    input  logic         row_taken,
    input  logic         no_model,
    input  logic         invalid,
    input  logic         unknown,
    input  logic         glitch,
    input  logic         calibrating,
    input  logic         clipped,
    input  logic         odd_baseline,
    input  logic [  7:0] regime,
    input  logic [ 31:0] score,
    input  logic [ 31:0] error,
    input  logic [ 47:0] positions,
    input  logic         above_threshold,
    input  logic         above_warning,
    output logic         known,
    output logic         commit,
    output logic         scored,
    output logic         over,
    input  logic         debounced,
    output logic         is_new,
    output logic [127:0] m_axis_tdata,
    output logic         m_axis_tvalid,
    input  logic         m_axis_tready
);
  localparam logic [2:0] OK = 1, CALIBRATING = 2, SATURATED = 3, UNKNOWN = 4, INVALID = 5;

  wire is_invalid = invalid || no_model;
  wire [2:0] status = is_invalid ? INVALID : unknown ? UNKNOWN : glitch ? SATURATED
                    : calibrating ? CALIBRATING : clipped ? SATURATED : OK;
  wire is_ok = status == OK;
  wire is_odd = known && !glitch && odd_baseline;

  logic [2:0] status_q;
  logic ok_q, no_model_q, odd_q, alarm_q, warning_q;

  // With no model the datapath is in reset, so a row is done as soon as it is taken.
  wire done = no_model ? row_taken && !m_axis_tvalid : score_done;

  assign known  = !is_invalid && !unknown;
  assign commit = done && known;
  assign scored = is_ok || status == SATURATED;
  assign over   = status == SATURATED || is_odd || (is_ok && above_threshold);

  logic over_q;

  always_ff @(posedge clk) begin
    if (done) begin
      status_q <= status;
      ok_q <= is_ok;
      no_model_q <= no_model;
      odd_q <= is_odd;
      over_q <= over;
      alarm_q <= status == SATURATED || is_odd || (is_ok && debounced);
      warning_q <= over || (is_ok && above_warning);
    end
    is_new <= done && !rst;
    m_axis_tvalid <= !rst && (done || (m_axis_tvalid && !m_axis_tready));
  end

  assign m_axis_tdata = {
    ok_q ? positions : {48{1'b1}},
    status_q >= UNKNOWN ? 8'hff : regime,
    no_model_q,
    odd_q,
    warning_q,
    alarm_q,
    over_q,
    status_q,
    ok_q ? {error, score} : {64{status_q != CALIBRATING}}
  };
endmodule
