// Brings a signed value into a range that is at most OUT_BITS wide. IN_BITS must exceed OUT_BITS.
// Latency: one cycle for out, two for at_rail. There is no reset.
// With DEEP, limit_bits comes a cycle ahead of the rest.
// Throughput: a value per cycle.
module hf_limit #(
    parameter int IN_BITS  = 9,
    parameter int OUT_BITS = 8,
    parameter bit DEEP = 0
) (
    input  logic                                  clk,
    input  logic                                  valid,
    input  logic [                   IN_BITS-1:0] in,
    input  logic [hf_program_pkg::LIMIT_BITS-1:0] limit_bits,
    input  logic                                  relu,
    output logic [                  OUT_BITS-1:0] out,
    output logic                                  at_rail
);
  hf_program_pkg::limit_t given, limit;
  logic [OUT_BITS-1:0] high;

  assign given = limit_bits;

  hf_delay #(OUT_BITS + hf_program_pkg::LIMIT_BITS, int'(DEEP)) decoded (
      .clk,
      .clear(1'b0),
      .in({{1'b0, {(OUT_BITS - 1) {1'b1}}} >> given.spare_bits, given}),
      .out({high, limit})
  );

  wire [OUT_BITS-1:0] low_bits = in[OUT_BITS-1:0] & high;
  wire negative = in[IN_BITS-1];
  wire overflows = |((in ^ {IN_BITS{negative}}) & ~(IN_BITS'(high)));
  wire wrapped_sign = !limit.is_unsigned && |(in[OUT_BITS-1:0] & (high + 1'b1));
  wire sign = limit.wraps ? wrapped_sign : negative;
  wire [OUT_BITS-1:0] magnitude = overflows && !limit.wraps ? (negative ? '0 : high) : low_bits;

  logic [OUT_BITS-1:0] high_q;
  logic watching_q;

  always_ff @(posedge clk) begin
    if (sign && (relu || limit.is_unsigned)) out <= '0;
    else out <= sign ? magnitude | ~high : magnitude;
    high_q <= high;
    watching_q <= valid && limit.watched;
    at_rail <= watching_q && (out == high_q || out == ~high_q);
  end

  wire unused_fields = ^{given, limit};
endmodule
