// Carries a group's instruction CYCLES further down the pipeline. Reset clears only valid.
module hf_stage #(
    parameter int CYCLES = 1
) (
    input  logic                                 clk,
    input  logic                                 rst,
    input  logic                                 in_valid,
    input  logic [hf_program_pkg::PASS_BITS-1:0] in,
    output logic                                 out_valid,
    output logic [hf_program_pkg::PASS_BITS-1:0] out
);
  hf_delay #(
      .WIDTH (1),
      .CYCLES(CYCLES)
  ) valid (
      .clk,
      .clear(rst),
      .in(in_valid),
      .out(out_valid)
  );

  hf_delay #(
      .WIDTH (hf_program_pkg::PASS_BITS),
      .CYCLES(CYCLES)
  ) instruction (
      .clk,
      .clear(1'b0),
      .in,
      .out
  );
endmodule
