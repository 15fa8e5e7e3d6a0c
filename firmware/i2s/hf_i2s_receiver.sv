// Shifts in I2S slots, in the bit clock's domain. Each data line carries two channels, the lower
// in its left slot. A slot's first BITS bits are kept, highest first.
// A slot's samples are written only while that slot is on the line. right changes a bit after the
// other slot's last write, so another domain may copy them once it has seen that. There is no reset.
module hf_i2s_receiver #(
    parameter int CHANNELS = 1,
    parameter int BITS = 24
) (
    input  logic                      bit_clk,
    input  logic                      enable,   // for a bit clock that is derived from bit_clk
    input  logic                      ws,
    input  logic [(CHANNELS+1)/2-1:0] sd,
    output logic                      right,
    output logic [               1:0] whole,    // the left and the right slot had BITS bits
    output logic [ CHANNELS*BITS-1:0] samples
);
  logic [4:0] count_q;
  logic slot_q;  // ws leads the data by a bit

  wire keeps = count_q != 5'(BITS);

  always_ff @(posedge bit_clk)
    if (enable) begin
      {right, slot_q} <= {slot_q, ws};
      count_q <= ws != slot_q ? '0 : count_q + 5'(keeps);
      if (keeps) whole[slot_q] <= count_q == 5'(BITS - 1);
      for (int i = 0; i < CHANNELS; i++)
        if (keeps && slot_q == i[0]) samples[i*BITS+:BITS] <= {samples[i*BITS+:BITS-1], sd[i/2]};
    end
endmodule
