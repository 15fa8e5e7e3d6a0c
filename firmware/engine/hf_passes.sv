// Reads the next pass's instruction when start is high, then repeats it once for each of its
// groups, with the addresses advancing. Latency: one cycle. Reset returns to the first pass.
module hf_passes #(
    parameter int PASSES = 1,
    parameter int GROUPS_PER_PASS = 1,
    parameter FILE = "",
    parameter logic [hf_program_pkg::PASS_BITS-1:0] STORED = 1,
    parameter logic [hf_program_pkg::PASS_BITS-1:0] CONSTANT = 0
) (
    input  logic                                 clk,
    input  logic [    hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                                 rst,
    input  logic                                 start,
    output logic                                 valid,
    output logic [hf_program_pkg::PASS_BITS-1:0] group_bits
);
  localparam int COUNTER_BITS = PASSES > 1 ? $clog2(PASSES) : 1;
  localparam int GROUP_BITS = GROUPS_PER_PASS > 1 ? $clog2(GROUPS_PER_PASS) : 1;

  hf_program_pkg::pass_t pass, group;
  logic [COUNTER_BITS-1:0] counter_q;
  logic [GROUP_BITS-1:0] group_q;

  wire is_last = GROUPS_PER_PASS == 1 || 10'(group_q) == pass.more_groups;
  wire [19:0] offset = GROUPS_PER_PASS == 1 ? 20'd0 : 20'(group_q);

  hf_rom #(
      .SECTION(hf_load_pkg::PASS),
      .WIDTH(hf_program_pkg::PASS_BITS),
      .DEPTH(PASSES),
      .FILE(FILE),
      .STORED(STORED),
      .CONSTANT(CONSTANT)
  ) passes (
      .clk,
      .load,
      .read(start),
      .address(counter_q),
      .data(pass)
  );

  always_comb begin
    group = pass;
    group.keep = is_last ? pass.keep : 16'hffff;
    group.bias_address = pass.bias_address + offset;
    group.operand_address = pass.operand_address + offset;
    group.write_address = pass.write_address + offset;
    group.ends_program = pass.ends_program && is_last;
  end
  assign group_bits = group;

  always_ff @(posedge clk) begin
    group_q <= start ? '0 : group_q + 1'b1;
    valid   <= start || (valid && !is_last);
    if (start) counter_q <= counter_q == COUNTER_BITS'(PASSES - 1) ? '0 : counter_q + 1'b1;
    if (rst) begin
      counter_q <= '0;
      valid <= 1'b0;
    end
  end
endmodule
