// Holds the samples of a window, and gives its features one word at a time, channel by channel.
// A sample is 24 bits, under a bit that marks it bad. A channel that clips, or is so quiet that it
// takes QUIET_SHIFTS to scale, gives the largest word for every feature. invalid means that a sample
// was bad or a channel constant.
// Timing: start only while idle, with the window's first place in base. A tick is one cycle, or
// five if FOLDED. Reset abandons the window.
module hf_spectrum_unit #(
    parameter int CHANNELS = 1,
    parameter int STAGES = 6,
    parameter int BITS = 25,
    parameter int LOG_FRACTION = 14,
    parameter int ENERGY_TOP = 51,
    parameter int LOAD_SHIFT = 3,
    parameter int BANDS = 1,
    parameter int ENVELOPE_BANDS = 0,
    parameter int ENVELOPE_TOP = 0,
    parameter int CARRIER_FIRST = 0,
    parameter int CARRIER_LAST = 0,
    parameter logic [63:0] QUIET_SHIFTS = {8{8'hff}},  // a byte for each channel
    parameter bit HAS_ORDERS = 0,
    parameter bit HAS_STATISTICS = 0,
    parameter bit FOLDED = 0,
    parameter TABLE_FILE = "",
    localparam int CHANNEL_BITS = $clog2(CHANNELS + 1)
) (
    input  logic                    clk,
    input  logic                    rst,
    input  logic                    sample_write,
    output logic                    sample_ready,
    input  logic [CHANNEL_BITS-1:0] sample_channel,
    input  logic [        STAGES:0] sample_place,
    input  logic [            24:0] sample,
    input  logic                    start,
    output logic                    idle,
    input  logic [        STAGES:0] base,
    input  logic [            23:0] speed,
    output logic [            31:0] word,
    output logic                    word_valid,
    input  logic                    word_ready,
    output logic                    invalid
);
  localparam int FRACTION = BITS - 1;
  localparam int SCALE_SHIFTS = ENERGY_TOP - 2 * LOAD_SHIFT;
  localparam int EDGE_BITS = $clog2(BANDS + ENVELOPE_BANDS + 2);
  localparam int POWERS = ((1 << (STAGES - 2)) + 32) / 32 * 32;
  localparam int TABLE_DEPTH = POWERS + 32 + BANDS + ENVELOPE_BANDS + 2;
  localparam int TABLE_BITS = $clog2(TABLE_DEPTH);

  logic [2:0] phase;
  logic [3:0] step, measured;
  logic [1:0] signal, term;
  logic [CHANNEL_BITS-1:0] channel;
  logic [STAGES-1:0] index, read_index, write_index, last_bin;
  logic [STAGES-2:0] column_mask;
  logic [EDGE_BITS-1:0] edge_number;
  logic [TABLE_BITS-1:0] table_address;
  logic [5:0] shifts;
  logic [BITS-1:0] data, value, result, peak_q;
  logic [BITS-2:0] entry;
  logic [BITS+1:0] whole;
  logic [31:0] feature;
  logic area, issuing, opening, closing, done, from_ring, read_area, write;
  logic multiply, negate, restart, shift, store, has_value, is_nonzero, shifting, is_normal;
  logic clipped_q, varies_q;

  wire tick = !FOLDED || phase == hf_spectrum_pkg::LAST_PHASE;
  wire [4:0] exponent = shifts[5:1];
  wire in_mean = step == hf_spectrum_pkg::MEAN;
  wire in_edge = HAS_ORDERS && step == hf_spectrum_pkg::EDGE;

  assign idle = step == hf_spectrum_pkg::IDLE;
  assign word = clipped_q ? 32'h7fff_ffff : feature;

  always_comb begin
    value = from_ring ? BITS'($signed(data[23:0])) : data;
    if (in_edge) value = BITS'($signed(speed));
    if (HAS_STATISTICS && step == hf_spectrum_pkg::PEAK) value = peak_q;
  end

  if (HAS_ORDERS) begin : g_orders
    always_ff @(posedge clk)
      if (done && in_edge)
        last_bin <= whole[BITS+1] ? '0 : whole[BITS:STAGES] != 0 ? '1 : whole[STAGES-1:0];
  end else begin : g_hertz
    assign last_bin = entry[STAGES-1:0];
    wire unused_whole = ^whole;
  end

  always_ff @(posedge clk) begin
    phase <= tick || rst ? '0 : phase + 1'b1;
    if (in_mean && opening) {clipped_q, varies_q, peak_q} <= '0;
    if (tick && has_value && in_mean) begin
      if (data[24]) invalid <= 1'b1;
      if (data[22:16] == {7{!data[23]}}) clipped_q <= 1'b1;
    end
    if (is_nonzero && step == hf_spectrum_pkg::ENERGY) varies_q <= 1'b1;
    if (step == hf_spectrum_pkg::SCALE && !varies_q) invalid <= 1'b1;
    if (step == hf_spectrum_pkg::LOAD && from_ring && 8'(shifts) >= QUIET_SHIFTS[8*channel+:8])
      clipped_q <= 1'b1;
    if (write && step == hf_spectrum_pkg::SQUARE && result > peak_q) peak_q <= result;
    if (start) invalid <= 1'b0;
  end

  hf_spectrum_steps #(
      .CHANNELS(CHANNELS),
      .STAGES(STAGES),
      .FRACTION(FRACTION),
      .LOG_FRACTION(LOG_FRACTION),
      .SCALE_SHIFTS(SCALE_SHIFTS),
      .BANDS(BANDS),
      .ENVELOPE_BANDS(ENVELOPE_BANDS),
      .ENVELOPE_TOP(ENVELOPE_TOP),
      .HAS_ORDERS(HAS_ORDERS),
      .HAS_STATISTICS(HAS_STATISTICS),
      .DRAIN(FOLDED ? 4 : 5)
  ) steps (
      .*
  );

  hf_spectrum_operands #(
      .STAGES(STAGES),
      .FRACTION(FRACTION),
      .CARRIER_FIRST(CARRIER_FIRST),
      .CARRIER_LAST(CARRIER_LAST),
      .POWERS(POWERS),
      .EDGE_BITS(EDGE_BITS),
      .TABLE_BITS(TABLE_BITS)
  ) operands (
      .*
  );

  hf_spectrum_store #(CHANNELS, STAGES, BITS, FOLDED) signals (
      .write_place({!area, write_index}),
      .read_place((from_ring ? base : {read_area, STAGES'(0)}) + {1'b0, read_index}),
      .*
  );

  hf_memory #(FRACTION, TABLE_DEPTH, TABLE_FILE) coefficients (
      .clk,
      .write(1'b0),
      .write_address(TABLE_BITS'(0)),
      .write_data(FRACTION'(0)),
      .read(tick),
      .read_address(table_address),
      .read_data(entry)
  );

  hf_spectrum_sum #(BITS, STAGES, ENERGY_TOP, LOAD_SHIFT, FOLDED) sum (.*);

  hf_spectrum_log #(STAGES, FRACTION, LOG_FRACTION, SCALE_SHIFTS, LOAD_SHIFT) logarithm (.*);
endmodule
