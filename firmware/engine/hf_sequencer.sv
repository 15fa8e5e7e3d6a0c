// Issues the steps of a static schedule, one per cycle, and starts again when the program ends.
// The compiler's waits cover every hazard but one: the first pass also waits here for its input,
// which it reads while the rest is still arriving. Reset returns to the start of the program.
// Latency: the first step can come two cycles after reset.
module hf_sequencer #(
    parameter int READ_BITS = 1,
    parameter int WEIGHT_ADDRESS_BITS = 1,
    parameter int RUNS = 1,
    parameter RUN_FILE = "",
    parameter logic [hf_program_pkg::RUN_BITS-1:0] RUN_STORED = 1,
    parameter logic [hf_program_pkg::RUN_BITS-1:0] RUN_CONSTANT = 0
) (
    input  logic                             clk,
    input  logic [hf_load_pkg::BUS_BITS-1:0] load,
    input  logic                             rst,
    input  logic [            READ_BITS-1:0] input_words,
    input  logic                             input_complete,
    output logic                             step,
    output logic                             ends_pass,
    output logic                             ends_program,
    output logic [                      1:0] piece,
    output logic [            READ_BITS-1:0] read_address,
    output logic [  WEIGHT_ADDRESS_BITS-1:0] weight_address
);
  localparam int COUNTER_BITS = RUNS > 1 ? $clog2(RUNS) : 1;
  // Counters are only as wide as the program's largest count.
  localparam logic [hf_program_pkg::RUN_BITS-1:0] EVER_SET = RUN_STORED | RUN_CONSTANT;
  localparam int WAIT_BITS = $clog2(int'(EVER_SET[73:62]) + 2);
  localparam int STEP_BITS = $clog2(int'(EVER_SET[61:46]) + 2);

  hf_program_pkg::run_t next;
  logic [COUNTER_BITS-1:0] counter_q;
  logic [WAIT_BITS-1:0] wait_q;
  logic [STEP_BITS-1:0] more_q;
  logic fetched_q, loaded_q, waiting_q, final_q, ends_pass_q, ends_program_q;

  wire starved = !input_complete && (read_address >= input_words || (final_q && ends_pass_q));
  wire advance = !loaded_q || (step && final_q);

  assign step = loaded_q && !waiting_q && !starved;
  assign ends_pass = step && final_q && ends_pass_q;
  assign ends_program = step && final_q && ends_program_q;

  hf_rom #(
      .SECTION(hf_load_pkg::RUN),
      .WIDTH(hf_program_pkg::RUN_BITS),
      .DEPTH(RUNS),
      .FILE(RUN_FILE),
      .STORED(RUN_STORED),
      .CONSTANT(RUN_CONSTANT)
  ) runs (
      .clk,
      .load,
      .read(advance),
      .address(counter_q),
      .data(next)
  );

  always_ff @(posedge clk) begin
    if (advance) begin
      counter_q <= counter_q == COUNTER_BITS'(RUNS - 1) ? '0 : counter_q + 1'b1;
      fetched_q <= 1'b1;
      loaded_q <= fetched_q;
      wait_q <= WAIT_BITS'(next.wait_cycles);
      waiting_q <= next.wait_cycles != 0;
      more_q <= STEP_BITS'(next.more_steps);
      final_q <= next.more_steps == 0;
      piece <= {next.takes_high, next.takes_low};
      read_address <= READ_BITS'(next.read_address);
      weight_address <= WEIGHT_ADDRESS_BITS'(next.weight_address);
      ends_pass_q <= next.ends_pass;
      ends_program_q <= next.ends_program;
    end else if (waiting_q) begin
      wait_q <= wait_q - 1'b1;
      waiting_q <= wait_q != 1;
    end else if (step) begin
      more_q <= more_q - 1'b1;
      final_q <= more_q == 1;
      read_address <= read_address + 1'b1;
      weight_address <= weight_address + 1'b1;
    end
    if (rst) begin
      counter_q <= '0;
      fetched_q <= 1'b0;
      loaded_q  <= 1'b0;
    end
  end

  wire unused_high_bits = ^next;
endmodule
