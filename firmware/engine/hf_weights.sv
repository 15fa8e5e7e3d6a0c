// The weight memory: TILES words of COUNT weights, which a field update writes whole.
// Only the first FINE_TILES words store each weight's LOW_BITS lowest bits. In the others they are
// zero, and come from one further word of the short memory, so no logic lies in the data's path.
// Latency: one cycle. There is no reset.
module hf_weights #(
    parameter int COUNT = 1,
    parameter int WEIGHT_BITS = 8,
    parameter int LOW_BITS = 0,
    parameter int TILES = 2,
    parameter int FINE_TILES = 0,  // fewer than TILES
    parameter HIGH_FILE = "",
    parameter LOW_FILE = "",
    parameter int TAIL_TILES = 0,
    parameter TAIL_FILE = "",
    localparam int ADDRESS_BITS = TILES > 1 ? $clog2(TILES) : 1
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic [         ADDRESS_BITS-1:0] address,
    output logic [    COUNT*WEIGHT_BITS-1:0] data
);
  localparam int HIGH_BITS = WEIGHT_BITS - LOW_BITS;

  logic write;
  logic [ADDRESS_BITS-1:0] write_address;
  logic [COUNT*WEIGHT_BITS-1:0] write_data;
  logic [COUNT*HIGH_BITS-1:0] high, high_written;

  hf_load_port #(hf_load_pkg::TILE, COUNT * WEIGHT_BITS, ADDRESS_BITS) load_port (.*);

  hf_tailed_memory #(
      .WIDTH(COUNT * HIGH_BITS),
      .DEPTH(TILES),
      .TAIL(TAIL_TILES),
      .FILE(HIGH_FILE),
      .TAIL_FILE(TAIL_FILE)
  ) high_memory (
      .clk,
      .write,
      .write_address,
      .write_data(high_written),
      .read_address(address),
      .read_data(high)
  );

  if (LOW_BITS == 0) begin : g_whole
    assign high_written = write_data;
    assign data = high;
  end else begin : g_split
    localparam int LOW_ADDRESS_BITS = FINE_TILES > 0 ? $clog2(FINE_TILES + 1) : 1;
    localparam logic [ADDRESS_BITS-1:0] ZEROS = ADDRESS_BITS'(FINE_TILES);

    logic [COUNT*LOW_BITS-1:0] low, low_written;

    hf_memory #(
        .WIDTH(COUNT * LOW_BITS),
        .DEPTH(FINE_TILES + 1),
        .FILE (LOW_FILE)
    ) low_memory (
        .clk,
        .write,
        .write_address(LOW_ADDRESS_BITS'(write_address < ZEROS ? write_address : ZEROS)),
        .write_data(low_written),
        .read(1'b1),
        .read_address(LOW_ADDRESS_BITS'(address < ZEROS ? address : ZEROS)),
        .read_data(low)
    );

    for (genvar i = 0; i < COUNT; i++) begin : g_weight
      assign high_written[i*HIGH_BITS+:HIGH_BITS] = write_data[i*WEIGHT_BITS+LOW_BITS+:HIGH_BITS];
      assign low_written[i*LOW_BITS+:LOW_BITS] = write_data[i*WEIGHT_BITS+:LOW_BITS];
      assign data[i*WEIGHT_BITS+:WEIGHT_BITS] = {
        high[i*HIGH_BITS+:HIGH_BITS], low[i*LOW_BITS+:LOW_BITS]
      };
    end
  end
endmodule
