// Delays a word by CYCLES, which may be zero. clear empties the line; tie it low for data.
module hf_delay #(
    parameter int WIDTH  = 1,
    parameter int CYCLES = 1
) (
    input  logic             clk,
    input  logic             clear,
    input  logic [WIDTH-1:0] in,
    output logic [WIDTH-1:0] out
);
  for (genvar i = 0; i <= CYCLES; i++) begin : g_stage
    logic [WIDTH-1:0] word;
    if (i == 0) begin : g_input
      assign word = in;
    end else begin : g_register
      always_ff @(posedge clk) word <= clear ? '0 : g_stage[i-1].word;
    end
  end

  assign out = g_stage[CYCLES].word;

  wire unused_without_stages = clk & clear;
endmodule
