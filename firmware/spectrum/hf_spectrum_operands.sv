// What each operation of a step reads and does. There is no state.
//
// A stage takes the signal as rows of bins and columns of sub-transforms, and joins the left half
// of the columns with the right. That leaves the last stage's bins in order, with no bit reversal.
// The table holds a quarter wave, then from POWERS the powers of two, then the bands' edges.
module hf_spectrum_operands #(
    parameter int STAGES = 6,
    parameter int FRACTION = 24,
    parameter int CARRIER_FIRST = 0,
    parameter int CARRIER_LAST = 0,
    parameter int POWERS = 32,
    parameter int EDGE_BITS = 1,
    parameter int TABLE_BITS = 7
) (
    input  logic [           3:0] step,
    input  logic [           1:0] signal,
    input  logic                  area,
    input  logic [    STAGES-1:0] index,
    input  logic [           1:0] term,
    input  logic [    STAGES-2:0] column_mask,
    input  logic [ EDGE_BITS-1:0] edge_number,
    input  logic                  issuing,
    input  logic                  opening,
    input  logic                  closing,
    input  logic [           4:0] exponent,
    output logic                  from_ring,
    output logic                  read_area,
    output logic [    STAGES-1:0] read_index,
    output logic [TABLE_BITS-1:0] table_address,
    output logic                  multiply,
    output logic                  negate,         // the table's entry, by inverting its bits
    output logic                  restart,        // the sum
    output logic                  shift,          // the sum up, unless its top bit is set
    output logic                  store
);
  wire in_stage = step == hf_spectrum_pkg::STAGE;
  wire in_hann = step == hf_spectrum_pkg::HANN;
  wire in_band = step == hf_spectrum_pkg::BAND;
  wire in_digit = step == hf_spectrum_pkg::DIGIT;
  wire in_load = step == hf_spectrum_pkg::LOAD;
  wire normalises = step == hf_spectrum_pkg::NORMALISE;
  wire takes_input = step == hf_spectrum_pkg::MEAN || step == hf_spectrum_pkg::ENERGY || in_load;
  wire maps = in_load || step == hf_spectrum_pkg::SQUARE;

  // A row's number, shifted up past the columns, is also its angle.
  wire [STAGES-2:0] row = index[STAGES-2:0] & ~column_mask;
  wire [STAGES-1:0] mirrored = -(in_stage ? {1'b0, row} : index);
  wire [STAGES-1:0] column = {1'b0, index[STAGES-2:0] & column_mask};
  wire [STAGES-1:0] right_half = {column_mask, 1'b1} & ~{1'b0, column_mask};
  wire is_obtuse = row[STAGES-2];
  wire [STAGES-3:0] angle = row[STAGES-3:0];
  wire [STAGES-2:0] complement = {angle == 0, mirrored[STAGES-3:0]};

  // An index has its top bit set from the middle of the spectrum on.
  wire [STAGES-1:0] bin = index[STAGES-1] ? mirrored : index;
  wire is_stopped = CARRIER_LAST > 0 && signal == hf_spectrum_pkg::CARRIER && takes_input
      && !(bin > STAGES'(CARRIER_FIRST - 1) && bin <= STAGES'(CARRIER_LAST));

  logic [4:0] power;

  assign from_ring = takes_input && signal == hf_spectrum_pkg::SAMPLES;
  assign read_area = area ^ (in_band || in_digit || step == hf_spectrum_pkg::FOURTH);
  assign shift = issuing && (normalises || step == hf_spectrum_pkg::SCALE || (in_digit && term[0]));
  assign multiply = issuing && !shift && !is_stopped && !(in_hann && read_index == 0);
  assign negate = in_hann ? !term[1] : in_stage && term == 0 && is_obtuse;
  assign restart = issuing && !shift && (opening || maps || ((in_stage || in_hann) && term == 0));
  assign store = (issuing && (maps || term[1])) || (closing && (normalises || in_digit));

  always_comb begin
    read_index = index;
    if (in_stage)
      read_index = {term[0] ? mirrored[STAGES-2:0] : row, 1'b0} | column | (term[1] ? '0 : right_half);
    if (in_hann) read_index = index + {{STAGES - 1{term[0]}}, !term[1]};
    if (in_band && term[0]) read_index = mirrored;
    if (in_digit) read_index = '0;

    power = in_load ? exponent : in_hann ? 5'(FRACTION - 2) + 5'(term[1]) : 5'(FRACTION - STAGES);
    table_address = TABLE_BITS'(POWERS) | TABLE_BITS'(power);
    if (in_band || step == hf_spectrum_pkg::EDGE)
      table_address = TABLE_BITS'(POWERS + 32) + TABLE_BITS'(edge_number);
    if (in_stage)
      table_address = term[1] ? '0 : TABLE_BITS'(term[0] != is_obtuse ? complement : {1'b0, angle});
  end
endmodule
