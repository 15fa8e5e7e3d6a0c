// The registers and pins of an unrolled monitor. Its model is logic, so it is always ready: loads,
// self-tests and machine commands are ignored. The levels follow regime within the cycle.
// Reset clears the events and settings, but not the levels.
module hf_row_registers #(
    parameter int REGIMES = 1,
    parameter THRESHOLD_FILE = "",
    parameter WARNING_FILE = "",
    parameter logic [5:0] DEBOUNCE_NEEDED = 1,
    parameter logic [5:0] DEBOUNCE_WINDOW = 1,
    parameter logic [31:0] WATCHDOG_CYCLES = 0,
    parameter logic [31:0] HARDWARE_ID = 0,
    parameter logic [31:0] DESIGN_ID = 0,
    parameter int SELF_TEST_AT_RESET = 0
) (
    input  logic         clk,
    input  logic         rst,
    input  logic         write,
    input  logic [ 11:0] write_address,
    input  logic [ 31:0] write_data,
    input  logic [ 31:0] write_mask,
    input  logic [ 11:0] read_address,
    output logic [ 31:0] read_data,
    input  logic [  7:0] regime,
    output logic [ 31:0] threshold,
    output logic [ 31:0] warning_level,
    output logic [  5:0] debounce_needed,
    output logic [  5:0] debounce_window,
    output logic         batch,
    input  logic         is_new,
    input  logic [127:0] result,
    output logic         alarm,
    output logic         healthy,
    output logic         irq
);
  localparam int REGIME_BITS = REGIMES > 1 ? $clog2(REGIMES) : 1;
  localparam logic [2:0] OK = 1, UNKNOWN = 4, INVALID = 5, READY = 1;

  logic [31:0] thresholds[0:REGIMES-1], warnings[0:REGIMES-1];
  logic [31:0] score_value, rows_count, watchdog_cycles, threshold_value_next, warning_value_next;
  logic [7:0] regime_select, state_regime;
  logic [6:0] events, interrupt_mask;
  logic [2:0] state_status;
  logic threshold_value_write, warning_value_write, state_silent, events_silent_set, last_alarm_q;

  initial $readmemh(THRESHOLD_FILE, thresholds);
  initial $readmemh(WARNING_FILE, warnings);

  wire exists = 32'(regime_select) < REGIMES;
  wire [REGIME_BITS-1:0] selected = regime_select[REGIME_BITS-1:0];
  wire [2:0] status = result[66:64];

  assign threshold = thresholds[regime[REGIME_BITS-1:0]];
  assign warning_level = warnings[regime[REGIME_BITS-1:0]];
  assign alarm = events[0];

  always @(posedge clk) begin
    if (!rst && exists && threshold_value_write) thresholds[selected] <= threshold_value_next;
    if (!rst && exists && warning_value_write) warnings[selected] <= warning_value_next;
  end

  hf_watchdog watchdog (
      .kick(is_new),
      .cycles(watchdog_cycles),
      .silent(state_silent),
      .expired(events_silent_set),
      .*
  );

  /* verilator lint_off PINCONNECTEMPTY */
  hf_registers #(
      .DEBOUNCE_NEEDED_RESET(DEBOUNCE_NEEDED),
      .DEBOUNCE_WINDOW_RESET(DEBOUNCE_WINDOW),
      .WATCHDOG_CYCLES_RESET(WATCHDOG_CYCLES)
  ) registers (
      .design_id(DESIGN_ID),
      .hardware_id(HARDWARE_ID),
      .control_batch(batch),
      .events_alarm(events[0]),
      .events_alarm_set(is_new && result[68]),
      .events_warning(events[1]),
      .events_warning_set(is_new && result[69]),
      .events_silent(events[2]),
      .events_invalid(events[3]),
      .events_invalid_set(is_new && status == INVALID),
      .events_unknown(events[4]),
      .events_unknown_set(is_new && status == UNKNOWN),
      .events_odd_baseline(events[5]),
      .events_odd_baseline_set(1'b0),
      .events_lost(events[6]),
      .events_lost_set(1'b0),
      .lost_count(16'd0),
      .state_healthy(healthy),
      .regime_select_written(),
      .threshold_value(exists ? thresholds[selected] : 32'd0),
      .warning_value(exists ? warnings[selected] : 32'd0),
      .machine_slot(),
      .machine_feature(),
      .machine_smoothed(),
      .command_code(),
      .command_code_written(),
      .restore_value(),
      .saved_value(32'd0),
      .reply_busy(1'b0),
      .reply_ready(1'b0),
      .model_state(READY),
      .model_tested(1'b0),
      .action_code(2'd0),
      .action_code_write(),
      .action_code_next(),
      .image_word(32'd0),
      .image_word_write(),
      .image_word_next(),
      .*
  );
  /* verilator lint_on PINCONNECTEMPTY */

  always_ff @(posedge clk) begin
    if (is_new) begin
      {state_regime, last_alarm_q} <= {result[79:72], result[68]};
      {state_status, score_value} <= {status, result[31:0]};
      rows_count <= rows_count + 1'b1;
    end
    healthy <= state_status == OK && !last_alarm_q && !alarm && !state_silent;
    irq <= |(events & interrupt_mask);
    if (rst) begin
      {score_value, state_regime} <= {40{1'b1}};
      {state_status, last_alarm_q, rows_count, healthy, irq} <= '0;
    end
  end

  wire unused = ^{result, regime, SELF_TEST_AT_RESET};
endmodule
