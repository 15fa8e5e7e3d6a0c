// Sends VALUE_BITS - 2 pseudo-random rows to the engine, from half scale down to the last bit, and
// folds their scores into a signature. Each row follows the score of the one before.
// finished pulses a cycle after the last score. Everything restarts while run is low.
module hf_self_test #(
    parameter int WAYS = 1,
    parameter int VALUE_BITS = 8,
    parameter int INPUT_GROUPS = 1
) (
    input  logic                       clk,
    input  logic                       run,
    output logic                       valid,
    output logic [WAYS*VALUE_BITS-1:0] values,
    input  logic                       score_valid,
    input  logic [               31:0] score,
    output logic                       finished,
    output logic [               15:0] signature
);
  localparam int GROUP_BITS = $clog2(INPUT_GROUPS + 1);

  logic [31:0] noise;
  logic [VALUE_BITS-1:0] mask_q;
  logic [GROUP_BITS-1:0] group_q;
  logic unused_is_whole;

  assign finished = run && !mask_q[0];
  assign valid = run && mask_q[0] && group_q != GROUP_BITS'(INPUT_GROUPS);

  hf_crc #(1) generator (
      .clk,
      .restart(!run),
      .step(valid),
      .data(1'b0),
      .crc(noise),
      .is_whole(unused_is_whole)
  );

  for (genvar way = 0; way < WAYS; way++) begin : g_way
    wire [VALUE_BITS-1:0] bits = VALUE_BITS'({noise, noise} >> 3 * way);
    assign values[way*VALUE_BITS+:VALUE_BITS] = bits[VALUE_BITS-1] ? bits | ~mask_q : bits & mask_q;
  end

  always_ff @(posedge clk) begin
    if (valid) group_q <= group_q + 1'b1;
    if (score_valid) begin
      group_q <= '0;
      mask_q <= mask_q >> 1;
      signature <= {signature[14:0], signature[15]} ^ score[15:0] ^ score[31:16];
    end
    if (!run) begin
      {group_q, signature} <= '0;
      mask_q <= {VALUE_BITS{1'b1}} >> 2;
    end
  end
endmodule
