// The row's input and every layer's results. Written a group of WAYS at a time; read a word of
// TERMS by the array and, from a second copy, a group by the operand stage.
// Latency: one cycle for reads. The input starts at address zero, and never coincides with a write.
// Reset forgets a partial input.
module hf_values #(
    parameter int TERMS = 1,
    parameter int WAYS = 1,
    parameter int VALUE_BITS = 8,
    parameter int WORDS = 2,
    parameter int INPUT_GROUPS = 1,
    localparam int READ_BITS = $clog2(WORDS)
) (
    input  logic                        clk,
    input  logic                        rst,
    input  logic                        in_valid,
    input  logic [ WAYS*VALUE_BITS-1:0] in_values,
    input  logic                        ends_program,
    output logic [       READ_BITS-1:0] input_words,
    output logic                        input_complete,
    input  logic                        write,
    input  logic [                19:0] write_address,
    input  logic [ WAYS*VALUE_BITS-1:0] write_values,
    input  logic [       READ_BITS-1:0] read_address,
    output logic [TERMS*VALUE_BITS-1:0] values,
    input  logic [                19:0] operand_address,
    output logic [ WAYS*VALUE_BITS-1:0] operands
);
  localparam int BANKS = TERMS / WAYS;
  localparam int BANK_BITS = $clog2(BANKS);
  localparam int ADDRESS_BITS = READ_BITS + BANK_BITS;
  localparam int GROUP_BITS = WAYS * VALUE_BITS;

  logic [ADDRESS_BITS-1:0] input_q;

  wire writing = in_valid || write;
  wire [ADDRESS_BITS-1:0] address = in_valid ? input_q : write_address[ADDRESS_BITS-1:0];
  wire [GROUP_BITS-1:0] group = in_valid ? in_values : write_values;

  assign input_words = input_q[BANK_BITS+:READ_BITS];

  always_ff @(posedge clk) begin
    if (rst || ends_program) begin
      input_q <= '0;
      input_complete <= 1'b0;
    end else if (in_valid) begin
      input_q <= input_q + 1'b1;
      input_complete <= input_q == ADDRESS_BITS'(INPUT_GROUPS - 1);
    end
  end

  for (genvar bank = 0; bank < BANKS; bank++) begin : g_bank
    hf_memory #(
        .WIDTH(GROUP_BITS),
        .DEPTH(WORDS)
    ) memory (
        .clk,
        .write(writing && (address & ADDRESS_BITS'(BANKS - 1)) == ADDRESS_BITS'(bank)),
        .write_address(address[BANK_BITS+:READ_BITS]),
        .write_data(group),
        .read(1'b1),
        .read_address,
        .read_data(values[bank*GROUP_BITS+:GROUP_BITS])
    );
  end

  hf_memory #(
      .WIDTH(GROUP_BITS),
      .DEPTH(WORDS * BANKS)
  ) operand_copy (
      .clk,
      .write(writing),
      .write_address(address),
      .write_data(group),
      .read(1'b1),
      .read_address(operand_address[ADDRESS_BITS-1:0]),
      .read_data(operands)
  );

  wire unused_high_bits = ^{write_address, operand_address};
endmodule
