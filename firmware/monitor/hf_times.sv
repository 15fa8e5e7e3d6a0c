// A value times a constant, by shifts and adds, so that no DSP block goes on it. Combinational.
module hf_times #(
    parameter int BITS   = 8,
    parameter int FACTOR = 1
) (
    input  logic [BITS-1:0] in,
    output logic [BITS-1:0] out
);
  always_comb begin
    out = '0;
    for (int i = 0; i < 16; i++) if (FACTOR[i]) out = out + (in << i);
  end
endmodule
