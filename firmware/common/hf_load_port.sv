// Turns one section of the load bus into a memory's write port. Every port shifts in every bit, so
// synthesis merges their registers. Latency: none from an entry's last bit. There is no reset.
module hf_load_port #(
    parameter logic [3:0] SECTION = 0,
    parameter int WIDTH = 8,
    parameter int ADDRESS_BITS = 1
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    output logic                             write,
    output logic [         ADDRESS_BITS-1:0] write_address,
    output logic [                WIDTH-1:0] write_data
);
  hf_load_pkg::load_t bus;
  logic [WIDTH-1:0] earlier_q;

  assign bus = load;
  assign write = bus.write && bus.section == SECTION;
  assign write_address = bus.address[ADDRESS_BITS-1:0];
  assign write_data = WIDTH'({earlier_q, bus.data});

  always_ff @(posedge clk) if (bus.shift) earlier_q <= write_data;

  wire unused_high_bits = ^{bus, earlier_q};
endmodule
