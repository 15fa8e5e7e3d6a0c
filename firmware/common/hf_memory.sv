// A memory with one write port and one read port. It starts from FILE, or from zeros.
// Latency: read_data follows read_address by one cycle, and holds while read is low.
// Reading a word in the cycle that writes it gives an undefined result. There is no reset.
module hf_memory #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 2,
    parameter FILE = "",
    localparam int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1
) (
    input  logic                    clk,
    input  logic                    write,
    input  logic [ADDRESS_BITS-1:0] write_address,
    input  logic [       WIDTH-1:0] write_data,
    input  logic                    read,
    input  logic [ADDRESS_BITS-1:0] read_address,
    output logic [       WIDTH-1:0] read_data
);
  (* no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];

  if (FILE != "") begin : g_image
    initial $readmemh(FILE, words);
  end else begin : g_zeros
    initial for (int i = 0; i < DEPTH; i++) words[i] = '0;
  end

  always @(posedge clk) begin
    if (write) words[write_address] <= write_data;
    if (read) read_data <= words[read_address];
  end
endmodule
