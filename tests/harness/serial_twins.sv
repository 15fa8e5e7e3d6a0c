// Serial and parallel debounce, ranking and machine states, on one random row every 64 cycles.
module serial_twins (
    input logic clk
);
  localparam int ROWS = 20000;
  int row = 0, alarms = 0, odds = 0, rails = 0;
  logic [5:0] cycle = 0;
  wire rst = row == 0;

  logic [5:0] needed, window;
  logic [1:0] slot;
  logic fresh, known, scored, over, counted, serial_alarm, alarm, expected_alarm;
  int share_over;

  hf_serial_debounce #(3) serial_debounce (
      .clear(rst), .start(cycle == 8), .alarm(serial_alarm), .*
  );
  hf_debounce #(3) debounce (.commit(cycle == 50 && known && !rst), .*);

  logic [2:0] values;
  logic [47:0] positions, serial_positions;
  wire ranks = cycle >= 10 && cycle < 15;

  hf_serial_ranking #(3, 5) serial_ranking (
      .clear(cycle == 0), .valid(ranks), .positions(serial_positions), .*
  );
  hf_ranking #(1, 3, 5) ranking (.clear(cycle == 0), .valid(ranks), .keep(1'b1), .*);

  // Small enough for ties, rails and limits to be met exactly, and for nothing to wrap.
  logic [3:0] shares;
  logic [9:0] limits;
  logic [3:0] out[2], result[2];
  logic [9:0] stored[2];
  logic [1:0] odd, was_odd, valid, at_rail, was_at_rail;
  logic is_feature, smoothed;
  wire [1:0] address = {!is_feature, is_feature && 1'(step)};
  wire calibrating = step < 3, first_row = step == 0, commanded = cycle > 40;
  int step = 0;

  hf_serial_states #(4, 4, 10, 4, 3, 2, 1) serial_states (
      .shares_valid(cycle == 8), .advances(), .odd(odd[0]), .valid(valid[0]), .values(out[0]),
      .at_rail(at_rail[0]), .selects_smoothed(smoothed), .edits(1'b0), .edited(10'd0),
      .stored(stored[0]), .*
  );
  hf_states #(1, 4, 4, 10, 4, 3, 2, 1) states (
      .shares_valid(cycle == 8), .advances(), .odd(odd[1]), .valid(valid[1]), .values(out[1]),
      .at_rail(at_rail[1]), .selected(32'(smoothed)), .edits(1'b0), .edited(10'd0),
      .stored(stored[1]), .*
  );

  always @(posedge clk) begin
    cycle  <= cycle + 1'b1;
    values <= 3'($urandom);
    for (int i = 0; i < 2; i++) begin
      if (valid[i]) {result[i], was_at_rail[i]} <= {out[i], at_rail[i]};
      if (odd[i] && !calibrating) was_odd[i] <= 1'b1;
    end
    if (cycle == 0) begin
      if (row % 100 == 0) {needed, window, share_over} <= {12'($urandom), $urandom % 9};
      slot <= 2'($urandom % 3);
      {fresh, known, scored} <= {$urandom % 150 == 0, $urandom % 8 != 0, $urandom % 8 != 0};
      over <= $urandom % 8 < share_over;
      {shares, limits, smoothed} <= {4'($urandom), 10'($urandom % 12), 1'($urandom)};
      if (is_feature && !rst) step <= (step + 1) % 16;
      is_feature <= $urandom % 8 != 0;
      was_odd <= '0;
    end
    if (cycle == 49) expected_alarm <= alarm;
    if (cycle == 63) begin
      row <= row + 1;
      if (!rst) begin
        assert (serial_alarm == expected_alarm);
        assert (serial_positions == positions);
        assert (result[0] == result[1] && was_at_rail[0] == was_at_rail[1]);
        assert (was_odd[0] == was_odd[1]);
        assert (stored[0] == stored[1] || !is_feature || row < 20);
      end
      alarms <= alarms + int'(expected_alarm);
      odds   <= odds + int'(was_odd[0]);
      rails  <= rails + int'(was_at_rail[0]);
      if (row == ROWS) begin
        assert (alarms inside {[1000 : ROWS - 1000]} && odds > 1000 && rails > 10);
        $display("agreed");
        $finish;
      end
    end
  end
endmodule
