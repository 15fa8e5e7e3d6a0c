// A memory that only a field update writes. It stores the bits marked in STORED; the others come
// from CONSTANT, so synthesis removes the logic for whatever a design never varies.
// Latency: one cycle. data holds while read is low. There is no reset.
module hf_rom #(
    parameter logic [3:0] SECTION = 0,
    parameter int WIDTH = 8,
    parameter int DEPTH = 2,
    parameter FILE = "",
    parameter logic [WIDTH-1:0] STORED = ~(WIDTH'(0)),
    parameter logic [WIDTH-1:0] CONSTANT = 0,
    localparam int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             read,
    input  logic [         ADDRESS_BITS-1:0] address,
    output logic [                WIDTH-1:0] data
);
  function automatic integer stored_below(input integer position);
    stored_below = 0;
    for (integer i = 0; i < position; i++) if (STORED[i]) stored_below = stored_below + 1;
  endfunction

  localparam int STORED_BITS = &STORED ? WIDTH : stored_below(WIDTH);

  logic [STORED_BITS-1:0] stored, write_data;
  logic [ADDRESS_BITS-1:0] write_address;
  logic write;

  hf_load_port #(SECTION, STORED_BITS, ADDRESS_BITS) load_port (.*);

  hf_memory #(
      .WIDTH(STORED_BITS),
      .DEPTH(DEPTH),
      .FILE (FILE)
  ) memory (
      .clk,
      .write,
      .write_address,
      .write_data,
      .read,
      .read_address(address),
      .read_data(stored)
  );

  if (STORED_BITS == WIDTH) begin : g_whole
    assign data = stored;
  end else begin : g_scattered
    for (genvar i = 0; i < WIDTH; i++) begin : g_bit
      if (STORED[i]) begin : g_stored
        localparam int POSITION = stored_below(i);
        assign data[i] = stored[POSITION];
      end else begin : g_constant
        assign data[i] = CONSTANT[i];
      end
    end
  end
endmodule
