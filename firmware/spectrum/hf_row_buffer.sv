// Holds a row's features while an earlier row is still leaving.
// Throughput: a word every three cycles. clear empties it, and must come between rows.
// Latency: three cycles.
module hf_row_buffer #(
    parameter int DEPTH = 2
) (
    input  logic        clk,
    input  logic        clear,
    input  logic        in_valid,
    input  logic [31:0] in,
    output logic        out_valid,
    input  logic        out_ready,
    output logic [31:0] out
);
  logic [$clog2(DEPTH + 1)-1:0] written_q, read_q;
  logic [31:0] stored;
  logic is_stored_q;

  wire leaves = out_valid && out_ready;

  hf_memory #(32, DEPTH + 1) memory (
      .clk,
      .write(in_valid),
      .write_address(written_q),
      .write_data(in),
      .read(1'b1),
      .read_address(read_q),
      .read_data(stored)
  );

  always_ff @(posedge clk) begin
    if (in_valid) written_q <= written_q + 1'b1;
    if (leaves) read_q <= read_q + 1'b1;
    // A RAM block's output is too late for the monitor's input, so it has a register of its own.
    out <= stored;
    {is_stored_q, out_valid} <= leaves ? '0 : {read_q != written_q, is_stored_q};
    if (clear) {written_q, read_q, is_stored_q, out_valid} <= '0;
  end
endmodule
