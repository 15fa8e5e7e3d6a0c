// The registers and the pins: each new result sets the events and the last row's state, and kicks
// the watchdog. The levels, the machines and the model are held elsewhere, and pass through.
// Latency: one cycle from is_new to the registers and alarm, and two to healthy and irq.
// Reset clears the events and settings, and healthy stays low until a row is OK.
module hf_status #(
    parameter logic [5:0] DEBOUNCE_NEEDED = 1,
    parameter logic [5:0] DEBOUNCE_WINDOW = 1,
    parameter logic [31:0] WATCHDOG_CYCLES = 0,
    parameter bit HAS_SAMPLES = 0
) (
    input  logic         clk,
    input  logic         rst,
    input  logic         write,
    input  logic [ 11:0] write_address,
    input  logic [ 31:0] write_data,
    input  logic [ 31:0] write_mask,
    input  logic [ 11:0] read_address,
    output logic [ 31:0] read_data,
    input  logic         is_new,
    input  logic [127:0] result,
    input  logic         sample_lost,
    output logic         alarm,
    output logic         healthy,
    output logic         irq,
    output logic         batch,
    output logic [  5:0] debounce_needed,
    output logic [  5:0] debounce_window,
    output logic [  7:0] regime_select,
    output logic         regime_select_written,
    input  logic [ 31:0] threshold_value,
    output logic         threshold_value_write,
    output logic [ 31:0] threshold_value_next,
    input  logic [ 31:0] warning_value,
    output logic         warning_value_write,
    output logic [ 31:0] warning_value_next,
    output logic         command_written,
    output logic [  2:0] command,
    output logic [ 15:0] command_slot,
    output logic [ 11:0] command_feature,
    output logic         command_smoothed,
    output logic [ 31:0] command_value,
    input  logic         busy,
    input  logic [ 31:0] read_value,
    input  logic         read_ready,
    output logic         action_code_write,
    output logic [  1:0] action_code_next,
    output logic         image_word_write,
    output logic [ 31:0] image_word_next,
    input  logic [ 31:0] hardware_id,
    input  logic [ 31:0] design_id,
    input  logic [  2:0] model_state,
    input  logic         model_tested,
    input  logic         flush,
    input  logic         hold_rows
);
  localparam logic [2:0] OK = 1, UNKNOWN = 4, INVALID = 5;

  logic [31:0] score_value, rows_count, watchdog_cycles;
  logic [15:0] lost_count;
  logic [7:0] state_regime;
  logic [6:0] events, interrupt_mask;
  logic [2:0] state_status;
  logic state_silent, events_silent_set, last_alarm_q;

  wire [2:0] status = result[66:64];
  wire is_alarm = result[68], is_warning = result[69], is_odd = result[70];
  wire loses = HAS_SAMPLES && sample_lost;

  assign alarm = events[0];

  hf_watchdog watchdog (
      .kick(is_new),
      .cycles(watchdog_cycles),
      .silent(state_silent),
      .expired(events_silent_set),
      .*
  );

  hf_registers #(
      .DEBOUNCE_NEEDED_RESET(DEBOUNCE_NEEDED),
      .DEBOUNCE_WINDOW_RESET(DEBOUNCE_WINDOW),
      .WATCHDOG_CYCLES_RESET(WATCHDOG_CYCLES)
  ) registers (
      .action_code(2'd0),
      .image_word(32'd0),
      .control_batch(batch),
      .events_alarm(events[0]),
      .events_alarm_set(is_new && is_alarm),
      .events_warning(events[1]),
      .events_warning_set(is_new && is_warning),
      .events_silent(events[2]),
      .events_invalid(events[3]),
      .events_invalid_set(is_new && status == INVALID),
      .events_unknown(events[4]),
      .events_unknown_set(is_new && status == UNKNOWN),
      .events_odd_baseline(events[5]),
      .events_odd_baseline_set(is_new && is_odd),
      .events_lost(events[6]),
      .events_lost_set(loses),
      .state_healthy(healthy),
      .machine_slot(command_slot),
      .machine_feature(command_feature),
      .machine_smoothed(command_smoothed),
      .command_code(command),
      .command_code_written(command_written),
      .restore_value(command_value),
      .saved_value(read_value),
      .reply_busy(busy),
      .reply_ready(read_ready),
      .*
  );

  always_ff @(posedge clk) begin
    if (is_new) begin
      score_value <= result[31:0];
      state_status <= status;
      state_regime <= result[79:72];
      last_alarm_q <= is_alarm;
      rows_count <= rows_count + 1'b1;
    end
    if (!events[6] || !HAS_SAMPLES) lost_count <= 16'(loses);
    else if (loses && !(&lost_count)) lost_count <= lost_count + 1'b1;
    // The last row says nothing about the model that comes next.
    if (flush && state_status == OK) state_status <= '0;
    healthy <= state_status == OK && !last_alarm_q && !alarm && !state_silent && !hold_rows;
    irq <= |(events & interrupt_mask);
    if (rst) begin
      {score_value, state_regime} <= {40{1'b1}};
      {state_status, last_alarm_q, rows_count, healthy, irq} <= '0;
    end
  end

  wire unused_fields = ^result;
endmodule
