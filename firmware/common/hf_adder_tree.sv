// Sums COUNT signed terms, where COUNT is a power of two.
// Latency: log2(COUNT) cycles. Throughput: one sum per cycle. There is no reset.
module hf_adder_tree #(
    parameter int COUNT = 2,
    parameter int TERM_BITS = 8,
    localparam int LEVELS = $clog2(COUNT)
) (
    input  logic                               clk,
    input  logic        [ COUNT*TERM_BITS-1:0] terms,
    output logic signed [TERM_BITS+LEVELS-1:0] sum
);
  for (genvar level = 0; level <= LEVELS; level++) begin : g_level
    for (genvar i = 0; i < COUNT >> level; i++) begin : g_node
      localparam int BITS = TERM_BITS + level;
      logic signed [BITS-1:0] value;
      if (level == 0) begin : g_leaf
        assign value = terms[i*TERM_BITS+:TERM_BITS];
      end else begin : g_sum
        wire signed [BITS-2:0] left = g_level[level-1].g_node[2*i].value;
        wire signed [BITS-2:0] right = g_level[level-1].g_node[2*i+1].value;
        always_ff @(posedge clk) value <= BITS'(left) + BITS'(right);
      end
    end
  end

  assign sum = g_level[LEVELS].g_node[0].value;

  wire unused_with_one_term = clk;
endmodule
