// Finds the first regime whose box holds the row's conditions, trying one per cycle.
// A box is a signed 24-bit low (inclusive) and high (exclusive) edge for each column.
// Latency: found pulses r + 1 cycles after searching rises, for regime r; the results follow it by
// a cycle and hold until the next search. An unknown condition gives regime zero.
// There is no reset.
module hf_regimes #(
    parameter int COLUMNS = 1,
    parameter int REGIMES = 1,
    parameter FILE = "",
    localparam int REGIME_BITS = REGIMES > 1 ? $clog2(REGIMES) : 1
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             searching,
    input  logic [           32*COLUMNS-1:0] conditions,
    output logic                             found,
    output logic [          REGIME_BITS-1:0] regime,
    output logic                             unknown
);
  logic [48*COLUMNS-1:0] box;
  logic [COLUMNS-1:0] within_box;
  logic [REGIME_BITS-1:0] reading_q, compared_q;
  logic has_compared_q, hit_q;

  wire [REGIME_BITS-1:0] address = searching ? reading_q + 1'b1 : '0;

  hf_rom #(
      .SECTION(hf_load_pkg::BOX),
      .WIDTH(48 * COLUMNS),
      .DEPTH(REGIMES),
      .FILE(FILE)
  ) boxes (
      .clk,
      .load,
      .read(1'b1),
      .address,
      .data(box)
  );

  for (genvar i = 0; i < COLUMNS; i++) begin : g_column
    wire signed [23:0] value = conditions[32*i+:24];
    wire signed [23:0] low = box[48*i+:24];
    wire signed [23:0] high = box[48*i+24+:24];
    wire fits = conditions[32*i+24+:8] == {8{value[23]}};
    assign within_box[i] = fits && value >= low && value < high;
  end

  assign found = searching && has_compared_q && (hit_q || compared_q == REGIME_BITS'(REGIMES - 1));

  always_ff @(posedge clk) begin
    reading_q <= address;
    compared_q <= reading_q;
    has_compared_q <= searching;
    hit_q <= &within_box;
    if (found) begin
      regime  <= hit_q ? compared_q : '0;
      unknown <= !hit_q;
    end
  end
endmodule
