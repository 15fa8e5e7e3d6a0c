// Holds a row's features while an earlier row is still leaving.
// Throughput: a word every two cycles. clear empties it, and must come between rows.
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

  wire leaves = out_valid && out_ready;

  hf_memory #(32, DEPTH + 1) memory (
      .clk,
      .write(in_valid),
      .write_address(written_q),
      .write_data(in),
      .read(1'b1),
      .read_address(read_q),
      .read_data(out)
  );

  always_ff @(posedge clk) begin
    if (in_valid) written_q <= written_q + 1'b1;
    if (leaves) read_q <= read_q + 1'b1;
    out_valid <= read_q != written_q && !leaves;
    if (clear) {written_q, read_q, out_valid} <= '0;
  end
endmodule
