// What hf_levels does, with one comparator and no copy of a level outside the memory. The registers
// have the read port, except for the three cycles after judge, which stall covers.
// Latency: judged pulses 4 cycles after judge; the verdicts then hold until the next. Reset leaves
// written levels as they are. An absent regime reads as zero.
module hf_serial_levels #(
    parameter int REGIMES = 1,
    parameter FILE = "",
    localparam int REGIME_BITS = REGIMES > 1 ? $clog2(REGIMES) : 1
) (
    input  logic                             clk,
    input  logic                             rst,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             clear,
    input  logic                             judge,
    input  logic [          REGIME_BITS-1:0] regime,
    input  logic [                     31:0] score,
    output logic                             judged,
    output logic                             above_threshold,
    output logic                             above_warning,
    input  logic [                      7:0] regime_select,
    input  logic                             regime_select_written,
    input  logic                             reads_warning,  // a cycle ahead of selected_level
    output logic [                     31:0] selected_level,
    input  logic                             threshold_value_write,
    input  logic                             warning_value_write,
    input  logic [                     31:0] write_data,
    input  logic [                     31:0] write_mask,
    output logic                             stall
);
  localparam int ADDRESS_BITS = $clog2(2 * REGIMES);

  (* no_rw_check *) logic [31:0] words[0:2*REGIMES-1];
  logic [ADDRESS_BITS-1:0] load_address;
  logic [31:0] load_data, level;
  logic [3:0] step_q;
  logic loads;

  wire exists = 32'(regime_select) < REGIMES;
  wire [REGIME_BITS-1:0] selected = regime_select[REGIME_BITS-1:0];
  wire sets = !rst && exists && (threshold_value_write || warning_value_write);
  wire judging = step_q[0] || step_q[1];
  wire [ADDRESS_BITS-1:0] read_address =
      ADDRESS_BITS'(judging ? {regime, step_q[1]} : {selected, reads_warning});
  wire [ADDRESS_BITS-1:0] write_address =
      loads ? load_address : ADDRESS_BITS'({selected, warning_value_write});

  assign stall = judge || judging || sets || regime_select_written;
  assign selected_level = exists ? level : '0;
  assign judged = step_q[3];

  hf_load_port #(hf_load_pkg::LEVEL, 32, ADDRESS_BITS) load_port (
      .write(loads),
      .write_address(load_address),
      .write_data(load_data),
      .*
  );

  initial $readmemh(FILE, words);

  always @(posedge clk) begin
    for (int i = 0; i < 32; i += 8)
      if (loads || (sets && write_mask[i]))
        words[write_address][i+:8] <= loads ? load_data[i+:8] : write_data[i+:8];
    level <= words[read_address];
  end

  always_ff @(posedge clk) begin
    step_q <= clear ? '0 : {step_q[2:0], judge};
    if (step_q[1] || step_q[2]) {above_threshold, above_warning} <= {above_warning, level < score};
  end

  wire unused_mask_bits = ^write_mask;
endmodule
