// Runs the steps of hf_spectrum_pkg for each channel of a window, one operation in each tick.
// A step waits DRAIN ticks after its last operation, so it stays current until that has been stored.
// The time depends on nothing but the speed of order bands, and on word_ready. Reset abandons the
// window.
module hf_spectrum_steps #(
    parameter int CHANNELS = 1,
    parameter int STAGES = 6,
    parameter int FRACTION = 24,
    parameter int LOG_FRACTION = 14,
    parameter int SCALE_SHIFTS = 45,
    parameter int BANDS = 1,
    parameter int ENVELOPE_BANDS = 0,
    parameter int ENVELOPE_TOP = 0,
    parameter bit HAS_ORDERS = 0,
    parameter bit HAS_STATISTICS = 0,
    parameter int DRAIN = 5,
    localparam int CHANNEL_BITS = $clog2(CHANNELS + 1),
    localparam int EDGE_BITS = $clog2(BANDS + ENVELOPE_BANDS + 2)
) (
    input  logic                    clk,
    input  logic                    rst,
    input  logic                    tick,
    input  logic                    start,
    input  logic [      STAGES-1:0] last_bin,     // of the band
    input  logic                    word_ready,
    output logic                    word_valid,
    output logic [             3:0] step,
    output logic [             3:0] measured,     // the step whose sum the logarithm is of
    output logic [             1:0] signal,
    output logic [CHANNEL_BITS-1:0] channel,
    output logic                    area,         // that holds the signal; results go to the other
    output logic [      STAGES-1:0] index,
    output logic [             1:0] term,         // of this index's operations
    output logic [      STAGES-2:0] column_mask,  // the bits of index that number a sub-transform
    output logic [   EDGE_BITS-1:0] edge_number,
    output logic                    issuing,
    output logic                    opening,      // this is the step's first operation
    output logic                    closing,
    output logic                    done          // the step ends with this cycle
);
  localparam logic [3:0] TO_BAND = HAS_ORDERS ? hf_spectrum_pkg::EDGE : hf_spectrum_pkg::BAND;
  localparam bit HAS_ENVELOPE = ENVELOPE_BANDS > 0;
  localparam int HALF = 1 << (STAGES - 1);

  logic [5:0] count_q;
  logic [2:0] drain_q;
  logic [3:0] next;
  logic last_term, last_index;

  wire in_carrier = HAS_ENVELOPE && signal == hf_spectrum_pkg::CARRIER;
  wire in_envelope = HAS_ENVELOPE && signal == hf_spectrum_pkg::ENVELOPE;
  wire in_band = step == hf_spectrum_pkg::BAND;
  wire is_counted = step == hf_spectrum_pkg::SCALE || step == hf_spectrum_pkg::NORMALISE;
  wire at_top = index == STAGES'(in_envelope ? ENVELOPE_TOP : HALF);
  // The bins below the first edge are passed over as a band that gives no feature.
  wire is_first_edge = edge_number == EDGE_BITS'(in_envelope ? BANDS + 1 : 0);
  wire is_last_edge = edge_number == EDGE_BITS'(in_envelope ? BANDS + 1 + ENVELOPE_BANDS : BANDS);
  wire ends_band = step == hf_spectrum_pkg::EMIT && measured == hf_spectrum_pkg::BAND;
  wire ends_signal = ends_band && is_last_edge;
  wire ends_channel = ends_signal && (in_envelope || !HAS_ENVELOPE);
  wire is_last_channel = channel == CHANNEL_BITS'(CHANNELS - 1);

  assign closing = issuing && last_term && last_index;
  assign done = step == hf_spectrum_pkg::IDLE ? start
      : tick && !issuing && drain_q == 0 && !word_valid;

  always_comb begin
    last_term  = 1'b1;
    last_index = &index;
    case (step)
      hf_spectrum_pkg::STAGE: {last_term, last_index} = {term[1], &index[STAGES-2:0]};
      hf_spectrum_pkg::HANN: last_term = term[1];
      hf_spectrum_pkg::BAND: {last_term, last_index} = {term[0], index >= last_bin || at_top};
      hf_spectrum_pkg::DIGIT: {last_term, last_index} = {term[0], 1'b1};
      hf_spectrum_pkg::SCALE: last_index = count_q == 6'(SCALE_SHIFTS - 1);
      hf_spectrum_pkg::NORMALISE: last_index = count_q == 6'(2 * FRACTION - 2);
      hf_spectrum_pkg::EDGE: if (HAS_ORDERS) last_index = 1'b1;
      hf_spectrum_pkg::PEAK: if (HAS_STATISTICS) last_index = 1'b1;
      default: ;
    endcase
  end

  always_comb begin
    next = hf_spectrum_pkg::NORMALISE;
    case (step)
      hf_spectrum_pkg::IDLE: next = hf_spectrum_pkg::MEAN;
      hf_spectrum_pkg::MEAN: next = hf_spectrum_pkg::ENERGY;
      hf_spectrum_pkg::ENERGY: next = hf_spectrum_pkg::SCALE;
      hf_spectrum_pkg::SCALE: next = hf_spectrum_pkg::LOAD;
      hf_spectrum_pkg::LOAD:
      next = HAS_STATISTICS && signal == hf_spectrum_pkg::SAMPLES ? hf_spectrum_pkg::POWER
          : hf_spectrum_pkg::STAGE;
      hf_spectrum_pkg::STAGE:
      next = column_mask[0] ? step : in_carrier ? hf_spectrum_pkg::SQUARE : hf_spectrum_pkg::HANN;
      hf_spectrum_pkg::SQUARE:
      if (in_carrier) next = hf_spectrum_pkg::ENERGY;
      else if (HAS_STATISTICS) next = hf_spectrum_pkg::FOURTH;
      hf_spectrum_pkg::HANN: next = TO_BAND;
      hf_spectrum_pkg::EDGE: next = hf_spectrum_pkg::BAND;
      hf_spectrum_pkg::BAND: if (is_first_edge) next = TO_BAND;
      hf_spectrum_pkg::NORMALISE: next = hf_spectrum_pkg::DIGIT;
      hf_spectrum_pkg::DIGIT: next = count_q == 6'(LOG_FRACTION - 1) ? hf_spectrum_pkg::EMIT : step;
      hf_spectrum_pkg::EMIT:
      if (ends_channel) next = is_last_channel ? hf_spectrum_pkg::IDLE : hf_spectrum_pkg::MEAN;
      else if (ends_signal) next = hf_spectrum_pkg::ENERGY;
      else if (ends_band) next = TO_BAND;
      else if (measured == hf_spectrum_pkg::POWER) next = hf_spectrum_pkg::SQUARE;
      else if (measured == hf_spectrum_pkg::FOURTH) next = hf_spectrum_pkg::PEAK;
      else next = hf_spectrum_pkg::STAGE;
      default: ;
    endcase
  end

  if (HAS_STATISTICS) begin : g_statistics
    always_ff @(posedge clk) if (done && next == hf_spectrum_pkg::NORMALISE) measured <= step;
  end else begin : g_bands_only
    assign measured = hf_spectrum_pkg::BAND;
  end

  always_ff @(posedge clk) begin
    if (word_ready) word_valid <= 1'b0;
    if (tick && drain_q != 0) drain_q <= drain_q - 1'b1;
    if (tick && issuing) begin
      opening <= 1'b0;
      term <= last_term ? '0 : term + 1'b1;
      if (is_counted) count_q <= closing ? '0 : count_q + 1'b1;
      if (last_term && (in_band ? !at_top : !last_index && !is_counted)) index <= index + 1'b1;
      if (closing) {issuing, drain_q} <= {1'b0, 3'(DRAIN - 1)};
    end
    if (done) begin
      step <= next;
      opening <= 1'b1;
      issuing <= next != hf_spectrum_pkg::IDLE && next != hf_spectrum_pkg::EMIT;
      word_valid <= next == hf_spectrum_pkg::EMIT;
      count_q <= next == hf_spectrum_pkg::DIGIT && step == next ? count_q + 1'b1 : '0;
      column_mask <= step == hf_spectrum_pkg::STAGE ? column_mask >> 1 : '1;
      // The bin outlasts the steps that finish its band.
      if (ends_signal || (step < hf_spectrum_pkg::BAND || step > hf_spectrum_pkg::EDGE)) index <= '0;
      if (ends_band || (in_band && is_first_edge)) edge_number <= edge_number + 1'b1;
      if (step == hf_spectrum_pkg::LOAD || step == hf_spectrum_pkg::STAGE) area <= !area;
      if (step == hf_spectrum_pkg::SQUARE && in_carrier)
        {area, signal} <= {!area, hf_spectrum_pkg::ENVELOPE};
      if (ends_signal && HAS_ENVELOPE) signal <= hf_spectrum_pkg::CARRIER;
      if (ends_channel && CHANNELS > 1) channel <= is_last_channel ? '0 : channel + 1'b1;
      if (next == hf_spectrum_pkg::MEAN) {edge_number, signal} <= '0;
    end
    if (rst) {step, issuing, word_valid, drain_q, term, channel, area} <= '0;
  end
endmodule
