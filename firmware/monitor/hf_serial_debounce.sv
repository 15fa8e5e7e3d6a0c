// What hf_debounce finds, one past row per cycle. A row that is known joins the past on the way.
// Latency: counted pulses 33 cycles after start, and alarm then holds. The inputs must hold
// meanwhile. clear abandons the count.
module hf_serial_debounce #(
    parameter int SLOTS = 1,
    localparam int SLOT_BITS = SLOTS > 1 ? $clog2(SLOTS) : 1
) (
    input  logic                 clk,
    input  logic                 clear,
    input  logic                 start,
    input  logic [          5:0] needed,
    input  logic [          5:0] window,
    input  logic [SLOT_BITS-1:0] slot,
    input  logic                 fresh,
    input  logic                 known,
    input  logic                 scored,
    input  logic                 over,
    output logic                 counted,
    output logic                 alarm
);
  localparam int ADDRESS_BITS = $clog2(32 * SLOTS);

  logic [4:0] age_q;
  logic [5:0] count_q;
  logic counting_q, in_window_q, all_over_q, enough_q, newer_q, stored;

  // Entry n holds the row that is n old. It is read a cycle before its turn, and then overwritten.
  wire is_over = age_q == 0 ? over : stored && !fresh;
  wire [5:0] rows = 6'(age_q) + 1'b1;
  wire [5:0] count = count_q + 1'b1;

  // A row with no score leaves the past alone, unless it has to empty it.
  hf_memory #(
      .WIDTH(1),
      .DEPTH(32 * SLOTS)
  ) history (
      .clk,
      .write(counting_q && known && (scored || fresh)),
      .write_address(ADDRESS_BITS'({slot, age_q})),
      .write_data(newer_q),
      .read(1'b1),
      .read_address(ADDRESS_BITS'({slot, rows[4:0]})),
      .read_data(stored)
  );

  assign alarm = enough_q || all_over_q;

  always_ff @(posedge clk) begin
    counting_q <= !clear && (start || (counting_q && !rows[5]));
    counted <= !clear && counting_q && rows[5];
    newer_q <= is_over && scored;
    age_q <= counting_q ? rows[4:0] : '0;
    if (counting_q && in_window_q) begin
      if (rows == window || window == 0) in_window_q <= 1'b0;
      if (!is_over) all_over_q <= 1'b0;
      else count_q <= count;
      if (is_over && (count == needed || needed == 0)) enough_q <= 1'b1;
    end
    if (start) {in_window_q, all_over_q, enough_q, count_q} <= {3'b110, 6'd0};
  end
endmodule
