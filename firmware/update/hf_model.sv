// Decides whether the model in the memories may score rows: it must have loaded whole, and not have
// failed its self-test. Otherwise flush is high, which holds the datapath in reset and makes every
// row invalid. flush rises at once and falls between rows. A self-test also runs between rows.
// Latency: none for the rows that pass through. A failure, or a test that is owed, outlives reset.
module hf_model #(
    parameter int WAYS = 1,
    parameter bit DEEP = 0,
    parameter int VALUE_BITS = 8,
    parameter int INPUT_GROUPS = 1,
    parameter logic [16*hf_load_pkg::SECTIONS-1:0] LAST_BITS = 0,
    parameter logic [24*hf_load_pkg::SECTIONS-1:0] LAST_ADDRESSES = 0,
    parameter int BIT_BITS = 6,
    parameter int ADDRESS_BITS = 1,
    parameter logic [31:0] HARDWARE_ID = 0,
    parameter DESIGN_FILE = "",
    parameter SIGNATURE_FILE = "",
    parameter int SELF_TEST_AT_RESET = 0
) (
    input  logic                             clk,
    input  logic                             rst,
    input  logic                             action_code_write,
    input  logic [                      1:0] action_code_next,
    input  logic                             image_word_write,
    input  logic [                     31:0] image_word_next,
    output logic                             load_stall,
    output logic [hf_load_pkg::BUS_BITS-1:0] load,
    output logic [                     31:0] hardware_id,
    output logic [                     31:0] design_id,
    output logic [                      2:0] model_state,
    output logic                             model_tested,
    input  logic                             idle,
    output logic                             hold_rows,
    output logic                             flush,
    output logic                             testing,
    input  logic                             row_valid,
    input  logic [      WAYS*VALUE_BITS-1:0] row_values,
    output logic                             in_valid,
    output logic [      WAYS*VALUE_BITS-1:0] in_values,
    input  logic                             score_done,
    input  logic [                     31:0] test_score
);
  localparam logic [1:0] LOAD = 1, TEST = 2;
  localparam logic [2:0] TESTING = 6, TEST_FAILED = 7;

  logic [WAYS*VALUE_BITS-1:0] test_values;
  logic [hf_load_pkg::BUS_BITS-1:0] bus;
  logic [15:0] signature, expected;
  logic [2:0] load_state;
  logic intact, owed_q, failed_q, test_valid, finished;

  initial {owed_q, failed_q} = '0;

  wire usable = intact && !failed_q;
  wire asked = !rst && action_code_write && action_code_next == TEST;

  assign hardware_id = HARDWARE_ID;
  assign model_state = !intact ? load_state : failed_q ? TEST_FAILED : owed_q ? TESTING : load_state;
  assign hold_rows = usable && (flush || owed_q);
  assign in_valid = row_valid || test_valid;
  assign in_values = testing ? test_values : row_values;

  hf_loader #(
      .HARDWARE_ID(HARDWARE_ID),
      .LAST_BITS(LAST_BITS),
      .LAST_ADDRESSES(LAST_ADDRESSES),
      .BIT_BITS(BIT_BITS),
      .ADDRESS_BITS(ADDRESS_BITS)
  ) loader (
      .start(action_code_write && action_code_next == LOAD),
      .word_valid(image_word_write),
      .word(image_word_next),
      .stall(load_stall),
      .state(load_state),
      .load(bus),
      .*
  );

  // The bus reaches every memory on the chip. The checksum's bits cover its delay.
  if (DEEP) begin : g_deep
    initial load = '0;
    always @(posedge clk) load <= bus;
  end else begin : g_shallow
    assign load = bus;
  end

  hf_load_register #(hf_load_pkg::DESIGN, 32, DESIGN_FILE) identity (clk, load, design_id);
  hf_load_register #(hf_load_pkg::SIGNATURE, 16, SIGNATURE_FILE) answer (clk, load, expected);

  hf_self_test #(
      .WAYS(WAYS),
      .VALUE_BITS(VALUE_BITS),
      .INPUT_GROUPS(INPUT_GROUPS)
  ) self_test (
      .run(testing),
      .valid(test_valid),
      .values(test_values),
      .score_valid(score_done),
      .score(test_score),
      .*
  );

  always_ff @(posedge clk) begin
    flush   <= !usable || (flush && !idle && !rst);
    testing <= !rst && usable && owed_q && !flush && idle && !finished;
    if (finished) model_tested <= signature == expected;
    if (rst || asked || !intact) model_tested <= 1'b0;
  end

  always @(posedge clk) begin
    if (finished && !rst) {owed_q, failed_q} <= {1'b0, signature != expected};
    if (asked || !intact) {owed_q, failed_q} <= 2'b10;
    if (rst && SELF_TEST_AT_RESET != 0) owed_q <= 1'b1;
  end
endmodule
