// Stores a frame's bytes, unescaped, and holds it once its checksum is right. docs/drivers.md gives
// the frames. Bytes that come meanwhile are lost, and a frame that is too long is dropped.
// A byte must hold for 9 cycles. take moves to the next byte, which follows in 2 cycles, and
// finish begins a new frame. Reset drops the frame.
module hf_frame_receiver #(
    parameter int FRAME_BYTES = 512  // a power of two
) (
    input  logic       clk,
    input  logic       rst,
    input  logic       rx_valid,
    input  logic [7:0] rx_data,
    output logic       held,
    output logic [7:0] stored,
    output logic       exhausted,  // only the checksum is left
    input  logic       take,
    input  logic       finish
);
  localparam int COUNT_BITS = $clog2(FRAME_BYTES);
  localparam logic [7:0] FLAG = 8'h7e, ESCAPE = 8'h7d, FLIP = 8'h20;

  logic [COUNT_BITS-1:0] count_q, reading_q;
  logic [31:0] unused_crc;
  logic [2:0] bit_q;
  logic escaped_q, checking_q, is_whole;

  wire arrives = rx_valid && !held;
  wire ends_frame = arrives && rx_data == FLAG;
  wire ends_byte = &bit_q;
  wire [7:0] received = escaped_q ? rx_data ^ FLIP : rx_data;
  // The count starts at -4, so that it leaves out the checksum.
  wire is_full = count_q == COUNT_BITS'(-5);
  wire is_short = count_q < 2 || count_q >= COUNT_BITS'(-5);

  assign exhausted = reading_q == count_q;

  hf_memory #(8, FRAME_BYTES) frame (
      .clk,
      .write(ends_byte),
      .write_address(count_q + COUNT_BITS'(4)),
      .write_data(received),
      .read(1'b1),
      .read_address(reading_q),
      .read_data(stored)
  );

  hf_crc #(1) checksum (
      .clk,
      .restart(rst || ends_frame),
      .step(checking_q),
      .data(received[bit_q]),
      .crc(unused_crc),
      .is_whole
  );

  always_ff @(posedge clk) begin
    if (arrives) checking_q <= rx_data != FLAG && rx_data != ESCAPE;
    if (arrives && rx_data == ESCAPE) escaped_q <= 1'b1;
    bit_q <= checking_q ? bit_q + 1'b1 : '0;
    if (ends_byte && !is_full) count_q <= count_q + 1'b1;
    if (ends_byte || ends_frame || rst) {checking_q, escaped_q} <= '0;
    if (take) reading_q <= reading_q + 1'b1;
    if (!held) reading_q <= '0;
    if (ends_frame && is_whole && !is_short) held <= 1'b1;
    else if (ends_frame || finish || rst) {held, count_q} <= {1'b0, COUNT_BITS'(-4)};
    if (rst) held <= 1'b0;
  end
endmodule
