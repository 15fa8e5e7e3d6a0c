// The three largest of two lists of three keys, each sorted with its largest in the low bits.
// Combinational.
module hf_merge #(
    parameter int KEY_BITS = 8
) (
    input  logic [3*KEY_BITS-1:0] a,
    input  logic [3*KEY_BITS-1:0] b,
    output logic [3*KEY_BITS-1:0] merged
);
  logic [KEY_BITS-1:0] a0, a1, a2, b0, b1, b2;
  assign {a2, a1, a0} = a;
  assign {b2, b1, b0} = b;

  wire [KEY_BITS-1:0] first = b0 > a0 ? b0 : a0;
  wire [KEY_BITS-1:0] second = b0 > a0 ? (b1 > a0 ? b1 : a0) : (b0 > a1 ? b0 : a1);
  wire [KEY_BITS-1:0] third = b1 > a0 ? (b2 > a0 ? b2 : a0)
                            : b0 > a1 ? (b1 > a1 ? b1 : a1) : (b0 > a2 ? b0 : a2);

  assign merged = {third, second, first};
endmodule
