// The serial search's edges and the baselines' limits. Either depth may be zero. They are never read
// at once, so a design with both keeps them in one memory: each would take whole RAM blocks.
// Latency: one cycle. There is no reset.
module hf_bounds #(
    parameter int EDGES = 0,
    parameter BOX_FILE = "",
    parameter int LIMITS = 0,
    parameter int LIMIT_BITS = 32,
    parameter LIMIT_FILE = "",
    localparam int EDGE_ADDRESS_BITS = EDGES > 1 ? $clog2(EDGES) : 1,
    localparam int LIMIT_ADDRESS_BITS = LIMITS > 1 ? $clog2(LIMITS) : 1
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             reads_limits,
    input  logic [    EDGE_ADDRESS_BITS-1:0] edge_address,
    output logic [                     23:0] bound,
    input  logic [   LIMIT_ADDRESS_BITS-1:0] limit_address,
    output logic [           LIMIT_BITS-1:0] limits
);
  localparam int WIDTH = LIMIT_BITS > 24 ? LIMIT_BITS : 24;
  localparam int BITS = $clog2(LIMITS + EDGES);

  if (EDGES > 0 && LIMITS > 0) begin : g_both
    (* no_rw_check *) logic [WIDTH-1:0] words[0:LIMITS+EDGES-1];
    logic [BITS-1:0] entry, unused_entry;
    logic [WIDTH-1:0] loaded, unused_loaded, word;
    logic loads_limit, loads_edge;

    wire [BITS-1:0] write_address = loads_edge ? BITS'(LIMITS) + entry : entry;
    wire [BITS-1:0] read_address =
        reads_limits ? BITS'(limit_address) : BITS'(LIMITS) + BITS'(edge_address);

    hf_load_port #(hf_load_pkg::LIMIT, WIDTH, BITS) limit_port (clk, load, loads_limit, entry, loaded);
    hf_load_port #(hf_load_pkg::BOX, WIDTH, BITS) edge_port (
        clk, load, loads_edge, unused_entry, unused_loaded
    );

    initial begin
      $readmemh(LIMIT_FILE, words, 0, LIMITS - 1);
      $readmemh(BOX_FILE, words, LIMITS, LIMITS + EDGES - 1);
    end

    always @(posedge clk) begin
      if (loads_limit || loads_edge) words[write_address] <= loaded;
      word <= words[read_address];
    end

    assign {bound, limits} = {word[23:0], word[LIMIT_BITS-1:0]};
  end else if (EDGES > 0) begin : g_edges
    hf_rom #(hf_load_pkg::BOX, 24, EDGES, BOX_FILE) boxes (
        .read(1'b1),
        .address(edge_address),
        .data(bound),
        .*
    );
    assign limits = '0;
  end else if (LIMITS > 0) begin : g_limits
    hf_rom #(hf_load_pkg::LIMIT, LIMIT_BITS, LIMITS, LIMIT_FILE) baseline_limits (
        .read(1'b1),
        .address(limit_address),
        .data(limits),
        .*
    );
    assign bound = '0;
  end else begin : g_neither
    assign {bound, limits} = '0;
  end

  wire unused_in_some_designs = ^{clk, load, reads_limits, edge_address, limit_address};
endmodule
