// Runs every layer of a network on one array of LANES x TERMS multipliers, from a static schedule.
//
// A row enters WAYS values per beat, with any gaps. Its first beat must follow the previous row's
// out_last. Results leave WAYS per beat with their layer's tags, and cannot be held back.
// Values are signed fixed point; each layer has its own binary point. The schedule sets the latency.
// Reset abandons the row. DEEP adds registers, for a faster clock.
module hf_engine #(
    parameter int LANES = 1,
    parameter int TERMS = 1,  // a power of two
    parameter int WAYS = 1,  // a power of two that divides LANES and TERMS
    parameter bit DEEP = 0,
    parameter bit EARLY_WRITE = 0,  // no layer reads what the operand stage makes
    parameter int VALUE_BITS = 8,
    parameter int FACTOR_BITS = VALUE_BITS,  // of a value, that the array takes in one step
    parameter int WEIGHT_BITS = 8,
    parameter int SUM_BITS = 16,
    parameter int BIAS_BITS = 16,
    parameter int PRODUCT_SHIFT = 0,
    parameter bit PRODUCT_ROUNDS = 0,
    parameter bit HAS_OPERANDS = 0,
    parameter bit HAS_MULTIPLIER = 0,
    parameter int INPUT_GROUPS = 1,
    parameter int WORDS = 2,
    parameter int TILES = 1,
    parameter TILE_FILE = "",
    parameter int LOW0_BITS = 0,
    parameter int LOW0_TILES = 0,
    parameter LOW0_FILE = "",
    parameter int LOW1_BITS = 0,
    parameter int LOW1_TILES = 0,
    parameter LOW1_FILE = "",
    parameter int LOW2_BITS = 0,
    parameter int LOW2_TILES = 0,
    parameter LOW2_FILE = "",
    parameter int LOW3_BITS = 0,
    parameter int LOW3_TILES = 0,
    parameter LOW3_FILE = "",
    parameter int TAIL_TILES = 0,
    parameter TAIL_FILE = "",
    parameter int RUNS = 1,
    parameter RUN_FILE = "",
    parameter logic [hf_program_pkg::RUN_BITS-1:0] RUN_STORED = 1,
    parameter logic [hf_program_pkg::RUN_BITS-1:0] RUN_CONSTANT = 0,
    parameter int PASSES = 1,
    parameter PASS_FILE = "",
    parameter logic [hf_program_pkg::PASS_BITS-1:0] PASS_STORED = 1,
    parameter logic [hf_program_pkg::PASS_BITS-1:0] PASS_CONSTANT = 0,
    parameter int BIASES = 1,
    parameter BIAS_FILE = "",
    parameter logic [WAYS*BIAS_BITS-1:0] BIAS_STORED = 1,
    parameter logic [WAYS*BIAS_BITS-1:0] BIAS_CONSTANT = 0,
    parameter int LINE_BITS = 9,
    parameter int OFFSET_BITS = 1,
    parameter int BASE_BITS = 1,
    parameter int SLOPE_BITS = 1,
    parameter int TABLE_SHIFT = 0,
    parameter int SEGMENTS = 0,
    parameter SEGMENT_FILE = "",
    parameter logic [BASE_BITS+SLOPE_BITS-1:0] SEGMENT_STORED = 1,
    parameter logic [BASE_BITS+SLOPE_BITS-1:0] SEGMENT_CONSTANT = 0
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             rst,
    input  logic                             in_valid,
    input  logic [      WAYS*VALUE_BITS-1:0] in_values,
    output logic                             out_valid,
    output logic [      WAYS*VALUE_BITS-1:0] out_values,
    output logic [                 WAYS-1:0] out_keep,
    output logic [                      2:0] out_tags,
    output logic                             out_last,
    output logic                             out_saturated
);
  localparam int READ_BITS = $clog2(WORDS);
  localparam int TILE_ADDRESS_BITS = TILES > 1 ? $clog2(TILES) : 1;
  localparam int BIAS_ADDRESS_BITS = BIASES > 1 ? $clog2(BIASES) : 1;
  localparam int READ_CYCLES = DEEP ? 2 : 0;  // from a step to the reading of its values

  hf_program_pkg::pass_t started, written, finished;
  logic step, ends_pass, ends_program, input_complete, start, started_valid, write_valid;
  logic [1:0] piece;
  logic takes_high, takes_low;
  logic [READ_BITS-1:0] read_address, value_address, input_words;
  logic [TILE_ADDRESS_BITS-1:0] weight_address, tile_address;
  logic [19:0] bias_address, operand_address;
  logic [TERMS*VALUE_BITS-1:0] values;
  logic [TERMS*FACTOR_BITS-1:0] factors;
  logic [LANES*TERMS*WEIGHT_BITS-1:0] weights;
  logic [WAYS*SUM_BITS-1:0] sums;
  logic [WAYS*BIAS_BITS-1:0] biases;
  logic [WAYS*VALUE_BITS-1:0] operands, write_values;

  hf_sequencer #(
      .READ_BITS(READ_BITS),
      .WEIGHT_ADDRESS_BITS(TILE_ADDRESS_BITS),
      .RUNS(RUNS),
      .RUN_FILE(RUN_FILE),
      .RUN_STORED(RUN_STORED),
      .RUN_CONSTANT(RUN_CONSTANT)
  ) sequencer (.*);

  hf_delay #(READ_BITS, READ_CYCLES) value_line (clk, 1'b0, read_address, value_address);
  hf_delay #(2, READ_CYCLES + 1) piece_line (clk, 1'b0, piece, {takes_high, takes_low});
  hf_delay #(TILE_ADDRESS_BITS, int'(DEEP)) tile_line (clk, 1'b0, weight_address, tile_address);

  hf_values #(
      .TERMS(TERMS),
      .WAYS(WAYS),
      .VALUE_BITS(VALUE_BITS),
      .WORDS(WORDS),
      .INPUT_GROUPS(INPUT_GROUPS)
  ) value_memory (
      .write(write_valid && written.stores),
      .write_address(written.write_address),
      .read_address(value_address),
      .*
  );

  hf_pieces #(TERMS, VALUE_BITS, FACTOR_BITS) pieces (.*);

  hf_weights #(
      .COUNT(LANES * TERMS),
      .WEIGHT_BITS(WEIGHT_BITS),
      .TILES(TILES),
      .TAIL_TILES(TAIL_TILES),
      .TAIL_FILE(TAIL_FILE),
      .HIGH_FILE(TILE_FILE),
      .LOW0_BITS(LOW0_BITS), .LOW0_TILES(LOW0_TILES), .LOW0_FILE(LOW0_FILE),
      .LOW1_BITS(LOW1_BITS), .LOW1_TILES(LOW1_TILES), .LOW1_FILE(LOW1_FILE),
      .LOW2_BITS(LOW2_BITS), .LOW2_TILES(LOW2_TILES), .LOW2_FILE(LOW2_FILE),
      .LOW3_BITS(LOW3_BITS), .LOW3_TILES(LOW3_TILES), .LOW3_FILE(LOW3_FILE)
  ) weight_memory (
      .clk,
      .load,
      .address(tile_address),
      .data(weights)
  );

  hf_array #(
      .LANES(LANES),
      .TERMS(TERMS),
      .WAYS(WAYS),
      .DEEP(DEEP),
      .VALUE_BITS(FACTOR_BITS),
      .WEIGHT_BITS(WEIGHT_BITS),
      .SUM_BITS(SUM_BITS),
      .PRODUCT_SHIFT(PRODUCT_SHIFT),
      .PRODUCT_ROUNDS(PRODUCT_ROUNDS)
  ) array (
      .values(factors),
      .*
  );

  hf_delay #(
      .WIDTH (1),
      .CYCLES($clog2(TERMS) + READ_CYCLES)
  ) pass_start (
      .clk,
      .clear(rst),
      .in(ends_pass),
      .out(start)
  );

  hf_passes #(
      .PASSES(PASSES),
      .GROUPS_PER_PASS(LANES / WAYS),
      .FILE(PASS_FILE),
      .STORED(PASS_STORED),
      .CONSTANT(PASS_CONSTANT)
  ) passes (
      .valid(started_valid),
      .group_bits(started),
      .*
  );

  hf_rom #(
      .SECTION(hf_load_pkg::BIAS),
      .WIDTH(WAYS * BIAS_BITS),
      .DEPTH(BIASES),
      .FILE(BIAS_FILE),
      .STORED(BIAS_STORED),
      .CONSTANT(BIAS_CONSTANT)
  ) bias_memory (
      .clk,
      .load,
      .read(1'b1),
      .address(bias_address[BIAS_ADDRESS_BITS-1:0]),
      .data(biases)
  );

  hf_finish #(
      .WAYS(WAYS),
      .DEEP(DEEP),
      .EARLY_WRITE(EARLY_WRITE),
      .VALUE_BITS(VALUE_BITS),
      .SUM_BITS(SUM_BITS),
      .BIAS_BITS(BIAS_BITS),
      .HAS_OPERANDS(HAS_OPERANDS),
      .HAS_MULTIPLIER(HAS_MULTIPLIER),
      .LINE_BITS(LINE_BITS),
      .OFFSET_BITS(OFFSET_BITS),
      .BASE_BITS(BASE_BITS),
      .SLOPE_BITS(SLOPE_BITS),
      .TABLE_SHIFT(TABLE_SHIFT),
      .SEGMENTS(SEGMENTS),
      .SEGMENT_FILE(SEGMENT_FILE),
      .SEGMENT_STORED(SEGMENT_STORED),
      .SEGMENT_CONSTANT(SEGMENT_CONSTANT)
  ) finish (
      .in_valid(started_valid),
      .in_group(started),
      .write_group(written),
      .out_group(finished),
      .results(out_values),
      .saturated(out_saturated),
      .*
  );

  assign out_keep = finished.keep[WAYS-1:0];
  assign out_tags = finished.tags;
  assign out_last = finished.ends_program;

  wire unused_fields = ^{written, finished, bias_address};
endmodule
