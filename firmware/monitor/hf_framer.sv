// Takes one row at a time from AXI4-Stream: header words, then features, WAYS words per beat.
// Every row yields exactly GROUPS beats of features, one cycle after they are taken. A row that is
// short, long or has a missing word is padded or cut, and marked invalid.
// The row's flags hold until release. Reset abandons the row.
// Throughput: one row at a time, and a beat in each cycle in which ready is high.
module hf_framer #(
    parameter int WAYS = 1,
    parameter int FEATURES = 1,
    parameter int GROUPS = 1,
    parameter int HEADER_WORDS = 0,
    parameter bit HAS_SEARCH = 0,
    localparam int HEADER_BITS = 32 * (HEADER_WORDS > 0 ? HEADER_WORDS : 1),
    localparam int INDEX_BITS = $clog2(GROUPS + HEADER_WORDS + 1)
) (
    input  logic                   clk,
    input  logic                   rst,
    input  logic [    32*WAYS-1:0] s_axis_tdata,
    input  logic [     4*WAYS-1:0] s_axis_tkeep,
    input  logic                   s_axis_tuser,
    input  logic                   s_axis_tlast,
    input  logic                   s_axis_tvalid,
    output logic                   s_axis_tready,
    input  logic                   batch,         // TLAST ends a batch of rows, not each row
    input  logic                   hold,          // start no new row
    input  logic                   ready,         // for a group of features
    input  logic                   release_row,
    output logic                   idle,
    output logic                   row_taken,
    output logic [HEADER_BITS-1:0] header,
    output logic                   searching,
    input  logic                   found,
    output logic [ INDEX_BITS-1:0] index,         // of the group that will come out next
    output logic                   words_valid,
    output logic [    32*WAYS-1:0] words,
    output logic                   invalid,
    output logic                   ends_packet
);
  localparam logic [31:0] MISSING = 32'h8000_0000;
  localparam int HEADER_BEATS = (HEADER_WORDS + WAYS - 1) / WAYS;
  localparam int FEATURE_BEATS = (FEATURES + WAYS - 1) / WAYS;
  localparam logic [1:0] HEADER = 0, SEARCH = 1, BODY = 2, BUSY = 3;
  localparam logic [1:0] FIRST = HEADER_WORDS > 0 ? HEADER : BODY;

  logic [1:0] state_q;
  logic ended_q;  // no more beats belong to this row
  logic discarding_q;
  logic [WAYS-1:0] needed, missing;

  wire in_header = HEADER_WORDS > 0 && state_q == HEADER;
  wire in_body = state_q == BODY && ready;
  wire wanted = (in_header || in_body) && !ended_q && !discarding_q && !(idle && hold);
  wire take = wanted && s_axis_tvalid;
  wire move = take || ((in_header || in_body) && ended_q);
  wire ends_header = in_header && index == INDEX_BITS'(HEADER_BEATS - 1);
  wire ends_features = in_body && index == INDEX_BITS'(FEATURE_BEATS - 1);
  wire ends_body = in_body && index == INDEX_BITS'(GROUPS - 1);
  wire is_short = s_axis_tlast && !ends_features;
  wire is_long = !s_axis_tlast && ends_features && !batch;

  assign s_axis_tready = wanted || discarding_q;
  assign searching = state_q == SEARCH;
  assign row_taken = state_q == BUSY;

  for (genvar way = 0; way < WAYS; way++) begin : g_way
    wire [31:0] word = s_axis_tdata[32*way+:32];
    wire is_padding = (ends_header && (HEADER_BEATS - 1) * WAYS + way >= HEADER_WORDS)
        || (ends_features && (FEATURE_BEATS - 1) * WAYS + way >= FEATURES);
    assign needed[way]  = !ended_q && !is_padding;
    assign missing[way] = word == MISSING || s_axis_tkeep[4*way+:4] != 4'hf;
    always_ff @(posedge clk) if (ready) words[32*way+:32] <= needed[way] ? word : '0;
  end

  for (genvar i = 0; i < HEADER_BITS / 32; i++) begin : g_header
    always_ff @(posedge clk)
      if (in_header && take && index == INDEX_BITS'(i / WAYS))
        header[32*i+:32] <= s_axis_tdata[32*(i%WAYS)+:32];
  end

  always_ff @(posedge clk) begin
    words_valid <= in_body && move;
    if (move) index <= ends_header || ends_body ? '0 : index + 1'b1;
    if (move && ends_header) state_q <= HAS_SEARCH ? SEARCH : BODY;
    if (searching && found) state_q <= BODY;
    if (move && ends_body) state_q <= BUSY;
    if (discarding_q && s_axis_tvalid && s_axis_tlast) discarding_q <= 1'b0;
    if (take) begin
      idle <= 1'b0;
      ended_q <= s_axis_tlast || ends_features;
      discarding_q <= is_long;
      ends_packet <= s_axis_tlast || !batch;
      if (s_axis_tuser || |(missing & needed) || is_short || is_long) invalid <= 1'b1;
    end
    if (rst || release_row) begin
      state_q <= FIRST;
      idle <= 1'b1;
      {ended_q, invalid} <= '0;
    end
    if (rst) {index, discarding_q, words_valid} <= '0;
  end
endmodule
