// Everything ahead of the network: framing, the regime, conditioning, and each machine's baseline,
// smoothing and window. Signed 32-bit words come in, and signed values of VALUE_BITS go out.
// Latency: the sum of its parts'. Throughput: one row at a time, whose flags settle before the
// engine finishes and hold until release. SERIAL trades time for area, and needs WAYS of one.
// rst clears all but the framer, which goes on taking rows; frame_rst abandons the row.
module hf_front #(
    parameter int WAYS = 1,
    parameter bit SERIAL = 0,
    parameter bit DEEP = 0,  // more registers, for a faster clock
    parameter int FEATURES = 1,
    parameter int GROUPS = 1,
    parameter int VALUE_BITS = 18,
    parameter int COLUMNS = 0,
    parameter int REGIMES = 1,
    parameter BOX_FILE = "",
    parameter int SLOPES = 0,
    parameter int MEAN_BITS = 32,
    parameter int GAIN_BITS = 18,
    parameter int SLOPE_BITS = 1,
    parameter int SLOPE_SHIFT = 0,
    parameter int DIFFERENCE_BITS = 18,
    parameter int CONDITIONING_SHIFT = 1,
    parameter int LIMIT = 1,
    parameter COEFFICIENT_FILE = "",
    parameter int SLOTS = 0,
    parameter int ROW = 1,  // values in a row, with its context
    parameter int WINDOW = 1,
    parameter int STATE_BITS = 32,
    parameter int BASELINE_ROWS = 0,
    parameter int SMOOTHING_SHIFT = 0,
    parameter int STATE_SHIFT = 0,
    parameter LIMIT_FILE = "",
    localparam int REGIME_BITS = REGIMES > 1 ? $clog2(REGIMES) : 1,
    localparam int SLOT_BITS = SLOTS > 1 ? $clog2(SLOTS) : 1
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             rst,
    input  logic                             frame_rst,
    input  logic [              32*WAYS-1:0] s_axis_tdata,
    input  logic [               4*WAYS-1:0] s_axis_tkeep,
    input  logic                             s_axis_tuser,
    input  logic                             s_axis_tlast,
    input  logic                             s_axis_tvalid,
    output logic                             s_axis_tready,
    input  logic                             batch,
    input  logic                             hold_rows,
    output logic                             idle,
    output logic                             row_taken,
    input  logic                             commit,
    input  logic                             release_row,
    output logic                             in_valid,
    output logic [      WAYS*VALUE_BITS-1:0] in_values,
    output logic                             in_saturated,
    output logic [          REGIME_BITS-1:0] regime,
    output logic [            SLOT_BITS-1:0] slot,
    output logic                             invalid,
    output logic                             unknown,
    output logic                             glitch,
    output logic                             calibrating,
    output logic                             odd_baseline,
    output logic                             fresh,
    output logic                             ends_packet,
    input  logic                             command_written,
    input  logic [                      2:0] command,
    input  logic [                     15:0] command_slot,
    input  logic [                     11:0] command_feature,
    input  logic                             command_smoothed,
    input  logic [                     31:0] command_value,
    output logic                             busy,
    output logic [                     31:0] read_value,
    output logic                             read_ready
);
  localparam int MACHINE_WORDS = SLOTS > 0 ? 1 : 0;
  localparam int HEADER_WORDS = MACHINE_WORDS + COLUMNS;
  localparam int SHARE_BITS = $clog2(LIMIT + 1) + 1;
  localparam int ADDRESS_BITS = REGIMES * GROUPS > 1 ? $clog2(REGIMES * GROUPS) : 1;
  localparam int SLOPED_BITS = 32 * (SLOPES > 0 ? SLOPES : 1);
  localparam int EDGES = SERIAL ? 2 * COLUMNS * REGIMES : 0;
  localparam int LIMITS = BASELINE_ROWS > 0 ? GROUPS : 0;

  logic [32*(HEADER_WORDS > 0 ? HEADER_WORDS : 1)-1:0] header;
  logic [$clog2(GROUPS+HEADER_WORDS+1)-1:0] index;
  logic [32*WAYS-1:0] words;
  logic [WAYS*SHARE_BITS-1:0] shares;
  logic ready, searching, found, words_valid, bad_frame, shares_valid, at_limit;
  logic [WAYS*VALUE_BITS-1:0] row_values;
  logic row_valid, row_saturated, learning, new_baseline, commanding, restart;
  logic [(EDGES > 1 ? $clog2(EDGES) : 1)-1:0] edge_address;
  logic [(LIMITS > 1 ? $clog2(LIMITS) : 1)-1:0] limit_address;
  logic [WAYS*STATE_BITS-1:0] limits;
  logic [23:0] bound;
  logic reads_limits;

  hf_framer #(WAYS, FEATURES, GROUPS, HEADER_WORDS, COLUMNS > 0) framer (
      .rst(frame_rst),
      .hold(hold_rows || (busy && !rst)),
      .invalid(bad_frame),
      .*
  );

  hf_bounds #(EDGES, BOX_FILE, LIMITS, WAYS * STATE_BITS, LIMIT_FILE) bounds (.*);

  always_ff @(posedge clk) reads_limits <= !idle && (reads_limits || found);

  if (EDGES == 0) begin : g_no_edges
    assign edge_address = '0;
  end

  if (COLUMNS > 0 && SERIAL) begin : g_serial_regimes
    hf_serial_regimes #(COLUMNS, REGIMES) regimes (
        .conditions(header[32*MACHINE_WORDS+:32*COLUMNS]),
        .*
    );
  end else if (COLUMNS > 0) begin : g_regimes
    hf_regimes #(COLUMNS, REGIMES, BOX_FILE) regimes (
        .conditions(header[32*MACHINE_WORDS+:32*COLUMNS]),
        .*
    );
  end else begin : g_one_regime
    assign {found, regime, unknown} = '0;
  end

  // A table of constants, so that no DSP block goes on an address.
  logic [ADDRESS_BITS-1:0] first_address;
  always_comb begin
    first_address = '0;
    for (int i = 1; i < REGIMES; i++)
      if (regime == REGIME_BITS'(i)) first_address = ADDRESS_BITS'(i * GROUPS);
  end

  wire [ADDRESS_BITS-1:0] address = first_address + ADDRESS_BITS'(index);
  wire [SLOPED_BITS-1:0] conditions = SLOPED_BITS'(header >> 32 * MACHINE_WORDS);

  // When SERIAL, gains and slopes are as wide as the means.
  if (SERIAL) begin : g_serial
    hf_serial_conditioning #(
        .SLOPES(SLOPES),
        .SPACING(BASELINE_ROWS > 0 ? 11 : 0),  // for hf_serial_states
        .COEFFICIENT_BITS(MEAN_BITS),
        .SLOPE_SHIFT(SLOPE_SHIFT),
        .DIFFERENCE_BITS(DIFFERENCE_BITS),
        .SHIFT(CONDITIONING_SHIFT),
        .OUT_BITS(SHARE_BITS),
        .LIMIT(LIMIT),
        .DEPTH(REGIMES * GROUPS),
        .FILE(COEFFICIENT_FILE)
    ) conditioning (
        .valid(shares_valid),
        .values(shares),
        .saturated(at_limit),
        .*
    );
  end else begin : g_parallel
    assign ready = 1'b1;
    hf_conditioning #(
        .WAYS(WAYS),
        .DEEP(DEEP),
        .SLOPES(SLOPES),
        .MEAN_BITS(MEAN_BITS),
        .GAIN_BITS(GAIN_BITS),
        .SLOPE_BITS(SLOPE_BITS),
        .SLOPE_SHIFT(SLOPE_SHIFT),
        .DIFFERENCE_BITS(DIFFERENCE_BITS),
        .SHIFT(CONDITIONING_SHIFT),
        .OUT_BITS(SHARE_BITS),
        .LIMIT(LIMIT),
        .DEPTH(REGIMES * GROUPS),
        .FILE(COEFFICIENT_FILE)
    ) conditioning (
        .valid(shares_valid),
        .values(shares),
        .saturated(at_limit),
        .*
    );
  end

  always_ff @(posedge clk) glitch <= !rst && !release_row && (glitch || at_limit);

  if (SLOTS > 0) begin : g_slots
    logic is_served;
    always_ff @(posedge clk)
      if (idle) is_served <= 32'(s_axis_tdata[15:0]) < SLOTS && s_axis_tdata[31:17] == 0;
    assign slot = is_served ? header[SLOT_BITS-1:0] : '0;
    assign invalid = bad_frame || !is_served;
    assign restart = header[16];
  end else begin : g_no_slots
    assign {slot, restart} = '0;
    assign invalid = bad_frame;
  end

  if (BASELINE_ROWS > 0) begin : g_machines
    hf_machines #(
        .WAYS(WAYS),
        .FEATURES(FEATURES),
        .GROUPS(GROUPS),
        .SLOTS(SLOTS),
        .SHARE_BITS(SHARE_BITS),
        .STATE_BITS(STATE_BITS),
        .OUT_BITS(VALUE_BITS),
        .BASELINE_ROWS(BASELINE_ROWS),
        .SMOOTHING_SHIFT(SMOOTHING_SHIFT),
        .OUT_SHIFT(STATE_SHIFT),
        .SERIAL(SERIAL)
    ) machines (
        .row_slot(slot),
        .row_learns(restart),
        .valid(row_valid),
        .values(row_values),
        .saturated(row_saturated),
        .calibrating(learning),
        .fresh(new_baseline),
        .busy(commanding),
        .*
    );
  end else begin : g_no_baselines
    assign {row_valid, row_values} = {shares_valid, shares};
    assign {row_saturated, learning, odd_baseline, commanding, read_value, read_ready} = '0;
    assign limit_address = '0;
    always_ff @(posedge clk) new_baseline <= rst || (new_baseline && !commit);
    wire unused_commands = ^{
      command_written, command, command_slot, command_feature, command_smoothed, command_value
    };
  end

  if (WINDOW > 1) begin : g_window
    logic filling, emptying;
    assign calibrating = learning || filling;
    assign busy = commanding || emptying;

    hf_window #(WAYS, VALUE_BITS, ROW, WINDOW, SLOTS) window (
        .restart(BASELINE_ROWS > 0 ? new_baseline : restart),
        .enters(BASELINE_ROWS == 0 || (!learning && !glitch)),
        .valid(in_valid),
        .values(in_values),
        .saturated(in_saturated),
        .busy(emptying),
        .*
    );
  end else begin : g_single_rows
    assign {in_valid, in_values, in_saturated} = {row_valid, row_values, row_saturated};
    assign {calibrating, fresh, busy} = {learning, new_baseline, commanding};
  end

  wire unused_bounds = ^{bound, limits};
  wire unused_in_some_designs = ^{header, searching, index, restart, row_saturated, ROW, DEEP};
endmodule
