// (word - mean - (conditions . slopes >> SLOPE_SHIFT)) * gain, rounded by SHIFT and held within
// LIMIT and ~LIMIT, for WAYS words per cycle. The subtraction is at full width.
// address comes one cycle ahead of its words. Latency: 4 cycles, or 7 with slopes; one more if DEEP.
// saturated pulses with the values. Reset drops the words in flight.
// Words, coefficients and values are signed; a condition is the low 24 bits of its word.
module hf_conditioning #(
    parameter int WAYS = 1,
    parameter bit DEEP = 0,
    parameter int SLOPES = 0,
    parameter int MEAN_BITS = 32,
    parameter int GAIN_BITS = 18,
    parameter int SLOPE_BITS = 1,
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
    input  logic [       hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                                    rst,
    input  logic [                ADDRESS_BITS-1:0] address,
    input  logic [32*(SLOPES > 0 ? SLOPES : 1)-1:0] conditions,
    input  logic                                    words_valid,
    input  logic [                     32*WAYS-1:0] words,
    output logic                                    valid,
    output logic [               WAYS*OUT_BITS-1:0] values,
    output logic                                    saturated
);
  localparam int ENTRY_BITS = MEAN_BITS + GAIN_BITS + SLOPES * SLOPE_BITS;
  localparam int TREND_CYCLES = SLOPES > 0 ? 3 : 0;
  localparam int TREND_BITS = SLOPE_BITS + 24 + 3;
  localparam int WIDEST = MEAN_BITS > DIFFERENCE_BITS ? MEAN_BITS : DIFFERENCE_BITS;
  localparam int WIDE_BITS = (WIDEST > 32 ? WIDEST : 32) + 2;
  localparam int PRODUCT_BITS = DIFFERENCE_BITS + GAIN_BITS;

  logic [WAYS*ENTRY_BITS-1:0] entries;
  logic [WAYS-1:0] at_limit;

  hf_rom #(
      .SECTION(hf_load_pkg::COEFFICIENT),
      .WIDTH(WAYS * ENTRY_BITS),
      .DEPTH(DEPTH),
      .FILE(FILE)
  ) coefficients (
      .clk,
      .load,
      .read(1'b1),
      .address,
      .data(entries)
  );

  hf_delay #(
      .WIDTH (1),
      .CYCLES(4 + TREND_CYCLES + int'(DEEP))
  ) valid_line (
      .clk,
      .clear(rst),
      .in(words_valid),
      .out(valid)
  );

  for (genvar way = 0; way < WAYS; way++) begin : g_way
    wire [ENTRY_BITS-1:0] entry = entries[way*ENTRY_BITS+:ENTRY_BITS];
    wire signed [31:0] word = words[32*way+:32];
    wire signed [MEAN_BITS-1:0] mean = entry[MEAN_BITS-1:0];
    logic signed [GAIN_BITS-1:0] gain;
    logic signed [WIDE_BITS-1:0] centred_q, difference;
    logic signed [DIFFERENCE_BITS-1:0] narrow;
    logic signed [PRODUCT_BITS-1:0] product_q;

    hf_delay #(
        .WIDTH (GAIN_BITS),
        .CYCLES(2 + TREND_CYCLES - int'(DEEP))
    ) gain_line (
        .clk,
        .clear(1'b0),
        .in(entry[MEAN_BITS+:GAIN_BITS]),
        .out(gain)
    );

    if (SLOPES > 0) begin : g_trend
      logic signed [WIDE_BITS-1:0] centred;
      logic signed [TREND_BITS-1:0] trend_q;
      wire signed [TREND_BITS-1:0] shifted = trend_q >>> SLOPE_SHIFT;

      for (genvar i = 0; i < SLOPES; i++) begin : g_column
        wire signed [23:0] condition = conditions[32*i+:24];
        logic signed [SLOPE_BITS-1:0] slope_q;
        logic signed [SLOPE_BITS+23:0] part_q;
        logic signed [TREND_BITS-1:0] total;
        always_ff @(posedge clk) begin
          slope_q <= entry[MEAN_BITS+GAIN_BITS+i*SLOPE_BITS+:SLOPE_BITS];
          part_q  <= slope_q * condition;
        end
        if (i == 0) begin : g_first
          assign total = TREND_BITS'(part_q);
        end else begin : g_next
          assign total = g_column[i-1].total + TREND_BITS'(part_q);
        end
      end

      hf_delay #(WIDE_BITS, 2) centred_line (clk, 1'b0, centred_q, centred);

      always_ff @(posedge clk) begin
        trend_q <= g_column[SLOPES-1].total;
        difference <= centred - WIDE_BITS'(shifted);
      end
      wire unused_high_bits = ^shifted;
    end else begin : g_flat
      assign difference = centred_q;
    end

    hf_narrow #(WIDE_BITS, DIFFERENCE_BITS) narrowing (difference, narrow);
    hf_round #(PRODUCT_BITS, SHIFT, OUT_BITS, LIMIT) rounding (
        .clk,
        .enable(1'b1),
        .product(product_q),
        .value(values[way*OUT_BITS+:OUT_BITS]),
        .at_limit(at_limit[way])
    );

    always_ff @(posedge clk) centred_q <= WIDE_BITS'(word) - WIDE_BITS'(mean);

    if (DEEP) begin : g_deep
      logic [PRODUCT_BITS-1:0] product;
      hf_multiply #(DIFFERENCE_BITS, GAIN_BITS) multiplier (clk, narrow, gain, product);
      // Rounding here leaves hf_round only its comparison.
      always_ff @(posedge clk) product_q <= product + (PRODUCT_BITS'(1) << SHIFT - 1) >> SHIFT << SHIFT;
    end else begin : g_shallow
      logic signed [DIFFERENCE_BITS-1:0] narrow_q;
      always_ff @(posedge clk) begin
        narrow_q  <= narrow;
        product_q <= narrow_q * gain;
      end
    end
  end

  // No model has a gain of zero. A memory that was never filled has, and would hide every fault.
  logic is_blank_q;
  always_ff @(posedge clk) if (words_valid) is_blank_q <= entries[MEAN_BITS+:GAIN_BITS] == 0;

  assign saturated = valid && (|at_limit || is_blank_q);

  wire unused_conditions = ^conditions;
endmodule
