// A register that synthesis may not merge with its equals, so that each copy sits by its own loads.
// Latency: one cycle. There is no reset.
module hf_replica #(
    parameter int WIDTH = 1
) (
    input  logic             clk,
    input  logic [WIDTH-1:0] in,
    output logic [WIDTH-1:0] out
);
  (* keep *) always_ff @(posedge clk) out <= in;
endmodule
