// Whether `needed` of a machine's last `window` scored rows, this one included, were over.
// The past is counted within three cycles of slot and fresh settling; alarm then follows over at
// once. Settings out of range err toward alarming. fresh stands for an empty past.
// There is no reset.
module hf_debounce #(
    parameter int SLOTS = 1,
    localparam int SLOT_BITS = SLOTS > 1 ? $clog2(SLOTS) : 1
) (
    input  logic                 clk,
    input  logic [          5:0] needed,
    input  logic [          5:0] window,
    input  logic [SLOT_BITS-1:0] slot,
    input  logic                 fresh,
    input  logic                 commit,
    input  logic                 scored,
    input  logic                 over,
    output logic                 alarm
);
  logic [30:0] stored, in_window_q;
  logic [5:0] count, count_q, needed_q;

  wire [30:0] past = fresh ? '0 : stored;
  wire [5:0] rows = window == 0 ? 6'd1 : window > 32 ? 6'd32 : window;

  hf_memory #(
      .WIDTH(31),
      .DEPTH(SLOTS)
  ) history (
      .clk,
      .write(commit),
      .write_address(slot),
      .write_data(scored ? {past[29:0], over} : past),
      .read(1'b1),
      .read_address(slot),
      .read_data(stored)
  );

  always_comb begin
    count = '0;
    for (int i = 0; i < 31; i++) count = count + 6'(in_window_q[i]);
  end

  always_ff @(posedge clk) begin
    in_window_q <= past & ~({31{1'b1}} << (rows - 6'd1));
    needed_q <= needed == 0 ? 6'd1 : needed > rows ? rows : needed;
    count_q <= count;
  end

  assign alarm = count_q >= needed_q || (over && count_q + 6'd1 == needed_q);
endmodule
