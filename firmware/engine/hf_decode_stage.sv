// An hf_stage that also shows its instruction AHEAD cycles before the end.
// Latency: CYCLES. Reset clears only out_valid.
module hf_decode_stage #(
    parameter int CYCLES = 1,
    parameter int AHEAD = 0
) (
    input  logic                                 clk,
    input  logic                                 rst,
    input  logic                                 in_valid,
    input  logic [hf_program_pkg::PASS_BITS-1:0] in,
    output logic                                 out_valid,
    output logic [hf_program_pkg::PASS_BITS-1:0] next,
    output logic [hf_program_pkg::PASS_BITS-1:0] out
);
  logic next_valid;

  hf_stage #(CYCLES - AHEAD) to_next (clk, rst, in_valid, in, next_valid, next);
  hf_stage #(AHEAD) to_out (clk, rst, next_valid, next, out_valid, out);
endmodule
