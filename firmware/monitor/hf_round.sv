// A product rounded by SHIFT, and held within LIMIT and ~LIMIT.
// Latency: one cycle; the result holds while enable is low. There is no reset.
// Both are signed, and a tie rounds up.
module hf_round #(
    parameter int PRODUCT_BITS = 36,
    parameter int SHIFT = 1,
    parameter int OUT_BITS = 18,
    parameter int LIMIT = 1
) (
    input  logic                    clk,
    input  logic                    enable,
    input  logic [PRODUCT_BITS-1:0] product,
    output logic [    OUT_BITS-1:0] value,
    output logic                    at_limit
);
  localparam int SCALED_BITS = PRODUCT_BITS - SHIFT + 1;
  localparam logic [SCALED_BITS-1:0] HIGH = SCALED_BITS'(LIMIT);

  wire [SCALED_BITS-1:0] scaled = {product[PRODUCT_BITS-1], product[PRODUCT_BITS-1:SHIFT]}
      + SCALED_BITS'({1'b0, product[SHIFT-1]});
  wire negative = scaled[SCALED_BITS-1];
  // The limits are each other's complement, so one comparator serves both.
  wire beyond = (scaled ^ {SCALED_BITS{negative}}) >= HIGH;

  always_ff @(posedge clk)
    if (enable) begin
      value <= beyond ? HIGH[OUT_BITS-1:0] ^ {OUT_BITS{negative}} : scaled[OUT_BITS-1:0];
      at_limit <= beyond;
    end

  wire unused_low_bits = ^product;
endmodule
