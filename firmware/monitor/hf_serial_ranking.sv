// What hf_ranking finds for one way. Values come in order, so only magnitudes are compared.
// Latency: 2 cycles. The positions hold until clear.
// Throughput: a signed value per cycle. clear is the only reset.
module hf_serial_ranking #(
    parameter int VALUE_BITS = 18,
    parameter int FEATURES   = 1
) (
    input  logic                  clk,
    input  logic                  clear,
    input  logic                  valid,
    input  logic [VALUE_BITS-1:0] values,
    output logic [          47:0] positions
);
  localparam int POSITION_BITS = FEATURES > 1 ? $clog2(FEATURES) : 1;

  logic [VALUE_BITS-1:0] magnitude, inverse_q;  // as the comparators' carry chains take it
  logic [POSITION_BITS-1:0] position_q;
  logic valid_q;

  hf_magnitude #(VALUE_BITS) absolute (values, magnitude);

  always_ff @(posedge clk) begin
    inverse_q <= ~magnitude;
    valid_q   <= valid && !clear;
    if (clear) position_q <= '0;
    else if (valid_q) position_q <= position_q + 1'b1;
  end

  for (genvar place = 0; place < 3; place++) begin : g_place
    logic [VALUE_BITS-1:0] best_q;
    logic [POSITION_BITS-1:0] best_position_q;
    logic [VALUE_BITS+POSITION_BITS:0] successor;
    logic filled_q;

    wire is_beaten = !filled_q || best_q < ~inverse_q;
    wire [VALUE_BITS+POSITION_BITS:0] held = {filled_q, best_q, best_position_q};

    if (place == 0) begin : g_first
      assign successor = {1'b1, ~inverse_q, position_q};
    end else begin : g_later
      assign successor = g_place[place-1].is_beaten ? g_place[place-1].held : g_place[0].successor;
    end

    always_ff @(posedge clk) begin
      if (valid_q && is_beaten) {filled_q, best_q, best_position_q} <= successor;
      if (clear) filled_q <= 1'b0;
    end

    assign positions[16*place+:16] = place < FEATURES ? 16'(best_position_q) : 16'hffff;
    wire unused_in_last_place = ^held;
  end
endmodule
