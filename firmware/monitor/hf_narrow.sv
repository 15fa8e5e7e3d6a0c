// A signed value held within the range of OUT_BITS, which is fewer than IN_BITS. Combinational.
module hf_narrow #(
    parameter int IN_BITS  = 9,
    parameter int OUT_BITS = 8
) (
    input  logic [ IN_BITS-1:0] in,
    output logic [OUT_BITS-1:0] out
);
  wire negative = in[IN_BITS-1];
  wire fits = in[IN_BITS-1:OUT_BITS-1] == {(IN_BITS - OUT_BITS + 1) {negative}};

  assign out = fits ? in[OUT_BITS-1:0] : {negative, {(OUT_BITS - 1) {!negative}}};
endmodule
