// A memory that either reads or writes in a cycle, and has no initial contents. That is all that
// the large RAMs of an iCE40 UltraPlus can do.
// Latency: one cycle. read_data is undefined after a write. There is no reset.
module hf_single_port #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 2
) (
    input  logic                     clk,
    input  logic                     write,
    input  logic [$clog2(DEPTH)-1:0] address,
    input  logic [        WIDTH-1:0] write_data,
    output logic [        WIDTH-1:0] read_data
);
  (* single_port *) logic [WIDTH-1:0] words[0:DEPTH-1];

  always @(posedge clk) begin
    if (write) words[address] <= write_data;
    else read_data <= words[address];
  end
endmodule
