// The CRC-32 of zlib and Ethernet, over BITS bits per cycle, lowest first. A message's checksum is
// ~crc, and is_whole is high after a message followed by its checksum.
// Latency: one cycle. restart wins over step.
module hf_crc #(
    parameter int BITS = 8
) (
    input  logic            clk,
    input  logic            restart,
    input  logic            step,
    input  logic [BITS-1:0] data,
    output logic [    31:0] crc,
    output logic            is_whole
);
  logic [31:0] next;

  always_comb begin
    next = crc;
    for (int i = 0; i < BITS; i++) next = next >> 1 ^ ({32{next[0] ^ data[i]}} & 32'hedb88320);
  end

  always_ff @(posedge clk) if (restart || step) crc <= restart ? '1 : next;

  assign is_whole = crc == 32'hdebb20e3;
endmodule
