// LANES dot products of TERMS values each, accumulated over a pass.
// Timing: values and weights arrive one cycle after their step. A pass's first WAYS sums leave
// 4 + log2(TERMS) cycles after its last step, and the other groups on the cycles that follow,
// while the next pass accumulates. Sums are exact: SUM_BITS holds the worst case.
// Reset abandons the pass.
// With DEEP, weights arrive two cycles after their step and values three, and sums leave two later.
module hf_array #(
    parameter int LANES = 1,
    parameter int TERMS = 1,
    parameter int WAYS = 1,
    parameter bit DEEP = 0,
    parameter int VALUE_BITS = 8,
    parameter int WEIGHT_BITS = 8,
    parameter int SUM_BITS = 16,
    // hls4ml may drop low bits from each product before it adds them.
    parameter int PRODUCT_SHIFT = 0,
    parameter bit PRODUCT_ROUNDS = 0
) (
    input  logic                               clk,
    input  logic                               rst,
    input  logic                               step,
    input  logic                               ends_pass,
    input  logic [       TERMS*VALUE_BITS-1:0] values,
    input  logic [LANES*TERMS*WEIGHT_BITS-1:0] weights,
    output logic [          WAYS*SUM_BITS-1:0] sums
);
  localparam int PRODUCT_BITS = VALUE_BITS + WEIGHT_BITS;
  localparam int TERM_BITS = PRODUCT_BITS - PRODUCT_SHIFT;
  localparam logic signed [PRODUCT_BITS-1:0] HALF =
      PRODUCT_BITS'(PRODUCT_ROUNDS) << PRODUCT_SHIFT >> 1;

  logic adding, finishing, restart_q, finished_q;
  logic [TERMS*VALUE_BITS-1:0] factors;

  hf_delay #(TERMS * VALUE_BITS, DEEP ? 0 : 1) value_register (clk, 1'b0, values, factors);

  hf_delay #(
      .WIDTH (2),
      .CYCLES(3 + $clog2(TERMS) + int'(DEEP))
  ) control (
      .clk,
      .clear(rst),
      .in({step, ends_pass}),
      .out({adding, finishing})
  );

  always_ff @(posedge clk) begin
    finished_q <= finishing;
    if (rst || adding) restart_q <= rst || finishing;
  end

  for (genvar lane = 0; lane < LANES; lane++) begin : g_lane
    logic [TERMS*TERM_BITS-1:0] terms;
    logic signed [TERM_BITS+$clog2(TERMS)-1:0] dot;
    logic signed [SUM_BITS-1:0] sum_q;
    logic adds, restarts, finished;

    if (DEEP) begin : g_own_control
      hf_replica #(3) copy (clk, {adding, restart_q, finished_q}, {adds, restarts, finished});
    end else begin : g_shared_control
      assign {adds, restarts, finished} = {adding, restart_q, finished_q};
    end

    for (genvar term = 0; term < TERMS; term++) begin : g_term
      wire signed [VALUE_BITS-1:0] value = factors[term*VALUE_BITS+:VALUE_BITS];
      logic signed [WEIGHT_BITS-1:0] weight_q;
      logic signed [PRODUCT_BITS-1:0] product_q;
      always_ff @(posedge clk) weight_q <= weights[(lane*TERMS+term)*WEIGHT_BITS+:WEIGHT_BITS];
      if (DEEP) begin : g_deep
        hf_multiply #(VALUE_BITS, WEIGHT_BITS) multiplier (clk, value, weight_q, product_q);
      end else begin : g_shallow
        always_ff @(posedge clk) product_q <= value * weight_q;
      end
      wire signed [PRODUCT_BITS-1:0] shifted = (product_q + HALF) >>> PRODUCT_SHIFT;
      assign terms[term*TERM_BITS+:TERM_BITS] = TERM_BITS'(shifted);
      wire unused_sign = ^shifted;
    end

    hf_adder_tree #(
        .COUNT(TERMS),
        .TERM_BITS(TERM_BITS)
    ) tree (
        .clk,
        .terms,
        .sum(dot)
    );

    always_ff @(posedge clk) if (adds) sum_q <= (restarts ? '0 : sum_q) + SUM_BITS'(dot);
    wire unused_beyond_worst_case = ^dot;
    wire unused_in_the_last_group = finished;
  end

  // Finished sums move WAYS lanes toward the output on every cycle.
  for (genvar i = 0; i < LANES; i++) begin : g_queue
    localparam int LANE = LANES - 1 - i;
    logic [SUM_BITS-1:0] leaving;
    if (i < WAYS) begin : g_tail
      assign leaving = g_lane[LANE].sum_q;
    end else begin : g_body
      logic [SUM_BITS-1:0] held_q;
      always_ff @(posedge clk) held_q <= g_queue[i-WAYS].leaving;
      assign leaving = g_lane[LANE].finished ? g_lane[LANE].sum_q : held_q;
    end
    if (LANE < WAYS) begin : g_head
      assign sums[LANE*SUM_BITS+:SUM_BITS] = leaving;
    end
  end
endmodule
