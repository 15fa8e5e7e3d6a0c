// silent is high once `cycles` have passed without a kick, and expired pulses as it rises.
// Zero cycles turns it off. Reset counts as a kick.
module hf_watchdog (
    input  logic        clk,
    input  logic        rst,
    input  logic        kick,
    input  logic [31:0] cycles,
    output logic        silent,
    output logic        expired
);
  logic [31:0] elapsed_q;

  assign expired = !silent && cycles != 0 && elapsed_q >= cycles;

  always_ff @(posedge clk) begin
    elapsed_q <= elapsed_q + 1'b1;
    if (expired) silent <= 1'b1;
    if (rst || kick || cycles == 0) {elapsed_q, silent} <= '0;
  end
endmodule
