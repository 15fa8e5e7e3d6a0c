// Brings hf_i2s_receiver's frames into the monitor's clock domain, and merges them with the host's
// control words into its stream of samples.
// A frame is bad unless its slots were whole and it came FEWEST_CYCLES to MOST_CYCLES after the
// last. With no frame in that time, a bad one is made up, so a stopped clock gives invalid windows.
// A frame waits until its samples are overwritten. TVALID then drops, which counts it as lost.
// Samples are signed, and aligned to the top of 24 bits. Reset drops the frame that is waiting.
module hf_i2s_source #(
    parameter int WAYS = 1,
    parameter int CHANNELS = 1,
    parameter int BITS = 24,
    parameter int FEWEST_CYCLES = 60,
    parameter int MOST_CYCLES = 68
) (
    input  logic                     clk,
    input  logic                     rst,
    input  logic                     right,
    input  logic [              1:0] whole,
    input  logic [CHANNELS*BITS-1:0] samples,
    input  logic [             31:0] host_tdata,
    input  logic                     host_tuser,
    input  logic                     host_tvalid,
    output logic                     host_tready,
    output logic [      32*WAYS-1:0] s_axis_tdata,
    output logic                     s_axis_tuser,
    output logic                     s_axis_tvalid,
    input  logic                     s_axis_tready
);
  localparam int COUNT_BITS = $clog2(MOST_CYCLES + 2);

  (* ASYNC_REG = "true" *) logic [1:0] right_q;
  logic [CHANNELS*BITS-1:0] samples_q;
  logic [COUNT_BITS-1:0] elapsed_q;
  logic seen_q, left_whole_q, in_time_q, bad_q, waiting_q, serving_host_q, dropped_q;

  // While the host's word is taken, TVALID could not be seen to drop.
  wire may_turn = !host_tready;
  wire ends_left = may_turn && right_q[1] && !seen_q;
  wire ends_right = may_turn && !right_q[1] && seen_q;
  wire overdue = may_turn && elapsed_q >= COUNT_BITS'(MOST_CYCLES);
  wire ends_frame = (CHANNELS == 1 ? ends_left : ends_right) || overdue;
  wire taken = s_axis_tvalid && s_axis_tready;
  wire stays = waiting_q && !(taken && !serving_host_q);
  wire is_whole = CHANNELS == 1 ? whole[0] : left_whole_q && whole[1];
  // The host may set conditions and start recordings, but a sample of its own is bad.
  wire is_control = !host_tdata[31] && host_tdata[30:29] != 0;

  assign s_axis_tvalid = (waiting_q || serving_host_q) && !dropped_q;
  assign host_tready = taken && serving_host_q;
  assign s_axis_tuser = serving_host_q ? host_tuser || !is_control : bad_q;

  always_comb begin
    s_axis_tdata = '0;
    for (int i = 0; i < CHANNELS; i++)
      s_axis_tdata[32*i+:32] = 32'($signed(samples_q[i*BITS+:BITS])) << 24 - BITS;
    if (serving_host_q) s_axis_tdata[31:0] = host_tdata;
  end

  always_ff @(posedge clk) begin
    right_q <= {right_q[0], right};
    if (may_turn) seen_q <= right_q[1];
    if (ends_left) left_whole_q <= whole[0];
    for (int i = 0; i < CHANNELS; i++)
      if (i[0] ? ends_right : ends_left) samples_q[i*BITS+:BITS] <= samples[i*BITS+:BITS];

    elapsed_q <= ends_frame ? COUNT_BITS'(1) : elapsed_q + 1'b1;
    if (elapsed_q == COUNT_BITS'(FEWEST_CYCLES - 1)) in_time_q <= 1'b1;
    if (ends_frame) {bad_q, in_time_q} <= {overdue || !in_time_q || !is_whole, 1'b0};

    dropped_q <= stays && (ends_left || ends_frame);
    waiting_q <= ends_frame || (stays && !ends_left);
    serving_host_q <= serving_host_q ? !taken : host_tvalid && !waiting_q;
    if (rst) {elapsed_q, in_time_q, waiting_q, serving_host_q, dropped_q} <= '0;
  end
endmodule
