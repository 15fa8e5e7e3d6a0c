// Sends a tag, then 0, 4 or 16 bytes, as a frame with its checksum. docs/drivers.md gives the
// frames. The inputs must hold from valid until sent pulses. Reset abandons the frame.
// Throughput: at most one byte in 10 cycles.
module hf_frame_sender (
    input  logic         clk,
    input  logic         rst,
    input  logic         valid,
    input  logic [  7:0] tag,
    input  logic         has_word,
    input  logic [ 31:0] word,
    input  logic         has_result,
    input  logic [127:0] result,
    output logic         sent,
    output logic         tx_valid,
    input  logic         tx_ready,
    output logic [  7:0] tx_data
);
  localparam logic [7:0] FLAG = 8'h7e, ESCAPE = 8'h7d, FLIP = 8'h20;
  localparam logic [2:0] OPEN = 0, CLOSE = 1, TAG = 4, DATA = 5, CHECK = 6;

  logic [31:0] crc;
  logic [7:0] next, sending_q;
  logic [3:0] position_q;
  logic [2:0] state_q, bit_q;
  logic escaped_q, checking_q, unused_is_whole;

  wire in_body = state_q[2];
  wire must_escape = in_body && (sending_q == FLAG || sending_q == ESCAPE) && !escaped_q;
  wire ends_byte = &bit_q;
  wire ends_word = &position_q[1:0];

  always_comb
    case (state_q)
      TAG: next = tag;
      DATA: next = has_result ? result[8*position_q+:8] : word[8*position_q[1:0]+:8];
      CHECK: next = ~crc[7:0];
      default: next = FLAG;
    endcase

  assign tx_data = must_escape ? ESCAPE : escaped_q ? sending_q ^ FLIP : sending_q;
  assign sent = ends_byte && state_q == CLOSE;

  // Feeding the checksum its own low bit shifts the next one down.
  hf_crc #(1) checksum (
      .clk,
      .restart(!in_body),
      .step(checking_q),
      .data(state_q == CHECK ? crc[0] : sending_q[bit_q]),
      .crc,
      .is_whole(unused_is_whole)
  );

  // Each byte is fetched, offered until it is taken, and then added to the checksum.
  always_ff @(posedge clk) begin
    if (!tx_valid && !checking_q) {sending_q, tx_valid} <= {next, valid};
    if (tx_valid && tx_ready) {escaped_q, tx_valid, checking_q} <= {{2{must_escape}}, !must_escape};
    bit_q <= checking_q ? bit_q + 1'b1 : '0;
    if (ends_byte) begin
      checking_q <= 1'b0;
      position_q <= state_q == DATA || state_q == CHECK ? position_q + 1'b1 : '0;
      case (state_q)
        OPEN: state_q <= TAG;
        TAG: state_q <= has_word || has_result ? DATA : CHECK;
        DATA: if (has_result ? &position_q : ends_word) state_q <= CHECK;
        CHECK: if (ends_word) state_q <= CLOSE;
        default: state_q <= OPEN;
      endcase
    end
    if (rst) {state_q, bit_q, escaped_q, checking_q, tx_valid} <= '0;
  end

  wire unused_high_bits = ^crc;
endmodule
