// The last WINDOW rows of each of SLOTS machines. When a row has come in, the window that ends
// with it goes out, oldest value first and with no padding between rows.
//
// Each machine has a ring of single values, spread over WAYS banks. A row is written behind the
// ring's end, and commit moves the end, so a row that proves invalid leaves no trace.
// Latency: the first beat leaves 3 cycles after the row's last. filling and fresh hold until
// release. Reset takes SLOTS cycles, and empties every window.
// Throughput: WAYS signed values per cycle, in and then out.
module hf_window #(
    parameter int WAYS = 1,
    parameter int VALUE_BITS = 18,
    parameter int ROW = 1,
    parameter int WINDOW = 2,
    parameter int SLOTS = 1,
    localparam int SLOT_BITS = SLOTS > 1 ? $clog2(SLOTS) : 1
) (
    input  logic                       clk,
    input  logic                       rst,
    input  logic [      SLOT_BITS-1:0] slot,
    input  logic                       restart,
    input  logic                       enters,
    input  logic                       commit,
    input  logic                       release_row,
    input  logic                       row_valid,
    input  logic [WAYS*VALUE_BITS-1:0] row_values,
    output logic                       valid,
    output logic [WAYS*VALUE_BITS-1:0] values,
    output logic                       saturated,
    output logic                       filling,
    output logic                       fresh,        // no row since the window was emptied
    output logic                       busy
);
  localparam int ROW_GROUPS = (ROW + WAYS - 1) / WAYS;
  localparam int GROUPS = (WINDOW * ROW + WAYS - 1) / WAYS;
  localparam int WAY_BITS = $clog2(WAYS);
  localparam int RING_BITS = $clog2(WINDOW * ROW + WAYS);
  localparam int LINE_BITS = RING_BITS - WAY_BITS;
  localparam int ADDRESS_BITS = $clog2(SLOTS) + LINE_BITS;
  localparam int FILL_BITS = $clog2(WINDOW);
  localparam int COUNT_BITS = $clog2(ROW_GROUPS + GROUPS + 1);
  localparam logic [VALUE_BITS-1:0] HIGH = {1'b0, {(VALUE_BITS - 1) {1'b1}}};

  logic [SLOT_BITS-1:0] sweep_q;
  logic [RING_BITS-1:0] stored_end, end_q, cursor_q;
  logic [FILL_BITS-1:0] stored_rows, rows_q;
  logic [COUNT_BITS-1:0] count_q;
  logic [WAYS*VALUE_BITS-1:0] banked;
  logic [WAYS-1:0] at_rail;
  logic stored_fresh, fetched_q, fetched_last_q, last_q;

  wire reading = count_q >= COUNT_BITS'(ROW_GROUPS) && count_q != COUNT_BITS'(ROW_GROUPS + GROUPS);
  wire [RING_BITS-1:0] next_end = enters ? end_q + RING_BITS'(ROW) : end_q;
  wire [FILL_BITS-1:0] next_rows = enters && filling ? rows_q + 1'b1 : rows_q;
  // Stepping by WAYS never changes which bank holds the first value of a group.
  wire [31:0] first_bank = 32'(cursor_q) & (WAYS - 1);

  assign filling   = rows_q != FILL_BITS'(WINDOW - 1);
  assign saturated = valid && |at_rail;

  hf_memory #(
      .WIDTH(1 + FILL_BITS + RING_BITS),
      .DEPTH(SLOTS)
  ) progress (
      .clk,
      .write(busy || commit),
      .write_address(busy ? sweep_q : slot),
      .write_data(busy ? {1'b1, FILL_BITS'(0), RING_BITS'(0)} : {1'b0, next_rows, next_end}),
      .read(1'b1),
      .read_address(slot),
      .read_data({stored_fresh, stored_rows, stored_end})
  );

  for (genvar i = 0; i < WAYS; i++) begin : g_bank
    wire [31:0] way = (i - first_bank) & (WAYS - 1);
    wire [31:0] bank = (i + first_bank) & (WAYS - 1);
    wire [RING_BITS-1:0] position = cursor_q + RING_BITS'(way);
    wire [ADDRESS_BITS-1:0] address = ADDRESS_BITS'({slot, position[RING_BITS-1:WAY_BITS]});
    wire [VALUE_BITS-1:0] value = values[i*VALUE_BITS+:VALUE_BITS];
    wire is_padding = last_q && (GROUPS - 1) * WAYS + i >= WINDOW * ROW;

    hf_memory #(
        .WIDTH(VALUE_BITS),
        .DEPTH(SLOTS << LINE_BITS)
    ) ring (
        .clk,
        .write(row_valid),
        .write_address(address),
        .write_data(row_values[way*VALUE_BITS+:VALUE_BITS]),
        .read(1'b1),
        .read_address(address),
        .read_data(banked[i*VALUE_BITS+:VALUE_BITS])
    );

    always_ff @(posedge clk) values[i*VALUE_BITS+:VALUE_BITS] <= banked[bank*VALUE_BITS+:VALUE_BITS];
    assign at_rail[i] = !is_padding && (value == HIGH || value == ~HIGH);
    wire unused_bank_bits = ^position;
  end

  always_ff @(posedge clk) begin
    end_q  <= stored_end;
    rows_q <= restart ? '0 : stored_rows;
    fresh  <= restart || stored_fresh;

    if (row_valid || reading) count_q <= count_q + 1'b1;
    if (row_valid && count_q == COUNT_BITS'(ROW_GROUPS - 1))
      cursor_q <= end_q - RING_BITS'((WINDOW - 1) * ROW);
    else if (row_valid || reading) cursor_q <= cursor_q + RING_BITS'(WAYS);
    else if (count_q == 0) cursor_q <= stored_end;
    {valid, fetched_q} <= {fetched_q, reading};
    {last_q, fetched_last_q} <= {fetched_last_q, count_q == COUNT_BITS'(ROW_GROUPS + GROUPS - 1)};

    sweep_q <= sweep_q + 1'b1;
    if (sweep_q == SLOT_BITS'(SLOTS - 1)) busy <= 1'b0;
    if (rst || release_row) count_q <= '0;
    if (rst) {sweep_q, valid, fetched_q, busy} <= {SLOT_BITS'(0), 3'b001};
  end
endmodule
