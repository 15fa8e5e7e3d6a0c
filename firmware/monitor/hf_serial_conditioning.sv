// What hf_conditioning computes, for one word at a time on one multiplier and a narrow memory.
// The memory holds all the means, then each column's slopes, then the gains.
// address comes one cycle ahead of its word, while ready is high; the word holds until the next.
// Latency: SLOPES + 6 cycles, and the value holds until the next. Throughput: a word every
// SLOPES + 4 cycles, or every SPACING if that is more. Reset drops the words in flight.
module hf_serial_conditioning #(
    parameter int SLOPES = 0,
    parameter int SPACING = 0,
    parameter int COEFFICIENT_BITS = 18,
    parameter int SLOPE_SHIFT = 0,
    parameter int DIFFERENCE_BITS = 18,
    parameter int SHIFT = 1,
    parameter int OUT_BITS = 18,
    parameter int LIMIT = 1,
    parameter int DEPTH = 1,
    parameter FILE = "",
    localparam int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1
) (
    input  logic                                    clk,
    input  logic                                    rst,
    input  logic [       hf_load_pkg::BUS_BITS-1:0] load,
    output logic                                    ready,
    input  logic [                ADDRESS_BITS-1:0] address,
    input  logic [32*(SLOPES > 0 ? SLOPES : 1)-1:0] conditions,
    input  logic                                    words_valid,
    input  logic [                            31:0] words,
    output logic                                    valid,
    output logic [                    OUT_BITS-1:0] values,
    output logic                                    saturated
);
  localparam int ENTRY_BITS = $clog2(DEPTH * (SLOPES + 2));
  localparam int FACTOR_BITS = SLOPES == 0 ? 2 : SLOPE_SHIFT > 22 ? SLOPE_SHIFT + 2 : 24;
  localparam int OPERAND_BITS = DIFFERENCE_BITS > FACTOR_BITS ? DIFFERENCE_BITS : FACTOR_BITS;
  localparam int PRODUCT_BITS = OPERAND_BITS + COEFFICIENT_BITS;
  localparam int SUM_BITS = FACTOR_BITS + COEFFICIENT_BITS + $clog2(SLOPES + 1);
  localparam int WIDEST = COEFFICIENT_BITS > DIFFERENCE_BITS ? COEFFICIENT_BITS : DIFFERENCE_BITS;
  localparam int WIDE_BITS = (WIDEST > 32 ? WIDEST : 32) + 2;
  localparam int PERIOD = SPACING > SLOPES + 4 ? SPACING : SLOPES + 4;
  localparam int STEPS = PERIOD - 2 > SLOPES + 6 ? PERIOD - 2 : SLOPES + 6;

  logic [STEPS-1:0] later_q;
  logic [ENTRY_BITS-1:0] entry_q;
  logic signed [COEFFICIENT_BITS-1:0] coefficient;
  logic signed [OPERAND_BITS-1:0] operand_q;
  logic signed [PRODUCT_BITS-1:0] product_q;
  logic signed [SUM_BITS-1:0] sum_q;
  logic signed [DIFFERENCE_BITS-1:0] narrow;
  logic at_limit, is_blank_q;

  // Bit n is high n cycles after the word came.
  wire [STEPS:0] step = {later_q, words_valid};
  wire signed [31:0] word = words;
  wire signed [SUM_BITS-1:0] expected = sum_q >>> SLOPE_SHIFT;
  wire signed [WIDE_BITS-1:0] difference = WIDE_BITS'(word) - WIDE_BITS'(expected);

  assign ready = step[PERIOD-2:0] == 0;
  assign valid = step[SLOPES+6];
  assign saturated = valid && (at_limit || is_blank_q);

  hf_rom #(
      .SECTION(hf_load_pkg::COEFFICIENT),
      .WIDTH(COEFFICIENT_BITS),
      .DEPTH(DEPTH * (SLOPES + 2)),
      .FILE(FILE)
  ) coefficients (
      .clk,
      .load,
      .read(1'b1),
      .address(entry_q),
      .data(coefficient)
  );

  hf_narrow #(WIDE_BITS, DIFFERENCE_BITS) narrowing (difference, narrow);
  hf_round #(PRODUCT_BITS, SHIFT, OUT_BITS, LIMIT) rounding (
      .clk,
      .enable (step[SLOPES+5]),
      .product(product_q),
      .value  (values),
      .at_limit
  );

  always_ff @(posedge clk) begin
    later_q <= rst ? '0 : step[STEPS-1:0];
    if (ready) entry_q <= ENTRY_BITS'(address);
    else if (step[SLOPES:0] != 0) entry_q <= entry_q + ENTRY_BITS'(DEPTH);

    // The mean joins the sum as a product, shifted up to the slopes' binary point.
    operand_q <= words_valid ? OPERAND_BITS'(1) << SLOPE_SHIFT : OPERAND_BITS'(narrow);
    for (int i = 0; i < SLOPES; i++)
      if (step[i+1]) operand_q <= OPERAND_BITS'($signed(conditions[32*i+:24]));
    product_q <= operand_q * coefficient;
    if (step[SLOPES+4]) is_blank_q <= coefficient == 0;
    sum_q <= step[1] ? '0 : sum_q + SUM_BITS'(product_q);
  end

  wire unused_high_bits = ^{conditions, expected};
endmodule
