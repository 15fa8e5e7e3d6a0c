// Each regime's threshold and warning level, for the score and for the registers. One read port
// serves the four copies in turn.
// Latency: up to 5 cycles; stall covers that after a write or a new selection. Reset leaves written
// levels as they are. An absent regime reads as zero.
// Levels and scores are unsigned.
module hf_levels #(
    parameter int REGIMES = 1,
    parameter FILE = "",
    localparam int REGIME_BITS = REGIMES > 1 ? $clog2(REGIMES) : 1
) (
    input  logic                             clk,
    input  logic                             rst,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic [          REGIME_BITS-1:0] regime,
    input  logic [                     31:0] score,
    output logic                             above_threshold,
    output logic                             above_warning,
    input  logic [                      7:0] regime_select,
    input  logic                             regime_select_written,
    output logic [                     31:0] threshold_value,
    input  logic                             threshold_value_write,
    input  logic [                     31:0] threshold_value_next,
    output logic [                     31:0] warning_value,
    input  logic                             warning_value_write,
    input  logic [                     31:0] warning_value_next,
    output logic                             stall
);
  localparam int ADDRESS_BITS = $clog2(2 * REGIMES);

  logic [ADDRESS_BITS-1:0] load_address;
  logic [31:0] load_data, level, threshold, warning_level;
  logic [2:0] settling_q;
  logic [1:0] turn_q;
  logic loads, collided_q;

  wire exists = 32'(regime_select) < REGIMES;
  wire [REGIME_BITS-1:0] selected = regime_select[REGIME_BITS-1:0];
  wire sets = !rst && exists && (threshold_value_write || warning_value_write);
  wire [31:0] setting = warning_value_write ? warning_value_next : threshold_value_next;

  assign stall = settling_q != 0;
  assign above_threshold = score > threshold;
  assign above_warning = score > warning_level;

  hf_load_port #(hf_load_pkg::LEVEL, 32, ADDRESS_BITS) load_port (
      .write(loads),
      .write_address(load_address),
      .write_data(load_data),
      .*
  );

  hf_memory #(
      .WIDTH(32),
      .DEPTH(2 * REGIMES),
      .FILE (FILE)
  ) levels (
      .clk,
      .write(loads || sets),
      .write_address(loads ? load_address : ADDRESS_BITS'({selected, warning_value_write})),
      .write_data(loads ? load_data : setting),
      .read(1'b1),
      .read_address(ADDRESS_BITS'({turn_q[1] ? selected : regime, turn_q[0]})),
      .read_data(level)
  );

  always_ff @(posedge clk) begin
    turn_q <= rst ? '0 : turn_q + 1'b1;
    collided_q <= rst || sets;
    if (!collided_q && turn_q == 1) threshold <= level;
    if (!collided_q && turn_q == 2) warning_level <= level;
    if (turn_q == 3) threshold_value <= exists ? level : '0;
    if (turn_q == 0) warning_value <= exists ? level : '0;
    if (stall) settling_q <= settling_q - 1'b1;
    if (rst || sets || regime_select_written) settling_q <= '1;
  end
endmodule
