// What hf_regimes finds, with one comparator and a narrow memory: one edge per cycle.
// Latency: found pulses 2 * COLUMNS * (r + 1) cycles after searching rises, for regime r; the
// results follow it by a cycle and hold until the next search. There is no reset.
module hf_serial_regimes #(
    parameter int COLUMNS = 1,
    parameter int REGIMES = 1,
    localparam int REGIME_BITS = REGIMES > 1 ? $clog2(REGIMES) : 1,
    localparam int ADDRESS_BITS = $clog2(2 * COLUMNS * REGIMES)
) (
    input  logic                             clk,
    output logic [         ADDRESS_BITS-1:0] edge_address,
    input  logic signed [              23:0] bound,  // a cycle after its address
    input  logic                             searching,
    input  logic [           32*COLUMNS-1:0] conditions,
    output logic                             found,
    output logic [          REGIME_BITS-1:0] regime,
    output logic                             unknown
);
  localparam int EDGES = 2 * COLUMNS;
  localparam int EDGE_BITS = $clog2(EDGES);

  logic [ADDRESS_BITS-1:0] reading_q;
  logic [EDGE_BITS-1:0] edge_q;
  logic [REGIME_BITS-1:0] trying_q;
  logic hit_q, tried_q;

  wire [31:0] word = conditions[32*(32'(edge_q)>>1)+:32];
  wire signed [23:0] value = word[23:0];
  wire is_inside = word[31:24] == {8{value[23]}} && (value < bound) == edge_q[0];
  wire is_last_edge = edge_q == EDGE_BITS'(EDGES - 1);

  assign edge_address = searching ? reading_q + 1'b1 : '0;
  assign found = searching && tried_q && (hit_q || trying_q == REGIME_BITS'(REGIMES - 1));

  always_ff @(posedge clk) begin
    reading_q <= edge_address;
    edge_q <= !searching || is_last_edge ? '0 : edge_q + 1'b1;
    tried_q <= searching && is_last_edge;
    hit_q <= is_inside && (hit_q || edge_q == 0);
    trying_q <= searching ? trying_q + REGIME_BITS'(tried_q) : '0;
    if (found) begin
      regime  <= hit_q ? trying_q : '0;
      unknown <= !hit_q;
    end
  end
endmodule
