// Makes a row for the monitor: the header, once the first feature is waiting, then the features.
// Each fills whole beats. There is no latency. Reset abandons the row.
module hf_row_packer #(
    parameter int WAYS = 1,
    parameter int FEATURES = 1,
    parameter int COLUMNS = 0,
    parameter bit HAS_MACHINE = 0
) (
    input  logic                      clk,
    input  logic                      rst,
    input  logic [24*(COLUMNS+1)-1:0] header,
    input  logic [              31:0] feature,
    input  logic                      feature_valid,
    output logic                      feature_ready,
    output logic [       32*WAYS-1:0] row_tdata,
    output logic                      row_tvalid,
    input  logic                      row_tready,
    output logic                      ends_row
);
  localparam bit HAS_HEADER = HAS_MACHINE || COLUMNS > 0;
  localparam int INDEX_BITS = $clog2(FEATURES + WAYS + 1);
  localparam int PLACE_BITS = $clog2(COLUMNS + 2);
  localparam logic [PLACE_BITS-1:0] FIRST_PLACE = PLACE_BITS'(!HAS_MACHINE);

  logic [INDEX_BITS-1:0] index_q;
  logic [PLACE_BITS-1:0] place_q;
  logic [23:0] header_word;
  logic in_header_q;

  wire [INDEX_BITS-1:0] way = index_q & INDEX_BITS'(WAYS - 1);
  wire ends_part = in_header_q ? place_q == PLACE_BITS'(COLUMNS) : ends_row;
  wire ends_beat = ends_part || way == INDEX_BITS'(WAYS - 1);
  wire has_room = !ends_beat || row_tready;
  wire [31:0] word = in_header_q ? 32'($signed(header_word)) : feature;

  assign ends_row = !in_header_q && index_q == INDEX_BITS'(FEATURES - 1);
  assign row_tvalid = feature_valid && ends_beat;
  assign feature_ready = has_room && !in_header_q;

  always_comb begin
    header_word = header[24*COLUMNS+:24];
    for (int i = 0; i < COLUMNS; i++) if (place_q == PLACE_BITS'(i)) header_word = header[24*i+:24];
  end

  for (genvar i = 0; i < WAYS; i++) begin : g_way
    logic [31:0] word_q;
    always_ff @(posedge clk) if (way == INDEX_BITS'(i)) word_q <= word;
    assign row_tdata[32*i+:32] = i < WAYS - 1 && way > INDEX_BITS'(i) ? word_q : word;
  end

  always_ff @(posedge clk) begin
    if (feature_valid && has_room) begin
      index_q <= ends_part ? '0 : index_q + 1'b1;
      place_q <= in_header_q ? place_q + 1'b1 : FIRST_PLACE;
      if (ends_part) in_header_q <= HAS_HEADER && !in_header_q;
    end
    if (rst) {index_q, place_q, in_header_q} <= {INDEX_BITS'(0), FIRST_PLACE, HAS_HEADER};
  end
endmodule
