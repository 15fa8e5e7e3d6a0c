// A piecewise-linear function: (base + slope * offset) >> SHIFT, where the high bits of the value
// choose the segment and the low ones are the offset. With enable low the value passes through.
// Latency: three cycles; out is then one adder away from registers. There is no reset.
// With DEEP it is five cycles, and out is a register.
// Throughput: a signed result per cycle.
module hf_table #(
    parameter bit DEEP = 0,
    parameter int VALUE_BITS = 8,
    parameter int OUT_BITS = 9,
    parameter int OFFSET_BITS = 1,
    parameter int BASE_BITS = 8,
    parameter int SLOPE_BITS = 8,
    parameter int SHIFT = 0,
    parameter int SEGMENTS = 2,
    parameter FILE = "",
    parameter logic [BASE_BITS+SLOPE_BITS-1:0] STORED = 1,
    parameter logic [BASE_BITS+SLOPE_BITS-1:0] CONSTANT = 0
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             enable,
    input  logic [                     15:0] centre,
    input  logic [                      5:0] offset_bits,
    input  logic signed [VALUE_BITS-1:0] in,
    output logic signed [  OUT_BITS-1:0] out
);
  localparam int ADDRESS_BITS = $clog2(SEGMENTS);
  localparam int LINE_BITS = OUT_BITS + SHIFT;

  wire signed [VALUE_BITS-1:0] segment = in >>> offset_bits;
  logic [ADDRESS_BITS-1:0] address_q;
  logic [OFFSET_BITS-1:0] offset_q;
  logic signed [OFFSET_BITS:0] late_offset_q;
  logic signed [BASE_BITS-1:0] base, base_q;
  logic signed [SLOPE_BITS-1:0] slope;
  logic signed [SLOPE_BITS+OFFSET_BITS:0] rise_q;
  logic signed [VALUE_BITS-1:0] unchanged;
  logic enabled;

  hf_rom #(
      .SECTION(hf_load_pkg::SEGMENT),
      .WIDTH(BASE_BITS + SLOPE_BITS),
      .DEPTH(SEGMENTS),
      .FILE(FILE),
      .STORED(STORED),
      .CONSTANT(CONSTANT)
  ) segments (
      .clk,
      .load,
      .read(1'b1),
      .address(address_q),
      .data({slope, base})
  );

  hf_delay #(
      .WIDTH (VALUE_BITS + 1),
      .CYCLES(3 + int'(DEEP))
  ) bypass (
      .clk,
      .clear(1'b0),
      .in({enable, in}),
      .out({enabled, unchanged})
  );

  always_ff @(posedge clk) begin
    address_q <= ADDRESS_BITS'(segment) + ADDRESS_BITS'(centre);
    offset_q <= in[OFFSET_BITS-1:0] & ~({OFFSET_BITS{1'b1}} << offset_bits);
    late_offset_q <= {1'b0, offset_q};
  end

  hf_delay #(BASE_BITS, 1 + int'(DEEP)) base_line (clk, 1'b0, base, base_q);

  if (DEEP) begin : g_deep
    hf_multiply #(SLOPE_BITS, OFFSET_BITS + 1) multiplier (clk, slope, late_offset_q, rise_q);
  end else begin : g_shallow
    always_ff @(posedge clk) rise_q <= slope * late_offset_q;
  end

  wire signed [LINE_BITS-1:0] line = LINE_BITS'(base_q) + LINE_BITS'(rise_q);
  wire [OUT_BITS-1:0] result = enabled ? line[SHIFT+:OUT_BITS] : OUT_BITS'(unchanged);

  hf_delay #(OUT_BITS, int'(DEEP)) result_register (clk, 1'b0, result, out);

  wire unused_bits = ^{segment, centre, line, rise_q};
endmodule
