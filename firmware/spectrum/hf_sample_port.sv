// Takes beats of samples, and the control beats that set conditions and start recordings.
// docs/spectrum.md gives their format. Samples leave one channel at a time, under a bit that marks
// them bad. A source that withdraws or changes a beat before it is taken has lost a sample: lost
// pulses, and the next sample is bad.
// Throughput: a beat every CHANNELS + 1 cycles. After reset every condition is missing.
module hf_sample_port #(
    parameter int CHANNELS = 1,
    parameter int WORDS = 1,
    parameter int COLUMNS = 0,
    parameter int SLOTS = 0,
    localparam int CHANNEL_BITS = $clog2(CHANNELS + 1),
    localparam int HEADER_BITS = 24 * (COLUMNS + 1)
) (
    input  logic                    clk,
    input  logic                    rst,
    input  logic [    32*WORDS-1:0] s_axis_tdata,
    input  logic [     4*WORDS-1:0] s_axis_tkeep,
    input  logic                    s_axis_tuser,
    input  logic                    s_axis_tlast,
    input  logic                    s_axis_tvalid,
    output logic                    s_axis_tready,
    output logic                    lost,
    output logic                    sample_valid,
    input  logic                    sample_ready,
    output logic [CHANNEL_BITS-1:0] sample_channel,
    output logic [            24:0] sample,
    output logic                    ends_frame,
    output logic                    restart_valid,
    input  logic                    restart_ready,
    input  logic                    started,         // a window has taken the header
    output logic [ HEADER_BITS-1:0] header,          // the machine word, then the conditions
    output logic                    is_incomplete,
    output logic                    ends_batch
);
  localparam logic [7:0] RESTART = 8'h20, CONDITION = 8'h40;
  localparam int LEARN = 16;
  localparam logic [15:0] SLOT_MASK = 16'((1 << $clog2(SLOTS)) - 1);

  logic [25*CHANNELS-1:0] frame_q;
  logic [COLUMNS:0] sets_q, sets, missing_q;
  logic [7:0] offered_q;
  logic stalled_q, gap_q;

  wire take = s_axis_tvalid && s_axis_tready;
  wire is_whole = !s_axis_tuser && &s_axis_tkeep[3:0];
  wire passes = sample_valid && sample_ready;

  assign s_axis_tready = !sample_valid && sets_q == 0;
  assign sample = frame_q[25*sample_channel+:25];
  assign ends_frame = CHANNELS == 1 || sample_channel == CHANNEL_BITS'(CHANNELS - 1);
  assign restart_valid = sets_q[0];
  assign is_incomplete = |missing_q;
  assign lost = stalled_q && (!s_axis_tvalid || s_axis_tdata[15:8] != offered_q);
  assign sets[0] = is_whole && s_axis_tdata[31:24] == RESTART;

  for (genvar i = 0; i < CHANNELS; i++) begin : g_channel
    wire [31:0] word = s_axis_tdata[32*i+:32];
    wire is_bad = word[31:24] != {8{word[23]}} || !(&s_axis_tkeep[4*i+:4]) || s_axis_tuser;
    always_ff @(posedge clk) if (take) frame_q[25*i+:25] <= {is_bad || gap_q || lost, word[23:0]};
  end

  for (genvar i = 1; i <= COLUMNS; i++) begin : g_condition
    assign sets[i] = is_whole && s_axis_tdata[31:24] == CONDITION + 8'(i - 1);
    always_ff @(posedge clk) begin
      if (sets_q[i]) {missing_q[i], header[24*i+:24]} <= {frame_q[23:0] == 24'h80_0000, frame_q[23:0]};
      if (rst) missing_q[i] <= 1'b1;
    end
  end

  always_ff @(posedge clk) begin
    stalled_q <= s_axis_tvalid && !s_axis_tready;
    offered_q <= s_axis_tdata[15:8];
    gap_q <= (gap_q || lost) && !(take && sets == 0);
    sets_q <= (COLUMNS + 1)'(restart_valid && !restart_ready);
    if (passes && CHANNELS > 1) sample_channel <= ends_frame ? '0 : sample_channel + 1'b1;
    if (passes && ends_frame) sample_valid <= 1'b0;
    if (started) {header[LEARN], ends_batch} <= '0;
    if (take) {sample_valid, sets_q} <= {sets == 0, sets};
    if (take && s_axis_tlast) ends_batch <= 1'b1;
    if (restart_valid && SLOTS > 0) begin
      header[23:0] <= {7'b0, frame_q[LEARN], frame_q[15:0] & SLOT_MASK};
      missing_q[0] <= (frame_q[23:0] & ~{8'b1, SLOT_MASK}) != 0;
    end
    if (rst) {sample_valid, sets_q, sample_channel, stalled_q, gap_q, ends_batch} <= '0;
    if (rst) {header[23:0], missing_q[0]} <= '0;
  end

  wire unused_padding = ^{s_axis_tdata, s_axis_tkeep};
endmodule
