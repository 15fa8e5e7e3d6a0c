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
  hf_delay #(1, CYCLES) valid (clk, rst, in_valid, out_valid);
  hf_delay #(hf_program_pkg::PASS_BITS, CYCLES) instruction (clk, 1'b0, in, out);
endmodule
