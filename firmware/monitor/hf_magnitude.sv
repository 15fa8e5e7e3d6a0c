// A signed value's magnitude, as an unsigned one of the same width. Combinational.
module hf_magnitude #(
    parameter int BITS = 8
) (
    input  logic [BITS-1:0] value,
    output logic [BITS-1:0] magnitude
);
  assign magnitude = (value ^ {BITS{value[BITS-1]}}) + BITS'(value[BITS-1]);
endmodule
