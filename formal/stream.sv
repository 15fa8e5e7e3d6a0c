// The two ends of the streams, hf_framer and hf_verdict, against any sender and any receiver.
// What lies between them is left free, but for this: it scores a row once, after its last word, and
// holds its answer until the result is taken. The model may be withdrawn at any moment.
module stream #(
    parameter int WAYS = 1,
    parameter int FEATURES = 3,
    parameter int GROUPS = 4,
    parameter int HEADER_WORDS = 2
) (
    input logic clk, rst,
    input logic [32*WAYS-1:0] s_axis_tdata,
    input logic [4*WAYS-1:0] s_axis_tkeep,
    input logic s_axis_tuser, s_axis_tlast, s_axis_tvalid, m_axis_tready,
    input logic batch, hold, ready, found, score_done, no_model,
    input logic unknown, glitch, calibrating, clipped, odd_baseline, debounced,
    input logic above_threshold, above_warning,
    input logic [7:0] regime,
    input logic [31:0] score, error,
    input logic [47:0] positions
);
  localparam int BEATS = (HEADER_WORDS + WAYS - 1) / WAYS + (FEATURES + WAYS - 1) / WAYS;

  logic s_axis_tready, m_axis_tvalid, idle, row_taken, searching, words_valid, invalid, ends_packet;
  logic known, commit, scored, over, is_new;
  logic [127:0] m_axis_tdata;

  wire taken = s_axis_tvalid && s_axis_tready;
  wire release_row = m_axis_tvalid && m_axis_tready;

  hf_framer #(WAYS, FEATURES, GROUPS, HEADER_WORDS, HEADER_WORDS > 0) framer (
      .header(), .index(), .words(), .*
  );
  hf_verdict verdict (.*);

  // The row in flight, as the sender would count it.
  logic started = 0, ended, broken, surplus;
  logic [3:0] beats, groups;
  wire is_final = beats == BEATS - 1;
  wire is_ok = m_axis_tdata[66:64] == 1;

  always @(posedge clk) begin
    started <= 1;
    if (!started) assume (rst);
    groups <= groups + words_valid;
    if (taken && surplus) begin
      surplus <= !s_axis_tlast;
    end else if (taken) begin
      beats <= beats + 1;
      ended <= s_axis_tlast || is_final;
      surplus <= is_final && !s_axis_tlast && !batch;
      if (s_axis_tuser || (is_final ? !s_axis_tlast && !batch : s_axis_tlast)) broken <= 1;
    end
    if (rst || release_row) {beats, groups, ended, broken} <= 0;
    if (rst) surplus <= 0;

    if (started && $past(rst)) assert (!m_axis_tvalid && !words_valid);
    if (started) begin
      if (score_done) assume (groups == GROUPS && !m_axis_tvalid);
      if (!$past(rst) && $past(m_axis_tvalid && !m_axis_tready)) begin
        assume ($stable({score, error, positions, regime}));
        // A result holds until it is taken.
        assert (m_axis_tvalid && $stable({m_axis_tdata, ends_packet}));
      end
      // A result follows a whole row, which gave the network exactly its words.
      assert (groups <= GROUPS);
      if (m_axis_tvalid) assert (ended && groups == GROUPS);
      // No beat of the next row is taken before the result is, and surplus beats are never refused.
      if (ended && !surplus) assert (!s_axis_tready);
      if (surplus) assert (s_axis_tready);
      // Nothing waits without cause.
      if (!ended && ready && !hold && !searching) assert (s_axis_tready);
      if (!$past(rst) && $past(!m_axis_tvalid && (no_model ? row_taken : score_done)))
        assert (m_axis_tvalid);
      // A broken row, or one that ends with no model, is never ok and changes no state.
      if (m_axis_tvalid && broken) assert (!is_ok);
      if (is_new && $past(no_model)) assert (!is_ok);
      if (broken || no_model) assert (!commit);
    end
  end
endmodule
