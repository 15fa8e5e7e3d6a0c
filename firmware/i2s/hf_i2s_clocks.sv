// An I2S bit clock of 64 bits a frame, and its word select. sck changes in EDGES of every CYCLES
// cycles, spread evenly, and rising is high in the cycle before it rises. Reset stops both.
module hf_i2s_clocks #(
    parameter int EDGES  = 1,
    parameter int CYCLES = 2
) (
    input  logic clk,
    input  logic rst,
    output logic sck,
    output logic ws,
    output logic rising
);
  localparam int BITS = $clog2(CYCLES) + 1;

  logic [BITS-1:0] phase_q;
  logic [6:0] edges_q;

  wire changes = !phase_q[BITS-1];

  assign {ws, sck} = {edges_q[6], edges_q[0]};
  assign rising = changes && !sck;

  always_ff @(posedge clk) begin
    phase_q <= phase_q + (changes ? BITS'(EDGES - CYCLES) : BITS'(EDGES));
    if (changes) edges_q <= edges_q + 1'b1;
    if (rst) {phase_q, edges_q} <= '0;
  end
endmodule
