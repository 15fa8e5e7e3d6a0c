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
  localparam logic [2:0] READY = 1;

  logic [31:0] thresholds[0:REGIMES-1], warnings[0:REGIMES-1];
  logic [31:0] threshold_value_next, warning_value_next;
  logic [7:0] regime_select;
  logic threshold_value_write, warning_value_write;

  initial $readmemh(THRESHOLD_FILE, thresholds);
  initial $readmemh(WARNING_FILE, warnings);

  wire exists = 32'(regime_select) < REGIMES;
  wire [REGIME_BITS-1:0] selected = regime_select[REGIME_BITS-1:0];

  assign threshold = thresholds[regime[REGIME_BITS-1:0]];
  assign warning_level = warnings[regime[REGIME_BITS-1:0]];

  always @(posedge clk) begin
    if (!rst && exists && threshold_value_write) thresholds[selected] <= threshold_value_next;
    if (!rst && exists && warning_value_write) warnings[selected] <= warning_value_next;
  end

  /* verilator lint_off PINCONNECTEMPTY */
  hf_status #(DEBOUNCE_NEEDED, DEBOUNCE_WINDOW, WATCHDOG_CYCLES) reporting (
      .threshold_value(exists ? thresholds[selected] : 32'd0),
      .warning_value(exists ? warnings[selected] : 32'd0),
      .hardware_id(HARDWARE_ID),
      .design_id(DESIGN_ID),
      .model_state(READY),
      .model_tested(1'b0),
      .flush(1'b0),
      .hold_rows(1'b0),
      .sample_lost(1'b0),
      .busy(1'b0),
      .read_value(32'd0),
      .read_ready(1'b0),
      .regime_select_written(),
      .command_written(),
      .command(),
      .command_slot(),
      .command_feature(),
      .command_smoothed(),
      .command_value(),
      .action_code_write(),
      .action_code_next(),
      .image_word_write(),
      .image_word_next(),
      .*
  );
  /* verilator lint_on PINCONNECTEMPTY */

  wire unused = ^{regime, SELF_TEST_AT_RESET};
endmodule
