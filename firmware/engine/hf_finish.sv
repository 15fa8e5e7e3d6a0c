// Turns sums into results, WAYS per cycle: bias, shift, limit, then a table and an operand if the
// design has them. A group's instruction comes three cycles ahead of its sums.
// Latency from the sums: 3, plus 4 with tables, plus 1 with operands or 3 if they multiply.
// With DEEP those are 3, plus 6, plus 2 or 5. With EARLY_WRITE, values are written back from ahead
// of the operand stage.
// saturated pulses up to a cycle after the result. Reset drops the groups in flight.
// Sums, biases and results are signed.
module hf_finish #(
    parameter int WAYS = 1,
    parameter bit DEEP = 0,
    parameter bit EARLY_WRITE = 0,
    parameter int VALUE_BITS = 8,
    parameter int SUM_BITS = 16,
    parameter int BIAS_BITS = 16,
    parameter bit HAS_OPERANDS = 0,
    parameter bit HAS_MULTIPLIER = 0,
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
    input  logic                                 clk,
    input  logic [    hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                                 rst,
    input  logic                                 in_valid,
    input  logic [hf_program_pkg::PASS_BITS-1:0] in_group,
    input  logic [            WAYS*SUM_BITS-1:0] sums,
    output logic [                         19:0] bias_address,
    input  logic [           WAYS*BIAS_BITS-1:0] biases,
    output logic [                         19:0] operand_address,
    input  logic [          WAYS*VALUE_BITS-1:0] operands,
    output logic                                 write_valid,
    output logic [hf_program_pkg::PASS_BITS-1:0] write_group,
    output logic [          WAYS*VALUE_BITS-1:0] write_values,
    output logic                                 out_valid,
    output logic [hf_program_pkg::PASS_BITS-1:0] out_group,
    output logic [          WAYS*VALUE_BITS-1:0] results,
    output logic                                 saturated
);
  localparam bit HAS_TABLES = SEGMENTS > 0;
  localparam int COMBINED_BITS = HAS_MULTIPLIER ? 2 * VALUE_BITS : VALUE_BITS + 1;
  localparam int AHEAD = int'(DEEP);
  localparam int LINE_CYCLES = HAS_TABLES ? 3 + 2 * AHEAD : 0;
  localparam int TABLE_CYCLES = LINE_CYCLES + int'(HAS_TABLES);
  localparam int COMBINE_CYCLES = HAS_MULTIPLIER ? 2 + 2 * AHEAD : HAS_OPERANDS ? AHEAD : 0;

  // Each stage's instruction, named after what that stage does.
  hf_program_pkg::pass_t fetch, shift, limit, look_up, limit_line, combine, limit_combined;
  // The same a cycle ahead, where DEEP decodes them in a cycle of their own.
  hf_program_pkg::pass_t next_shift, next_limit, next_line, next_combined;
  logic [6:0] valid;
  logic [3*WAYS-1:0] at_rail;

  hf_stage #(1) to_fetch (clk, rst, in_valid, in_group, valid[0], fetch);
  hf_decode_stage #(3, AHEAD) to_shift (clk, rst, valid[0], fetch, valid[1], next_shift, shift);
  hf_decode_stage #(1, AHEAD) to_limit (clk, rst, valid[1], shift, valid[2], next_limit, limit);
  hf_stage #(1) to_table (clk, rst, valid[2], limit, valid[3], look_up);
  hf_decode_stage #(LINE_CYCLES, HAS_TABLES ? AHEAD : 0) to_line (
      clk, rst, valid[3], look_up, valid[4], next_line, limit_line
  );
  hf_stage #(HAS_TABLES ? 1 : 0) to_combine (clk, rst, valid[4], limit_line, valid[5], combine);
  hf_decode_stage #(COMBINE_CYCLES, HAS_OPERANDS ? AHEAD : 0) to_last (
      clk, rst, valid[5], combine, valid[6], next_combined, limit_combined
  );
  hf_stage #(HAS_OPERANDS ? 1 : 0) to_out (clk, rst, valid[6], limit_combined, out_valid, out_group);

  // Both memories are read two cycles ahead, so that a register follows each.
  assign bias_address = fetch.bias_address;
  hf_delay #(
      .WIDTH (20),
      .CYCLES(TABLE_CYCLES)
  ) operand_fetch (
      .clk,
      .clear(1'b0),
      .in(shift.operand_address),
      .out(operand_address)
  );

  for (genvar way = 0; way < WAYS; way++) begin : g_way
    logic [BIAS_BITS-1:0] bias_q;
    logic [SUM_BITS-1:0] rescaled;
    logic [VALUE_BITS-1:0] limited, activated;

    always_ff @(posedge clk) bias_q <= biases[way*BIAS_BITS+:BIAS_BITS];

    hf_rescale #(
        .SUM_BITS (SUM_BITS),
        .BIAS_BITS(BIAS_BITS),
        .DEEP(DEEP)
    ) rescale (
        .clk,
        .sum(sums[way*SUM_BITS+:SUM_BITS]),
        .bias(bias_q),
        .relu(shift.relu_before),
        .shift(shift.shift),
        .next_shift(next_shift.shift),
        .ties_to_even(shift.ties_to_even),
        .toward_zero(shift.toward_zero),
        .out(rescaled)
    );

    hf_limit #(SUM_BITS, VALUE_BITS, DEEP) sum_limit (
        .clk,
        .valid(valid[2] && limit.keep[way]),
        .in(rescaled),
        .limit_bits(next_limit.sum_limit),
        .relu(limit.relu_after),
        .out(limited),
        .at_rail(at_rail[3*way])
    );

    if (HAS_TABLES) begin : g_table
      logic [LINE_BITS-1:0] line;

      hf_table #(
          .DEEP(DEEP),
          .VALUE_BITS(VALUE_BITS),
          .OUT_BITS(LINE_BITS),
          .OFFSET_BITS(OFFSET_BITS),
          .BASE_BITS(BASE_BITS),
          .SLOPE_BITS(SLOPE_BITS),
          .SHIFT(TABLE_SHIFT),
          .SEGMENTS(SEGMENTS),
          .FILE(SEGMENT_FILE),
          .STORED(SEGMENT_STORED),
          .CONSTANT(SEGMENT_CONSTANT)
      ) function_table (
          .clk,
          .load,
          .enable(look_up.looks_up),
          .centre(look_up.table_centre),
          .offset_bits(look_up.offset_bits),
          .in(limited),
          .out(line)
      );

      hf_limit #(LINE_BITS, VALUE_BITS, DEEP) table_limit (
          .clk,
          .valid(valid[4] && limit_line.keep[way]),
          .in(line),
          .limit_bits(next_line.table_limit),
          .relu(1'b0),
          .out(activated),
          .at_rail(at_rail[3*way+1])
      );
    end else begin : g_no_table
      assign activated = limited;
      assign at_rail[3*way+1] = 1'b0;
    end

    if (HAS_OPERANDS) begin : g_operand
      logic [VALUE_BITS-1:0] operand_q;
      logic [COMBINED_BITS-1:0] combined;

      always_ff @(posedge clk) operand_q <= operands[way*VALUE_BITS+:VALUE_BITS];

      hf_combine #(
          .VALUE_BITS(VALUE_BITS),
          .HAS_MULTIPLIER(HAS_MULTIPLIER),
          .DEEP(DEEP)
      ) combiner (
          .clk,
          .adds(combine.adds),
          .subtracts(combine.subtracts),
          .multiplies(combine.multiplies),
          .maximises(combine.maximises),
          .shift(combine.product_shift),
          .rounds(combine.product_rounds),
          .in(activated),
          .operand(operand_q),
          .out(combined)
      );

      hf_limit #(COMBINED_BITS, VALUE_BITS, DEEP) combine_limit (
          .clk,
          .valid(valid[6] && limit_combined.keep[way]),
          .in(combined),
          .limit_bits(next_combined.combine_limit),
          .relu(1'b0),
          .out(results[way*VALUE_BITS+:VALUE_BITS]),
          .at_rail(at_rail[3*way+2])
      );
    end else begin : g_no_operand
      assign results[way*VALUE_BITS+:VALUE_BITS] = activated;
      assign at_rail[3*way+2] = 1'b0;
    end

    assign write_values[way*VALUE_BITS+:VALUE_BITS] =
        EARLY_WRITE ? activated : results[way*VALUE_BITS+:VALUE_BITS];
  end

  assign {write_valid, write_group} = EARLY_WRITE ? {valid[5], combine} : {out_valid, out_group};
  assign saturated = |at_rail;

  wire unused_without_operands = ^{operands, load};
  wire unused_fields = ^{next_shift, next_limit, next_line, next_combined};
endmodule
