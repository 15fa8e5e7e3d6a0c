// Everything after the network: the score, its verdict, and the registers that watch over both.
// Latency: 4 + log2(WAYS) cycles from the engine's last group to the result. SERIAL adds 37 to save
// area, and needs WAYS of one. DEEP adds two, for a faster clock.
// Throughput: one row at a time. Reset clears the events and settings, but not the levels.
module hf_back #(
    parameter int WAYS = 1,
    parameter bit SERIAL = 0,
    parameter bit DEEP = 0,
    parameter int CONTRIBUTIONS = 1,
    parameter int VALUE_BITS = 18,
    parameter int REGIMES = 1,
    parameter int SLOTS = 0,
    parameter int SUM_BITS = 40,
    parameter int SCORE_SHIFT = 0,
    parameter bit HAS_OTHER_TERMS = 0,
    parameter LEVEL_FILE = "",
    parameter logic [5:0] DEBOUNCE_NEEDED = 1,
    parameter logic [5:0] DEBOUNCE_WINDOW = 1,
    parameter logic [31:0] WATCHDOG_CYCLES = 0,
    parameter bit HAS_SAMPLES = 0,
    localparam int REGIME_BITS = REGIMES > 1 ? $clog2(REGIMES) : 1,
    localparam int SLOT_BITS = SLOTS > 1 ? $clog2(SLOTS) : 1
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             rst,
    input  logic                             out_valid,
    input  logic [      WAYS*VALUE_BITS-1:0] out_values,
    input  logic [                 WAYS-1:0] out_keep,
    input  logic [                      2:0] out_tags,
    input  logic                             out_last,
    input  logic                             out_saturated,
    input  logic                             in_valid,
    input  logic                             in_saturated,
    input  logic [          REGIME_BITS-1:0] regime,
    input  logic [            SLOT_BITS-1:0] slot,
    input  logic                             invalid,
    input  logic                             unknown,
    input  logic                             glitch,
    input  logic                             calibrating,
    input  logic                             odd_baseline,
    input  logic                             fresh,
    input  logic                             sample_lost,
    output logic                             batch,
    output logic                             commit,
    output logic                             release_row,
    output logic                             command_written,
    output logic [                      2:0] command,
    output logic [                     15:0] command_slot,
    output logic [                     11:0] command_feature,
    output logic                             command_smoothed,
    output logic [                     31:0] command_value,
    input  logic                             busy,
    input  logic [                     31:0] read_value,
    input  logic                             read_ready,
    input  logic                             idle,
    input  logic                             row_taken,
    input  logic                             flush,
    input  logic                             testing,
    input  logic                             hold_rows,
    output logic                             score_done,
    output logic [                     31:0] test_score,
    output logic                             action_code_write,
    output logic [                      1:0] action_code_next,
    output logic                             image_word_write,
    output logic [                     31:0] image_word_next,
    input  logic [                     31:0] hardware_id,
    input  logic [                     31:0] design_id,
    input  logic [                      2:0] model_state,
    input  logic                             model_tested,
    input  logic                             load_stall,
    output logic                             stall,
    input  logic                             write,
    input  logic [                     11:0] write_address,
    input  logic [                     31:0] write_data,
    input  logic [                     31:0] write_mask,
    input  logic [                     11:0] read_address,
    output logic [                     31:0] read_data,
    output logic [                    127:0] m_axis_tdata,
    output logic                             m_axis_tvalid,
    input  logic                             m_axis_tready,
    output logic                             alarm,
    output logic                             healthy,
    output logic                             irq
);
  logic [31:0] score, error;
  logic [47:0] positions;
  logic [31:0] threshold_value, threshold_value_next, warning_value, warning_value_next;
  logic [7:0] regime_select;
  logic [5:0] debounce_needed, debounce_window;
  logic threshold_value_write, warning_value_write, regime_select_written, levels_stall;
  logic overflow, scored, over, debounced, is_new, known, above_threshold, above_warning, decided;
  logic at_rail_q, started_q;

  wire clear = rst || release_row || (testing && score_done) || (flush && idle);
  wire clipped = at_rail_q || overflow;

  assign release_row = m_axis_tvalid && m_axis_tready;
  assign stall = load_stall || levels_stall;
  assign test_score = clipped ? '1 : score;

  hf_score #(
      .WAYS(WAYS),
      .DEEP(DEEP),
      .VALUE_BITS(VALUE_BITS),
      .SUM_BITS(SUM_BITS),
      .SHIFT(SCORE_SHIFT),
      .HAS_OTHER_TERMS(HAS_OTHER_TERMS),
      .SERIAL(SERIAL)
  ) scorer (
      .valid(out_valid),
      .values(out_values),
      .keep(out_keep),
      .tags(out_tags[1:0]),
      .last(out_last),
      .done(score_done),
      .*
  );

  if (SERIAL) begin : g_serial
    logic judged;

    hf_serial_ranking #(VALUE_BITS, CONTRIBUTIONS) ranking (
        .valid (out_valid && out_tags[2] && out_keep[0]),
        .values(out_values),
        .*
    );

    hf_serial_levels #(REGIMES, LEVEL_FILE) levels (
        .clear(rst || flush),
        .judge(score_done && !testing),
        .reads_warning(read_address[4]),  // The two registers' addresses differ in this bit.
        .selected_level(threshold_value),
        .stall(levels_stall),
        .*
    );

    hf_serial_debounce #(SLOTS > 0 ? SLOTS : 1) debounce (
        .clear(rst || flush),
        .start(judged),
        .needed(debounce_needed),
        .window(debounce_window),
        .counted(decided),
        .alarm(debounced),
        .*
    );

    assign warning_value = threshold_value;
    wire unused_merged_levels = ^{threshold_value_next, warning_value_next};
  end else begin : g_parallel
    // The ranking has many registers, and time to spare before the next row's values.
    logic late_clear;
    hf_delay #(1, int'(DEEP)) clear_line (clk, 1'b0, clear, late_clear);

    hf_ranking #(WAYS, VALUE_BITS, CONTRIBUTIONS) ranking (
        .clear (late_clear),
        .valid (out_valid && out_tags[2]),
        .values(out_values),
        .keep  (out_keep),
        .*
    );

    hf_levels #(REGIMES, LEVEL_FILE) levels (
        .stall(levels_stall),
        .*
    );

    hf_debounce #(SLOTS > 0 ? SLOTS : 1) debounce (
        .needed(debounce_needed),
        .window(debounce_window),
        .alarm (debounced),
        .*
    );

    assign decided = score_done && !testing;
    wire unused_before_commit = known;
  end

  hf_verdict verdict (
      .score_done(decided),
      .no_model(flush),
      .regime(8'(regime)),
      .*
  );

  hf_status #(DEBOUNCE_NEEDED, DEBOUNCE_WINDOW, WATCHDOG_CYCLES, HAS_SAMPLES) reporting (
      .result(m_axis_tdata),
      .*
  );

  always_ff @(posedge clk) begin
    // A row that reset abandoned can still pulse out_saturated, but not after the next one starts.
    started_q <= !clear && (started_q || in_valid);
    at_rail_q <= !clear && (at_rail_q || in_saturated || (started_q && out_saturated));
  end
endmodule
