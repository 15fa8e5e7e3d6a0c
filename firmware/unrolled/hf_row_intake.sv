// Takes a row in every cycle from AXI4-Stream, each in one beat whose first WORDS words count.
// The pipeline never stalls, so a row is taken only if the queue of results has a place for it.
// A row that lacks a word, or runs on into further beats, is invalid.
// Latency: one cycle to words, and CYCLES more to the flags. Reset drops the rows in flight.
module hf_row_intake #(
    parameter int WAYS = 1,
    parameter int WORDS = 1,
    parameter int CYCLES = 1,
    parameter int PLACE_BITS = 3
) (
    input  logic                clk,
    input  logic                rst,
    input  logic [ 32*WAYS-1:0] s_axis_tdata,
    input  logic [  4*WAYS-1:0] s_axis_tkeep,
    input  logic                s_axis_tuser,
    input  logic                s_axis_tlast,
    input  logic                s_axis_tvalid,
    output logic                s_axis_tready,
    input  logic                batch,          // TLAST ends a batch of rows, not each row
    input  logic                release_row,
    output logic [32*WORDS-1:0] words,
    output logic                valid,
    output logic                invalid,
    output logic                ends_packet
);
  localparam logic [31:0] MISSING = 32'h8000_0000;

  logic [PLACE_BITS:0] in_flight_q;
  logic [WORDS-1:0] missing;
  logic discarding_q, taken_q, broken_q, ends_q;

  wire take = s_axis_tvalid && s_axis_tready && !discarding_q;
  wire is_long = !s_axis_tlast && !batch;

  assign s_axis_tready = !in_flight_q[PLACE_BITS];

  for (genvar i = 0; i < WORDS; i++) begin : g_word
    assign missing[i] = words[32*i+:32] == MISSING;
  end

  always_ff @(posedge clk) begin
    words <= s_axis_tdata[32*WORDS-1:0];
    taken_q <= take;
    broken_q <= s_axis_tuser || is_long || !(&s_axis_tkeep[4*WORDS-1:0]);
    ends_q <= s_axis_tlast || !batch;
    if (s_axis_tvalid && s_axis_tready) discarding_q <= !s_axis_tlast && (discarding_q || !batch);
    if (take != release_row) in_flight_q <= take ? in_flight_q + 1'b1 : in_flight_q - 1'b1;
    if (rst) {in_flight_q, discarding_q, taken_q} <= '0;
  end

  hf_delay #(1, CYCLES) valid_line (clk, rst, taken_q, valid);
  hf_delay #(2, CYCLES) flag_line (clk, 1'b0, {broken_q || |missing, ends_q}, {invalid, ends_packet});

  wire unused_padding = ^{s_axis_tdata, s_axis_tkeep};
endmodule
