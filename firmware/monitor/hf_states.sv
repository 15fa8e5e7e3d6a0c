// The baselines and smoothed values of every machine, WAYS features per cycle.
// A share reads the state at address, and writes the new state to the other bank, in its low bit.
// Latency: 3 cycles to odd, 4 to values. stored follows address by a cycle, while no share is in
// flight. Reset drops the shares in flight.
module hf_states #(
    parameter int WAYS = 1,
    parameter int DEPTH = 2,
    parameter int SHARE_BITS = 24,
    parameter int STATE_BITS = 32,
    parameter int OUT_BITS = 18,
    parameter int BASELINE_ROWS = 16,
    parameter int SMOOTHING_SHIFT = 4,
    parameter int OUT_SHIFT = 4,
    localparam int ADDRESS_BITS = $clog2(DEPTH)
) (
    input  logic                       clk,
    input  logic                       rst,
    input  logic [   ADDRESS_BITS-1:0] address,
    input  logic                       calibrating,
    input  logic                       first_row,
    input  logic [           WAYS-1:0] is_feature,
    input  logic [WAYS*STATE_BITS-1:0] limits,        // a cycle after their group
    input  logic                       shares_valid,
    input  logic [WAYS*SHARE_BITS-1:0] shares,
    output logic                       advances,      // address may move on
    output logic                       odd,
    output logic                       valid,
    output logic [  WAYS*OUT_BITS-1:0] values,
    output logic [           WAYS-1:0] at_rail,
    input  logic                       commanded,
    input  logic [               31:0] selected,      // twice the way, plus 1 if smoothed
    input  logic                       edits,
    input  logic [     STATE_BITS-1:0] edited,
    output logic [     STATE_BITS-1:0] stored
);
  localparam int WORD_BITS = 2 * WAYS * STATE_BITS;

  logic [ADDRESS_BITS-1:0] row_write_address;
  logic [WORD_BITS-1:0] old_word, row_word, edited_word;
  logic [WAYS-1:0] is_odd;
  logic row_writes;

  assign advances = shares_valid;
  assign odd = row_writes && |is_odd;
  assign stored = old_word[selected*STATE_BITS+:STATE_BITS];

  hf_memory #(WORD_BITS, DEPTH) states (
      .clk,
      .write(row_writes || edits),
      .write_address(row_writes ? row_write_address : address),
      .write_data(commanded ? edited_word : row_word),
      .read(1'b1),
      .read_address(address),
      .read_data(old_word)
  );

  hf_delay #(1, 3) write_line (clk, rst, shares_valid, row_writes);
  hf_delay #(1, 1) out_line (clk, rst, row_writes, valid);
  hf_delay #(ADDRESS_BITS, 3) address_line (clk, 1'b0, address ^ ADDRESS_BITS'(1), row_write_address);

  for (genvar i = 0; i < 2 * WAYS; i++) begin : g_edit
    assign edited_word[i*STATE_BITS+:STATE_BITS] =
        selected == i ? edited : old_word[i*STATE_BITS+:STATE_BITS];
  end

  for (genvar way = 0; way < WAYS; way++) begin : g_way
    hf_smoother #(
        .SHARE_BITS(SHARE_BITS),
        .STATE_BITS(STATE_BITS),
        .OUT_BITS(OUT_BITS),
        .BASELINE_ROWS(BASELINE_ROWS),
        .SMOOTHING_SHIFT(SMOOTHING_SHIFT),
        .OUT_SHIFT(OUT_SHIFT)
    ) smoother (
        .clk,
        .learning(calibrating),
        .first_row,
        .is_feature(is_feature[way]),
        .share(shares[way*SHARE_BITS+:SHARE_BITS]),
        .old_baseline(old_word[2*way*STATE_BITS+:STATE_BITS]),
        .old_smoothed(old_word[(2*way+1)*STATE_BITS+:STATE_BITS]),
        .limit(limits[way*STATE_BITS+:STATE_BITS]),
        .baseline(row_word[2*way*STATE_BITS+:STATE_BITS]),
        .smoothed(row_word[(2*way+1)*STATE_BITS+:STATE_BITS]),
        .odd(is_odd[way]),
        .out(values[way*OUT_BITS+:OUT_BITS]),
        .at_rail(at_rail[way])
    );
  end
endmodule
