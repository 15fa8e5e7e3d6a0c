// A section of one entry. It starts from FILE. Latency: one cycle. There is no reset.
module hf_load_register #(
    parameter logic [3:0] SECTION = 0,
    parameter int WIDTH = 8,
    parameter FILE = ""
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    output logic [                WIDTH-1:0] value
);
  logic [WIDTH-1:0] words[0:0];
  logic [WIDTH-1:0] write_data;
  logic write, unused_address;

  initial $readmemh(FILE, words);

  hf_load_port #(SECTION, WIDTH, 1) load_port (
      .write_address(unused_address),
      .*
  );

  always @(posedge clk) if (write) words[0] <= write_data;

  assign value = words[0];
endmodule
