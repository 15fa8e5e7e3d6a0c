// The positions of the three largest magnitudes among a row's values; the lower position wins a
// tie, and an empty place is all ones. Latency: 2 + log2(WAYS) cycles. They hold until clear.
// Throughput: WAYS signed values per cycle. clear is the only reset.
module hf_ranking #(
    parameter int WAYS = 1,
    parameter int VALUE_BITS = 18,
    parameter int FEATURES = 1
) (
    input  logic                       clk,
    input  logic                       clear,
    input  logic                       valid,
    input  logic [WAYS*VALUE_BITS-1:0] values,
    input  logic [           WAYS-1:0] keep,
    output logic [               47:0] positions
);
  localparam int LEVELS = $clog2(WAYS);
  localparam int POSITION_BITS = $clog2(FEATURES + WAYS);
  // A key is the magnitude above the inverted position, so zero is an empty place.
  localparam int KEY_BITS = VALUE_BITS + POSITION_BITS;

  logic [POSITION_BITS-1:0] position_q;
  logic [3*KEY_BITS-1:0] best_q, merged;

  for (genvar level = 0; level <= LEVELS; level++) begin : g_level
    for (genvar i = 0; i < WAYS >> level; i++) begin : g_node
      logic [3*KEY_BITS-1:0] keys, keys_q;
      if (level == 0) begin : g_leaf
        wire [VALUE_BITS-1:0] value = values[i*VALUE_BITS+:VALUE_BITS];
        wire [VALUE_BITS-1:0] magnitude = value[VALUE_BITS-1] ? -value : value;
        wire [KEY_BITS-1:0] key = {magnitude, ~(position_q | POSITION_BITS'(i))};
        assign keys = valid && keep[i] ? (3 * KEY_BITS)'(key) : '0;
      end else begin : g_merge
        hf_merge #(KEY_BITS) merge (
            .a(g_level[level-1].g_node[2*i].keys_q),
            .b(g_level[level-1].g_node[2*i+1].keys_q),
            .merged(keys)
        );
      end
      always_ff @(posedge clk) keys_q <= clear ? '0 : keys;
    end
  end

  hf_merge #(KEY_BITS) merge (
      .a(best_q),
      .b(g_level[LEVELS].g_node[0].keys_q),
      .merged
  );

  always_ff @(posedge clk) begin
    best_q <= merged;
    if (valid) position_q <= position_q + POSITION_BITS'(WAYS);
    if (clear) {best_q, position_q} <= '0;
  end

  for (genvar place = 0; place < 3; place++) begin : g_place
    wire [POSITION_BITS-1:0] position = ~best_q[place*KEY_BITS+:POSITION_BITS];
    assign positions[16*place+:16] = place < FEATURES ? 16'(position) : 16'hffff;
  end
endmodule
