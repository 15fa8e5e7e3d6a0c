// One 32-bit level for each regime, read by the datapath and read or written by the registers.
// Latency: one cycle. Reset leaves written levels as they are. An absent regime reads as zero.
module hf_levels #(
    parameter int REGIMES = 1,
    parameter FILE = "",
    localparam int REGIME_BITS = REGIMES > 1 ? $clog2(REGIMES) : 1
) (
    input  logic                   clk,
    input  logic [REGIME_BITS-1:0] regime,
    output logic [           31:0] level,
    input  logic [            7:0] selected,
    output logic [           31:0] selected_level,
    input  logic                   write,
    input  logic [           31:0] write_data
);
  logic [31:0] levels[0:REGIMES-1];
  initial $readmemh(FILE, levels);

  wire exists = 32'(selected) < REGIMES;

  always @(posedge clk) begin
    if (write && exists) levels[selected[REGIME_BITS-1:0]] <= write_data;
    level <= levels[regime];
    selected_level <= exists ? levels[selected[REGIME_BITS-1:0]] : '0;
  end
endmodule
