// The weight memory: TILES words of COUNT weights, which a field update writes whole.
// Words are in order of precision. Up to four shorter memories each hold some low bits of the
// leading words, lowest bits first, and the main memory holds the high bits of all.
// Latency: one cycle. There is no reset.
module hf_weights #(
    parameter int COUNT = 1,
    parameter int WEIGHT_BITS = 8,
    parameter int TILES = 2,
    parameter HIGH_FILE = "",
    parameter int LOW0_BITS = 0,
    parameter int LOW0_TILES = 0,
    parameter LOW0_FILE = "",
    parameter int LOW1_BITS = 0,
    parameter int LOW1_TILES = 0,
    parameter LOW1_FILE = "",
    parameter int LOW2_BITS = 0,
    parameter int LOW2_TILES = 0,
    parameter LOW2_FILE = "",
    parameter int LOW3_BITS = 0,
    parameter int LOW3_TILES = 0,
    parameter LOW3_FILE = "",
    parameter int TAIL_TILES = 0,
    parameter TAIL_FILE = "",
    localparam int ADDRESS_BITS = TILES > 1 ? $clog2(TILES) : 1
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic [         ADDRESS_BITS-1:0] address,
    output logic [    COUNT*WEIGHT_BITS-1:0] data
);
  localparam int FIRST1 = LOW0_BITS, FIRST2 = FIRST1 + LOW1_BITS, FIRST3 = FIRST2 + LOW2_BITS;
  localparam int LOW_BITS = FIRST3 + LOW3_BITS, HIGH_BITS = WEIGHT_BITS - LOW_BITS;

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
    logic [COUNT*WEIGHT_BITS-1:0] low0, low1, low2, low3, top;

    hf_low_weights #(
        COUNT, WEIGHT_BITS, ADDRESS_BITS, 0, LOW0_BITS, LOW0_TILES, LOW0_FILE
    ) low0_memory (.data(low0), .*);
    hf_low_weights #(
        COUNT, WEIGHT_BITS, ADDRESS_BITS, FIRST1, LOW1_BITS, LOW1_TILES, LOW1_FILE
    ) low1_memory (.data(low1), .*);
    hf_low_weights #(
        COUNT, WEIGHT_BITS, ADDRESS_BITS, FIRST2, LOW2_BITS, LOW2_TILES, LOW2_FILE
    ) low2_memory (.data(low2), .*);
    hf_low_weights #(
        COUNT, WEIGHT_BITS, ADDRESS_BITS, FIRST3, LOW3_BITS, LOW3_TILES, LOW3_FILE
    ) low3_memory (.data(low3), .*);

    for (genvar i = 0; i < COUNT; i++) begin : g_weight
      assign high_written[i*HIGH_BITS+:HIGH_BITS] = write_data[i*WEIGHT_BITS+LOW_BITS+:HIGH_BITS];
      assign top[i*WEIGHT_BITS+:WEIGHT_BITS] = {high[i*HIGH_BITS+:HIGH_BITS], LOW_BITS'(0)};
    end
    assign data = top | low3 | low2 | low1 | low0;
  end
endmodule
