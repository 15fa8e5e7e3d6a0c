// Carries beats and register accesses between a byte stream and the monitor, one request at a time.
// docs/drivers.md gives the frames. A request runs only once its checksum is right. One that repeats
// the last one's tag is answered again but not run again, so a lost reply never scores a row twice;
// the monitor holds a row's result for that until the next request. With samples, each result goes
// out unasked instead, even while a request runs.
// Latency: two cycles for each byte, then the monitor's. Reset forgets the request and its tag.
module hf_bridge #(
    parameter int WAYS = 1,
    parameter int FRAME_BYTES = 512,  // a power of two
    parameter int SAMPLE_SOURCE = 0  // 0 for a monitor that takes rows, 1 for the host, 2 for I2S
) (
    input  logic               clk,
    input  logic               rst,
    input  logic               rx_valid,
    input  logic [        7:0] rx_data,
    output logic               tx_valid,
    input  logic               tx_ready,
    output logic [        7:0] tx_data,
    output logic [32*WAYS-1:0] s_axis_tdata,
    output logic               s_axis_tuser,
    output logic               s_axis_tlast,
    output logic               s_axis_tvalid,
    input  logic               s_axis_tready,
    input  logic [      127:0] m_axis_tdata,
    input  logic               m_axis_tvalid,
    output logic               m_axis_tready,
    output logic [       11:0] address,
    output logic [       31:0] s_axil_wdata,
    output logic               write_valid,
    input  logic               write_ready,  // the monitor takes address and data together
    output logic               s_axil_arvalid,
    input  logic               s_axil_arready,
    input  logic [       31:0] s_axil_rdata,
    input  logic               s_axil_rvalid,
    output logic               s_axil_rready
);
  localparam bit HAS_SAMPLES = SAMPLE_SOURCE != 0;
  localparam int FILL_BITS = $clog2(4 * WAYS) + 1;
  localparam logic [2:0] DECIDE = 0, TAKE = 1, READ = 2, WRITE = 3, BEAT = 4, AWAIT = 5, REPLY = 6;

  logic [2:0] state_q;
  logic [1:0] header_q;  // the tag and the address have been taken
  logic [FILL_BITS-1:0] filled_q;
  logic [7:0] tag_q, register_q, stored;
  logic [5:0] results_q;
  logic held, exhausted, sent, has_tag_q, repeated_q, sending_q, unasked_q;

  wire is_read = !tag_q[1];
  wire has_beats = tag_q[1:0] == 3;
  wire is_row = has_beats && !HAS_SAMPLES;
  wire full = has_beats ? filled_q[FILL_BITS-1] : filled_q[2];
  wire [7:0] previous = s_axis_tdata[32*WAYS-1-:8];  // stored comes too late to compare
  wire replied = sent && !unasked_q;
  // A row gets its result even if it is empty, and a beat that is cut short is marked as bad.
  wire ends_beat = full || (exhausted && (is_row || filled_q != 0));

  assign s_axis_tvalid = state_q == BEAT;
  assign s_axis_tlast = exhausted && !HAS_SAMPLES;
  assign s_axis_tuser = !full;
  assign address = {2'b00, register_q, 2'b00};
  assign s_axil_wdata = s_axis_tdata[32*WAYS-1-:32];
  assign write_valid = state_q == WRITE;
  assign s_axil_arvalid = state_q == READ;
  assign s_axil_rready = !held;

  hf_frame_receiver #(FRAME_BYTES) requests (
      .take  (state_q == TAKE),
      .finish(replied),
      .*
  );

  hf_frame_sender replies (
      .valid(sending_q),
      .tag(unasked_q ? {results_q, 2'b00} : tag_q),
      .has_word(is_read || has_beats),
      .word(HAS_SAMPLES && !is_read ? SAMPLE_SOURCE : s_axil_rdata),
      .has_result(unasked_q || is_row),
      .result(m_axis_tdata),
      .*
  );

  always_ff @(posedge clk) begin
    case (state_q)
      DECIDE:
      if (!held) {header_q, filled_q} <= '0;
      else if (!header_q[1]) state_q <= TAKE;
      else if (is_read) state_q <= READ;
      else if (repeated_q) state_q <= AWAIT;
      else if (has_beats ? ends_beat : full) state_q <= has_beats ? BEAT : WRITE;
      else state_q <= exhausted ? AWAIT : TAKE;
      TAKE: begin
        state_q <= DECIDE;
        header_q <= {header_q[0], 1'b1};
        s_axis_tdata <= {stored, s_axis_tdata[32*WAYS-1:8]};
        if (header_q[1]) filled_q <= filled_q + 1'b1;
        else if (header_q[0]) begin
          {register_q, tag_q, has_tag_q} <= {stored, previous, 1'b1};
          repeated_q <= has_tag_q && previous == tag_q;
        end
      end
      READ: if (s_axil_arready) state_q <= AWAIT;
      WRITE: if (write_ready) {state_q, filled_q} <= {DECIDE, FILL_BITS'(0)};
      BEAT: if (s_axis_tready) {state_q, filled_q} <= {exhausted ? AWAIT : DECIDE, FILL_BITS'(0)};
      AWAIT: if (is_row ? m_axis_tvalid : !is_read || s_axil_rvalid) state_q <= REPLY;
      default: if (replied) state_q <= DECIDE;
    endcase

    m_axis_tready <= HAS_SAMPLES ? sent && unasked_q
        : s_axil_arvalid || write_valid || (s_axis_tvalid && !s_axis_tready);
    if (!sending_q) begin
      sending_q <= state_q == REPLY || (HAS_SAMPLES && m_axis_tvalid && !m_axis_tready);
      unasked_q <= HAS_SAMPLES && state_q != REPLY;
    end
    if (sent) {sending_q, results_q} <= {1'b0, results_q + 6'(unasked_q)};
    if (rst) {state_q, has_tag_q, sending_q, results_q} <= '0;
  end
endmodule
