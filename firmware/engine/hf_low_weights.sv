// Bits FIRST to FIRST + BITS - 1 of every weight, for the first TILES words of hf_weights.
// In later words they are zero, and come from one further word, so no logic lies in the data's path.
// `data` is zero in all other bits. Latency: one cycle. There is no reset.
module hf_low_weights #(
    parameter int COUNT = 1,
    parameter int WEIGHT_BITS = 8,
    parameter int ADDRESS_BITS = 1,
    parameter int FIRST = 0,
    parameter int BITS = 0,
    parameter int TILES = 0,
    parameter FILE = ""
) (
    input  logic                         clk,
    input  logic                         write,
    input  logic [     ADDRESS_BITS-1:0] write_address,
    input  logic [COUNT*WEIGHT_BITS-1:0] write_data,
    input  logic [     ADDRESS_BITS-1:0] address,
    output logic [COUNT*WEIGHT_BITS-1:0] data
);
  if (BITS == 0) begin : g_absent
    assign data = '0;
    wire unused_inputs = ^{clk, write, write_address, write_data, address};
  end else begin : g_present
    localparam int OWN_ADDRESS_BITS = TILES > 0 ? $clog2(TILES + 1) : 1;
    localparam logic [ADDRESS_BITS-1:0] ZEROS = ADDRESS_BITS'(TILES);

    logic [COUNT*BITS-1:0] stored, written;

    hf_memory #(COUNT * BITS, TILES + 1, FILE) memory (
        .clk,
        .write,
        .write_address(OWN_ADDRESS_BITS'(write_address < ZEROS ? write_address : ZEROS)),
        .write_data(written),
        .read(1'b1),
        .read_address(OWN_ADDRESS_BITS'(address < ZEROS ? address : ZEROS)),
        .read_data(stored)
    );

    for (genvar i = 0; i < COUNT; i++) begin : g_weight
      assign written[i*BITS+:BITS] = write_data[i*WEIGHT_BITS+FIRST+:BITS];
      assign data[i*WEIGHT_BITS+:WEIGHT_BITS] = WEIGHT_BITS'(stored[i*BITS+:BITS]) << FIRST;
    end
    wire unused_other_bits = ^write_data;
  end
endmodule
