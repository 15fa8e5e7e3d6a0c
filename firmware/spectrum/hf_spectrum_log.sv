// Keeps the signal's exponent, and makes features from the shifts that normalise the sum.
// A feature is a base-2 logarithm with LOG_FRACTION fraction bits, and holds during EMIT. No reset.
module hf_spectrum_log #(
    parameter int STAGES = 6,
    parameter int FRACTION = 24,
    parameter int LOG_FRACTION = 14,
    parameter int SCALE_SHIFTS = 45,
    parameter int LOAD_SHIFT = 3
) (
    input  logic        clk,
    input  logic        tick,
    input  logic [ 3:0] step,
    input  logic [ 3:0] measured,
    input  logic [ 1:0] signal,
    input  logic        opening,
    input  logic        done,
    input  logic        shifting,
    input  logic        is_normal,
    output logic [ 5:0] shifts,
    output logic [31:0] feature
);
  localparam int BITS = LOG_FRACTION + 10;
  localparam int TOP = 2 * FRACTION - 1;

  logic [7:0] gain_q;  // log2 of the signal, over its true value in units of full scale
  logic [LOG_FRACTION-1:0] digits_q;
  logic signed [BITS-1:0] power_q, value;
  logic [9:0] offset;

  wire in_scale = step == hf_spectrum_pkg::SCALE;
  wire counts = in_scale || step == hf_spectrum_pkg::NORMALISE;
  wire signed [BITS-1:0] log = {offset - 10'(shifts), digits_q};
  wire signed [BITS-1:0] gain = {2'b0, gain_q, LOG_FRACTION'(0)};

  assign feature = 32'(value);

  always_comb begin
    case (measured)
      hf_spectrum_pkg::POWER: offset = 10'(TOP - STAGES);
      hf_spectrum_pkg::FOURTH: offset = 10'(TOP + 2 * FRACTION - STAGES);
      hf_spectrum_pkg::PEAK: offset = 10'(TOP + 2 * FRACTION);
      default: offset = 10'(TOP + STAGES - 1) - {1'b0, gain_q, 1'b0};
    endcase
  end

  always_comb begin
    case (measured)
      hf_spectrum_pkg::POWER: value = (log >>> 1) - gain;
      hf_spectrum_pkg::FOURTH: value = log - (power_q <<< 1);
      hf_spectrum_pkg::PEAK: value = ((log >>> 1) - power_q) >>> 1;
      default: value = log;
    endcase
  end

  always_ff @(posedge clk) begin
    if (tick && shifting) begin
      digits_q <= {digits_q[LOG_FRACTION-2:0], is_normal};
      if (counts && !is_normal) shifts <= shifts + 1'b1;
    end
    if (counts && opening) shifts <= in_scale ? 6'(2 * FRACTION - 2 - SCALE_SHIFTS) : '0;
    if (done && step == hf_spectrum_pkg::LOAD)
      gain_q <= (signal == hf_spectrum_pkg::SAMPLES ? 8'd23
          : signal == hf_spectrum_pkg::CARRIER ? gain_q : (gain_q << 1) - 8'(FRACTION + 1))
          + 8'(shifts[5:1]) - 8'(LOAD_SHIFT);
    if (step == hf_spectrum_pkg::EMIT && measured == hf_spectrum_pkg::POWER) power_q <= log;
  end
endmodule
