// One multiplier and one accumulator, which do all of the front end's arithmetic.
// Values and the table's entries are fractions of BITS - 1 bits. A butterfly's first two terms
// leave the turned value in the sum, and its third gives both results.
// Latency: the operands follow their controls by a tick, and a result is stored three ticks after
// that, or two if FOLDED. Reset drops the results in flight.
module hf_spectrum_sum #(
    parameter int BITS = 25,
    parameter int STAGES = 6,
    parameter int ENERGY_TOP = 51,
    parameter int LOAD_SHIFT = 3,
    parameter bit FOLDED = 0
) (
    input  logic              clk,
    input  logic              rst,
    input  logic              tick,
    input  logic [       2:0] phase,
    input  logic [       3:0] step,
    input  logic              done,
    input  logic              multiply,
    input  logic              negate,
    input  logic              restart,
    input  logic              shift,
    input  logic              store,
    input  logic [  BITS-1:0] value,
    input  logic [  BITS-2:0] entry,
    output logic              has_value,
    output logic              is_nonzero,     // the value less the mean, a tick later
    output logic              shifting,
    output logic              is_normal,      // so the sum does not shift
    output logic [  BITS+1:0] whole,          // the sum without the 23 fraction bits of an order
    output logic              write,
    output logic [STAGES-1:0] write_index,
    output logic [  BITS-1:0] result
);
  localparam int FRACTION = BITS - 1;
  localparam int SUM_BITS = ENERGY_TOP < 2 * BITS ? 2 * BITS : ENERGY_TOP + 1;
  localparam int TO_SUM = FOLDED ? 2 : 3;

  logic signed [BITS-1:0] x_q, y_q;
  logic signed [2*BITS-1:0] product;
  logic [SUM_BITS-1:0] sum_q;
  logic [BITS-1:0] minus_mean_q;  // less one
  logic [BITS-1:0] difference_q;
  logic [TO_SUM-1:0] restart_q, shift_q;
  logic [TO_SUM:0] store_q;
  logic [STAGES-1:0] written_q;
  logic negate_q, second_q;

  wire in_stage = step == hf_spectrum_pkg::STAGE;
  wire in_load = step == hf_spectrum_pkg::LOAD;
  wire in_mean = step == hf_spectrum_pkg::MEAN;
  wire weighs = in_mean || in_stage || step == hf_spectrum_pkg::HANN;
  wire uses_table = weighs || in_load || step == hf_spectrum_pkg::EDGE;
  wire rounds = weighs || step == hf_spectrum_pkg::SQUARE;

  wire [BITS-1:0] centred = value + minus_mean_q + 1'b1;
  wire [BITS-1:0] rounded = sum_q[FRACTION+:BITS];
  wire [SUM_BITS-1:0] kept = restart_q[TO_SUM-1] ? SUM_BITS'(rounds) << (FRACTION - 1)
      : shifting && !is_normal ? sum_q << 1 : sum_q;

  assign is_nonzero = x_q != 0;
  assign shifting = shift_q[TO_SUM-1];
  assign is_normal = step == hf_spectrum_pkg::SCALE ? sum_q[ENERGY_TOP] : sum_q[2*FRACTION-1];
  assign whole = sum_q[23+:BITS+2];
  assign write = store_q[TO_SUM] || second_q;
  assign write_index = in_stage ? {written_q[0], written_q[STAGES-1:1]} : written_q;
  assign result = second_q ? difference_q : in_load ? sum_q[LOAD_SHIFT+:BITS] : rounded;

  if (FOLDED) begin : g_folded
    hf_folded_multiplier #(BITS) multiplier (
        .clk,
        .phase,
        .x(x_q),
        .y(y_q),
        .product
    );
  end else begin : g_whole
    always_ff @(posedge clk) product <= x_q * y_q;
    wire unused_phase = ^phase;
  end

  always_ff @(posedge clk) begin
    if (tick) begin
      {has_value, negate_q} <= {multiply, negate};
      restart_q <= {restart_q[TO_SUM-2:0], restart};
      shift_q <= {shift_q[TO_SUM-2:0], shift};
      store_q <= {store_q[TO_SUM-1:0], store};
      second_q <= store_q[TO_SUM] && in_stage;
      x_q <= has_value ? centred : '0;
      y_q <= !has_value ? '0 : uses_table ? {1'b0, entry} ^ {BITS{negate_q}} : centred;
      sum_q <= kept + SUM_BITS'(product);
      if (store_q[TO_SUM-1])
        difference_q <= product[FRACTION+:BITS] - rounded + BITS'(product[FRACTION-1]);
      if (write) written_q <= written_q + 1'b1;
    end
    if (done) begin
      written_q <= '0;
      if (in_mean) minus_mean_q <= ~rounded;
      if (in_load || step == hf_spectrum_pkg::IDLE) minus_mean_q <= '1;
    end
    if (rst) {has_value, store_q, second_q} <= '0;
  end
endmodule
