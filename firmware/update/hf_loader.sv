// Takes an image in 32-bit words, lowest bit first, and writes its sections to their memories.
// The sizes are fixed here, so an image that is short, long, damaged or for other hardware never
// leaves the state INTACT.
// Throughput: a bit per cycle; no word may come while stall is high. The state outlives reset, as
// the memories do, and reset ends a load as INCOMPLETE.
module hf_loader #(
    parameter logic [31:0] HARDWARE_ID = 0,
    // One less than each section's width and depth, the first section in the low bits.
    parameter logic [16*hf_load_pkg::SECTIONS-1:0] LAST_BITS = 0,
    parameter logic [24*hf_load_pkg::SECTIONS-1:0] LAST_ADDRESSES = 0,
    parameter int BIT_BITS = 6,
    parameter int ADDRESS_BITS = 1
) (
    input  logic                             clk,
    input  logic                             rst,
    input  logic                             start,
    input  logic                             word_valid,
    input  logic [                     31:0] word,
    output logic                             stall,
    output logic [hf_load_pkg::BUS_BITS-1:0] load,
    output logic                             intact,
    output logic [                      2:0] state
);
  localparam logic [2:0] INTACT = 1, LOADING = 2, WRONG_HARDWARE = 3, BAD_CHECKSUM = 4;
  localparam logic [2:0] INCOMPLETE = 5;

  hf_load_pkg::load_t bus;
  logic [31:0] word_q, unused_crc;
  logic [4:0] position_q;
  logic [3:0] section_q;
  logic [BIT_BITS-1:0] bit_q, last_bit;
  logic [ADDRESS_BITS-1:0] address_q, last_address;
  logic shifting_q, ended_q, is_whole;

  initial state = INTACT;

  always_comb begin
    {last_bit, last_address} = '0;
    for (int i = 0; i < hf_load_pkg::SECTIONS; i++)
      if (section_q == 4'(i))
        {last_bit, last_address} = {LAST_BITS[16*i+:BIT_BITS], LAST_ADDRESSES[24*i+:ADDRESS_BITS]};
  end

  wire loading = state == LOADING;
  wire shift = loading && shifting_q;
  wire ends_entry = shift && bit_q == last_bit;
  wire ends_section = ends_entry && address_q == last_address;

  always_comb begin
    bus.shift = shift;
    bus.data = word_q[0];
    bus.write = ends_entry;
    bus.section = section_q;
    bus.address = 24'(address_q);
  end

  assign load   = bus;
  assign intact = state == INTACT;
  assign stall  = shifting_q || ended_q;

  hf_crc #(1) checksum (
      .clk,
      .restart(!loading),
      .step(shift),
      .data(word_q[0]),
      .crc(unused_crc),
      .is_whole
  );

  // A second start passes through INCOMPLETE, which clears the counters and the checksum.
  logic starting_q;

  always_ff @(posedge clk) begin
    word_q <= word_valid ? word : word_q >> 1;
    position_q <= word_valid ? '0 : position_q + 1'b1;
    shifting_q <= !rst && (word_valid || (shifting_q && !(&position_q)));
    starting_q <= !rst && start;
    ended_q <= ends_section && section_q == hf_load_pkg::CHECKSUM;
    if (shift) bit_q <= ends_entry ? '0 : bit_q + 1'b1;
    if (ends_entry) address_q <= ends_section ? '0 : address_q + 1'b1;
    if (ends_section) section_q <= section_q + 1'b1;
    if (!loading) {bit_q, address_q, section_q} <= '0;
  end

  always @(posedge clk) begin
    if (rst) state <= loading ? INCOMPLETE : state;
    else if (start || (word_valid && intact)) state <= INCOMPLETE;
    else if (starting_q) state <= LOADING;
    else if (loading && ended_q) state <= is_whole ? INTACT : BAD_CHECKSUM;
    else if (shift && section_q == hf_load_pkg::HARDWARE && word_q[0] != HARDWARE_ID[~position_q])
      state <= WRONG_HARDWARE;
  end
endmodule
