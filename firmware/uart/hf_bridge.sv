// Carries rows and register accesses between a byte stream and the monitor, one request at a time.
// docs/drivers.md gives the frames. A request runs only once its checksum is right. One that repeats
// the last one's tag is answered again but not run again, so a lost reply never scores a row twice;
// the monitor holds the result for that until the next request.
// Latency: two cycles for each byte, then the monitor's. Reset forgets the request and its tag.
module hf_bridge #(
    parameter int WAYS = 1,
    parameter int FRAME_BYTES = 512  // a power of two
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
  localparam int COUNT_BITS = $clog2(FRAME_BYTES);
  localparam int FILL_BITS = $clog2(4 * WAYS) + 1;
  localparam logic [7:0] FLAG = 8'h7e, ESCAPE = 8'h7d, FLIP = 8'h20;
  localparam logic [3:0] RECEIVE = 0, DECIDE = 1, TAKE = 2, READ = 3, WRITE = 4, BEAT = 5, AWAIT = 6;
  localparam logic [3:0] OPEN = 8, TAG = 9, DATA = 10, CHECK = 11, CLOSE = 12;

  logic [3:0] state_q, sent_q;
  logic [COUNT_BITS-1:0] count_q, taken_q;
  logic [FILL_BITS-1:0] filled_q;
  logic [7:0] tag_q, register_q, stored, sending;
  logic [31:0] crc;
  logic escaped_q, has_tag_q, repeated_q, is_whole;

  wire is_read = !tag_q[1];
  wire is_row = tag_q[1:0] == 3;
  wire receiving = state_q == RECEIVE;
  wire ends_frame = receiving && rx_valid && rx_data == FLAG;
  wire stores = receiving && rx_valid && rx_data != FLAG && rx_data != ESCAPE;
  wire [7:0] received = escaped_q ? rx_data ^ FLIP : rx_data;
  wire exhausted = count_q == 4;  // only the checksum is left
  wire full = is_row ? filled_q[FILL_BITS-1] : filled_q[2];

  wire in_body = state_q == TAG || state_q == DATA || state_q == CHECK;
  wire must_escape = in_body && (sending == FLAG || sending == ESCAPE) && !escaped_q;
  wire sends = tx_valid && tx_ready && !must_escape;

  always_comb
    case (state_q)
      TAG: sending = tag_q;
      DATA: sending = is_row ? m_axis_tdata[8*sent_q+:8] : s_axil_rdata[8*sent_q[1:0]+:8];
      CHECK: sending = ~crc[7:0];
      default: sending = FLAG;
    endcase

  assign tx_valid = state_q[3];
  assign tx_data = must_escape ? ESCAPE : escaped_q ? sending ^ FLIP : sending;
  assign s_axis_tvalid = state_q == BEAT;
  assign s_axis_tlast = exhausted;
  assign s_axis_tuser = !full;
  assign m_axis_tready = s_axil_arvalid || write_valid || (s_axis_tvalid && !s_axis_tready);
  assign address = {2'b00, register_q, 2'b00};
  assign s_axil_wdata = s_axis_tdata[32*WAYS-1-:32];
  assign write_valid = state_q == WRITE;
  assign s_axil_arvalid = state_q == READ;
  assign s_axil_rready = receiving;

  hf_memory #(8, FRAME_BYTES) frame (
      .clk,
      .write(stores),
      .write_address(count_q),
      .write_data(received),
      .read(1'b1),
      .read_address(taken_q),
      .read_data(stored)
  );

  // Feeding the checksum its own low byte shifts the next one down.
  hf_crc #(8) checksum (
      .clk,
      .restart(rst || ends_frame || state_q == CLOSE),
      .step(stores || (sends && in_body)),
      .data(receiving ? received : state_q == CHECK ? ~sending : sending),
      .*
  );

  always_ff @(posedge clk) begin
    if (receiving && rx_valid) escaped_q <= rx_data == ESCAPE;
    if (tx_valid && tx_ready) escaped_q <= must_escape;
    // A frame that is too long stops the count at its end, and is dropped.
    if (stores && !(&count_q)) count_q <= count_q + 1'b1;
    if (sends && state_q != OPEN && state_q != TAG) sent_q <= sent_q + 1'b1;

    case (state_q)
      RECEIVE: begin
        {taken_q, filled_q, sent_q} <= '0;
        if (ends_frame && is_whole && count_q >= 6 && !(&count_q)) state_q <= DECIDE;
        else if (ends_frame) count_q <= '0;
      end
      DECIDE:
      if (taken_q[COUNT_BITS-1:1] == 0) state_q <= TAKE;
      else if (is_read) state_q <= READ;
      else if (repeated_q) state_q <= AWAIT;
      else if (is_row) state_q <= full || exhausted ? BEAT : TAKE;
      else state_q <= full ? WRITE : exhausted ? AWAIT : TAKE;
      TAKE: begin
        state_q <= DECIDE;
        taken_q <= taken_q + 1'b1;
        count_q <= count_q - 1'b1;
        s_axis_tdata <= {stored, s_axis_tdata[32*WAYS-1:8]};
        if (taken_q == 0) {tag_q, has_tag_q, repeated_q} <= {stored, 1'b1, has_tag_q && stored == tag_q};
        else if (taken_q == 1) register_q <= stored;
        else filled_q <= filled_q + 1'b1;
      end
      READ: if (s_axil_arready) state_q <= AWAIT;
      WRITE: if (write_ready) {state_q, filled_q} <= {DECIDE, FILL_BITS'(0)};
      BEAT: if (s_axis_tready) {state_q, filled_q} <= {exhausted ? AWAIT : DECIDE, FILL_BITS'(0)};
      AWAIT: if (is_row ? m_axis_tvalid : !is_read || s_axil_rvalid) state_q <= OPEN;
      OPEN: if (sends) state_q <= TAG;
      TAG: if (sends) state_q <= is_row || is_read ? DATA : CHECK;
      DATA: if (sends && &sent_q[1:0] && (is_read || &sent_q)) state_q <= CHECK;
      CHECK: if (sends && &sent_q[1:0]) state_q <= CLOSE;
      default: if (sends) {state_q, count_q} <= {RECEIVE, COUNT_BITS'(0)};
    endcase
    if (rst) {state_q, count_q, escaped_q, has_tag_q} <= '0;
  end

  wire unused_high_bits = ^crc;
endmodule
