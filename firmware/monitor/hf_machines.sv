// The state of each of SLOTS machines: its baseline, its smoothed values and how far it has learnt.
//
// A row writes its new state to the slot's spare bank, and commit swaps the banks, so a row that
// proves invalid leaves no trace. Commands from the registers run between rows.
// Latency: that of the states. The row's flags hold until release. Reset takes SLOTS cycles and leaves
// every machine without a baseline: learning by itself would let a worn machine pass as healthy.
module hf_machines #(
    parameter int WAYS = 1,
    parameter int FEATURES = 1,
    parameter int GROUPS = 1,
    parameter int SLOTS = 1,
    parameter int SHARE_BITS = 24,
    parameter int STATE_BITS = 32,
    parameter int OUT_BITS = 18,
    parameter int BASELINE_ROWS = 16,
    parameter int SMOOTHING_SHIFT = 4,
    parameter int OUT_SHIFT = 4,
    parameter bit SERIAL = 0,  // shares come as slowly as hf_serial_states needs
    localparam int GROUP_BITS = GROUPS > 1 ? $clog2(GROUPS) : 1,
    localparam int SLOT_BITS = SLOTS > 1 ? $clog2(SLOTS) : 1
) (
    input  logic                             clk,
    input  logic                             rst,
    input  logic                             idle,
    input  logic [            SLOT_BITS-1:0] row_slot,
    input  logic                             row_learns,
    input  logic                             glitch,
    input  logic                             commit,
    input  logic                             release_row,
    input  logic                             shares_valid,
    input  logic [      WAYS*SHARE_BITS-1:0] shares,
    output logic [           GROUP_BITS-1:0] limit_address,
    input  logic [      WAYS*STATE_BITS-1:0] limits,  // a cycle after their address
    output logic                             valid,
    output logic [        WAYS*OUT_BITS-1:0] values,
    output logic                             saturated,
    output logic                             calibrating,
    output logic                             odd_baseline,
    output logic                             fresh,  // no row since the baseline was begun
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
  localparam logic [2:0] LEARN = 1, WRITE = 3, RESUME = 4, FORGET = 5;
  localparam int COUNT_BITS = $clog2(BASELINE_ROWS + 1);
  localparam int ADDRESS_BITS = $clog2(2 * SLOTS * GROUPS);
  localparam logic [COUNT_BITS-1:0] LEARNT = COUNT_BITS'(BASELINE_ROWS);

  typedef struct packed {
    logic                  bank;
    logic                  active;
    logic                  fresh;
    logic [COUNT_BITS-1:0] rows;
  } progress_t;

  progress_t stored, now_q, next;
  logic [SLOT_BITS-1:0] sweep_q;
  logic [4:0] phase_q;  // one-hot: a command's way through the two memories
  logic sweeping_q, pending_q;
  logic [GROUP_BITS-1:0] group_q;
  logic [ADDRESS_BITS-1:0] base_q;
  logic signed [STATE_BITS-1:0] selected_value;
  logic [WAYS-1:0] is_feature, at_rail;
  logic advances, odd;

  wire commanded = |phase_q;
  wire is_addressable = 32'(command_slot) < SLOTS && 32'(command_feature) < FEATURES;
  wire executing = phase_q[4] && is_addressable;
  wire [SLOT_BITS-1:0] slot = commanded ? command_slot[SLOT_BITS-1:0] : row_slot;
  wire [GROUP_BITS-1:0] group = commanded ? GROUP_BITS'(command_feature >> $clog2(WAYS)) : group_q;
  wire [ADDRESS_BITS-1:0] address = base_q + ADDRESS_BITS'({group, now_q.bank});
  wire first_row = now_q.rows == 0;
  wire edits = executing && command == WRITE;
  wire [STATE_BITS-1:0] edited = command_value[STATE_BITS-1:0];

  assign limit_address = group_q;
  assign busy = sweeping_q || pending_q;
  assign calibrating = !now_q.active || now_q.rows != LEARNT;
  assign fresh = now_q.fresh;
  assign saturated = valid && |at_rail;

  always_comb begin
    next = now_q;
    if (sweeping_q) begin
      next = {3'b001, COUNT_BITS'(0)};
    end else if (!commanded) begin
      next.fresh = 1'b0;
      if (now_q.active && !glitch) begin
        next.bank = !now_q.bank;
        if (calibrating) next.rows = now_q.rows + 1'b1;
      end
    end else if (command == LEARN || command == RESUME) begin
      next = {now_q.bank, 2'b11, command == LEARN ? COUNT_BITS'(0) : LEARNT};
    end else if (command == WRITE || command == FORGET) begin
      next.active = 1'b0;  // A state that is only partly restored is never used.
    end
  end

  hf_memory #(
      .WIDTH(COUNT_BITS + 3),
      .DEPTH(SLOTS)
  ) progress (
      .clk,
      .write(sweeping_q || commit || executing),
      .write_address(sweeping_q ? sweep_q : slot),
      .write_data(next),
      .read(1'b1),
      .read_address(slot),
      .read_data(stored)
  );

  if (SERIAL) begin : g_serial
    hf_serial_states #(
        .DEPTH(2 * SLOTS * GROUPS),
        .SHARE_BITS(SHARE_BITS),
        .STATE_BITS(STATE_BITS),
        .OUT_BITS(OUT_BITS),
        .BASELINE_ROWS(BASELINE_ROWS),
        .SMOOTHING_SHIFT(SMOOTHING_SHIFT),
        .OUT_SHIFT(OUT_SHIFT)
    ) states (
        .selects_smoothed(command_smoothed),
        .stored(selected_value),
        .*
    );
  end else begin : g_parallel
    hf_states #(
        .WAYS(WAYS),
        .DEPTH(2 * SLOTS * GROUPS),
        .SHARE_BITS(SHARE_BITS),
        .STATE_BITS(STATE_BITS),
        .OUT_BITS(OUT_BITS),
        .BASELINE_ROWS(BASELINE_ROWS),
        .SMOOTHING_SHIFT(SMOOTHING_SHIFT),
        .OUT_SHIFT(OUT_SHIFT)
    ) states (
        .selected(2 * (32'(command_feature) & (WAYS - 1)) + 32'(command_smoothed)),
        .stored(selected_value),
        .*
    );
  end

  for (genvar way = 0; way < WAYS; way++) begin : g_way
    assign is_feature[way] = int'(group_q) * WAYS + way < FEATURES;
  end

  always_ff @(posedge clk) begin
    now_q <= stored;
    if (row_learns && !commanded) now_q <= {stored.bank, 2'b11, COUNT_BITS'(0)};
    base_q <= ADDRESS_BITS'(32'(slot) * 2 * GROUPS);
    if (advances) group_q <= group_q + 1'b1;
    if (odd && !calibrating) odd_baseline <= 1'b1;

    sweep_q <= sweep_q + 1'b1;
    if (sweep_q == SLOT_BITS'(SLOTS - 1)) sweeping_q <= 1'b0;
    phase_q <= {phase_q[3:0], pending_q && idle && !sweeping_q && !commanded};
    if (phase_q[4]) begin
      pending_q  <= 1'b0;
      read_value <= 32'(selected_value);
      read_ready <= is_addressable && next.active && next.rows == LEARNT;
    end
    if (command_written) pending_q <= 1'b1;

    if (rst || release_row) {group_q, odd_baseline} <= '0;
    if (rst) begin
      {sweep_q, phase_q, pending_q, read_ready} <= '0;
      sweeping_q <= 1'b1;
    end
  end

  wire unused_high_bits = ^command_value;
endmodule
