// Sends 8 data bits, no parity and one stop bit, of DIVISOR cycles each. A byte is taken when valid
// and ready are both high, and starts on the next cycle. Reset abandons it.
module hf_uart_transmitter #(
    parameter int DIVISOR = 8
) (
    input  logic       clk,
    input  logic       rst,
    input  logic       valid,
    output logic       ready,
    input  logic [7:0] data,
    output logic       tx
);
  localparam int COUNT_BITS = $clog2(DIVISOR);

  logic [COUNT_BITS-1:0] wait_q;
  logic [8:0] rest_q;  // the bits to come, the stop bit highest

  always_ff @(posedge clk) begin
    wait_q <= ready || wait_q == 0 ? COUNT_BITS'(DIVISOR - 1) : wait_q - 1'b1;
    if (ready) begin
      {rest_q, tx, ready} <= {1'b1, data, !valid, !valid};
    end else if (wait_q == 0) begin
      if (rest_q == 0) ready <= 1'b1;
      else {rest_q, tx} <= {1'b0, rest_q};
    end
    if (rst) {tx, ready} <= '1;
  end
endmodule
