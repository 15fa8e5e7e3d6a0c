// Receives 8 data bits, no parity and one stop bit, of DIVISOR cycles each, sampled in the middle.
// valid pulses half a bit before the byte ends, and data then holds for almost two bits. A byte
// with no stop bit is dropped. rx may be asynchronous. Reset abandons the byte.
module hf_uart_receiver #(
    parameter int DIVISOR = 8
) (
    input  logic       clk,
    input  logic       rst,
    input  logic       rx,
    output logic       valid,
    output logic [7:0] data
);
  localparam int COUNT_BITS = $clog2(DIVISOR);

  (* ASYNC_REG = "true" *) logic [1:0] line_q;
  logic [COUNT_BITS-1:0] wait_q;
  logic [3:0] bit_q;
  logic busy_q;

  wire line = line_q[1];
  wire sample = busy_q && wait_q == 0;

  always_ff @(posedge clk) begin
    line_q <= {line_q[0], rx};
    wait_q <= sample ? COUNT_BITS'(DIVISOR - 1) : wait_q - 1'b1;
    valid  <= !rst && sample && bit_q == 9 && line;
    if (sample) begin
      bit_q <= bit_q + 1'b1;
      if (bit_q != 0 && bit_q != 9) data <= {line, data[7:1]};
      if (bit_q == 9 || (bit_q == 0 && line)) busy_q <= 1'b0;
    end
    if (!busy_q) begin
      wait_q <= COUNT_BITS'(DIVISOR / 2 - 1);
      bit_q  <= '0;
      busy_q <= !line;
    end
    if (rst) busy_q <= 1'b0;
  end
endmodule
