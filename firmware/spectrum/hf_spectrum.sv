// Samples in, rows of features out: one row for each window, with the conditions that held at its
// last sample. UNITS take the windows in turn. A window's last sample waits until its unit is free,
// so nothing is ever overwritten. With several units, a new recording waits for them all.
// Reset starts a recording of machine 0.
// Latency and throughput follow from the window's steps; docs/spectrum.md gives them, and the
// formats of samples and features.
module hf_spectrum #(
    parameter int CHANNELS = 1,
    parameter int WORDS = 1,
    parameter int STAGES = 6,
    parameter int HOP = 32,
    parameter int BITS = 25,
    parameter int LOG_FRACTION = 14,
    parameter int ENERGY_TOP = 51,
    parameter int LOAD_SHIFT = 3,
    parameter int BANDS = 1,
    parameter int ENVELOPE_BANDS = 0,
    parameter int ENVELOPE_TOP = 0,
    parameter int CARRIER_FIRST = 0,
    parameter int CARRIER_LAST = 0,
    parameter int SPEED_WORD = 0,  // of the header, or 0 without order bands
    parameter int SPEED_SHIFT = 0,
    parameter logic [63:0] QUIET_SHIFTS = {8{8'hff}},
    parameter bit HAS_STATISTICS = 0,
    parameter bit FOLDED = 0,
    parameter int UNITS = 1,
    parameter int WAYS = 1,
    parameter int COLUMNS = 0,
    parameter int SLOTS = 0,
    parameter TABLE_FILE = ""
) (
    input  logic                clk,
    input  logic                rst,
    input  logic [32*WORDS-1:0] s_axis_tdata,
    input  logic [ 4*WORDS-1:0] s_axis_tkeep,
    input  logic                s_axis_tuser,
    input  logic                s_axis_tlast,
    input  logic                s_axis_tvalid,
    output logic                s_axis_tready,
    input  logic                batch,
    output logic                sample_lost,
    output logic [ 32*WAYS-1:0] row_tdata,
    output logic                row_tuser,
    output logic                row_tlast,
    output logic                row_tvalid,
    input  logic                row_tready
);
  localparam int WINDOW = 1 << STAGES;
  localparam int FEATURES = CHANNELS * (3 * HAS_STATISTICS + BANDS + ENVELOPE_BANDS);
  localparam int HEADER_BITS = 24 * (COLUMNS + 1);
  localparam int DUE_BITS = $clog2(WINDOW + (UNITS - 1) * HOP);
  localparam int TURN_BITS = UNITS > 1 ? $clog2(UNITS) : 1;

  logic [$clog2(CHANNELS + 1)-1:0] sample_channel;
  logic [24:0] sample;
  logic [HEADER_BITS-1:0] header;
  logic sample_valid, ends_frame, restart_valid, is_incomplete, ends_batch, feature_ready, ends_row;
  logic [TURN_BITS-1:0] turn_q;
  logic [UNITS-1:0] accepts, starts, is_free, feature_valids, invalids, ends_batches_q;
  logic [UNITS*HEADER_BITS-1:0] headers_q;
  logic [32*UNITS-1:0] features;

  wire sample_ready = &accepts;
  wire restart_ready = UNITS == 1 || &is_free;
  wire passes = sample_valid && sample_ready;
  wire restarts = rst || (restart_valid && restart_ready);
  wire row_leaves = row_tvalid && row_tready && ends_row;

  assign row_tuser = ends_row && invalids[turn_q];
  assign row_tlast = ends_row && (!batch || ends_batches_q[turn_q]);

  hf_sample_port #(CHANNELS, WORDS, COLUMNS, SLOTS) port (
      .lost(sample_lost),
      .started(|starts),
      .*
  );

  for (genvar u = 0; u < UNITS; u++) begin : g_unit
    logic [DUE_BITS-1:0] due_q;  // frames that come before its next window's last
    logic [STAGES:0] head_q, base_q;
    logic [31:0] word;
    logic owes_q, incomplete_q, idle, ready, word_valid, word_ready, invalid;

    wire is_last = due_q == 0 && ends_frame;
    wire is_wanted = UNITS == 1 || 32'(due_q) < WINDOW;
    wire has_turn = turn_q == TURN_BITS'(u);
    wire signed [23:0] speed_word = headers_q[HEADER_BITS*u+24*SPEED_WORD+:24];
    wire [STAGES:0] next_head = head_q + 1'b1;

    assign is_free[u]  = idle && !owes_q;
    assign accepts[u]  = ready && (!is_last || is_free[u]);
    assign starts[u]   = passes && is_last;
    assign invalids[u] = invalid || incomplete_q;

    always_ff @(posedge clk) begin
      if (passes && ends_frame) begin
        due_q <= is_last ? DUE_BITS'(UNITS * HOP - 1) : due_q - 1'b1;
        if (is_wanted) head_q <= next_head;
      end
      if (row_leaves && has_turn) owes_q <= 1'b0;
      if (starts[u]) begin
        base_q <= next_head ^ (STAGES + 1)'(WINDOW);
        headers_q[HEADER_BITS*u+:HEADER_BITS] <= header;
        {owes_q, incomplete_q, ends_batches_q[u]} <= {1'b1, is_incomplete, ends_batch};
      end
      // Going back to the last window's end keeps recordings of any length clear of it.
      if (restarts) {due_q, head_q} <= {DUE_BITS'(WINDOW - 1 + u * HOP), base_q ^ (STAGES + 1)'(WINDOW)};
      if (rst) {owes_q, head_q, base_q} <= '0;
    end

    hf_spectrum_unit #(
        .CHANNELS(CHANNELS),
        .STAGES(STAGES),
        .BITS(BITS),
        .LOG_FRACTION(LOG_FRACTION),
        .ENERGY_TOP(ENERGY_TOP),
        .LOAD_SHIFT(LOAD_SHIFT),
        .BANDS(BANDS),
        .ENVELOPE_BANDS(ENVELOPE_BANDS),
        .ENVELOPE_TOP(ENVELOPE_TOP),
        .CARRIER_FIRST(CARRIER_FIRST),
        .CARRIER_LAST(CARRIER_LAST),
        .QUIET_SHIFTS(QUIET_SHIFTS),
        .HAS_ORDERS(SPEED_WORD > 0),
        .HAS_STATISTICS(HAS_STATISTICS),
        .FOLDED(FOLDED),
        .TABLE_FILE(TABLE_FILE)
    ) unit (
        .sample_write(passes && is_wanted),
        .sample_ready(ready),
        .sample_place(head_q),
        .start(starts[u]),
        .base(base_q),
        .speed(speed_word >>> SPEED_SHIFT),
        .*
    );

    if (UNITS > 1) begin : g_buffered
      assign word_ready = 1'b1;
      hf_row_buffer #(FEATURES) buffer (
          .clk,
          .clear(rst || starts[u]),
          .in_valid(word_valid),
          .in(word),
          .out_valid(feature_valids[u]),
          .out_ready(feature_ready && has_turn),
          .out(features[32*u+:32])
      );
    end else begin : g_direct
      assign {features, feature_valids, word_ready} = {word, word_valid, feature_ready};
    end
  end

  hf_row_packer #(WAYS, FEATURES, COLUMNS, SLOTS > 0) packer (
      .header(headers_q[HEADER_BITS*turn_q+:HEADER_BITS]),
      .feature(features[32*turn_q+:32]),
      .feature_valid(feature_valids[turn_q]),
      .*
  );

  always_ff @(posedge clk) begin
    if (row_leaves) turn_q <= turn_q == TURN_BITS'(UNITS - 1) ? '0 : turn_q + 1'b1;
    if (restarts || UNITS == 1) turn_q <= '0;
  end
endmodule
