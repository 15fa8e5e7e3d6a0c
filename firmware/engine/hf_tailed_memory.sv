// An hf_memory whose last TAIL words are in LUTs, so that they take no further row of RAM blocks.
// DEPTH - TAIL is a multiple of a power of two that is at least TAIL.
// Latency: one cycle; with a tail, data is then a multiplexer away from memory. There is no reset.
module hf_tailed_memory #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 2,
    parameter int TAIL = 0,
    parameter FILE = "",
    parameter TAIL_FILE = "",
    localparam int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1
) (
    input  logic                    clk,
    input  logic                    write,
    input  logic [ADDRESS_BITS-1:0] write_address,
    input  logic [       WIDTH-1:0] write_data,
    input  logic [ADDRESS_BITS-1:0] read_address,
    output logic [       WIDTH-1:0] read_data
);
  localparam int HEAD = DEPTH - TAIL;
  localparam int HEAD_BITS = HEAD > 1 ? $clog2(HEAD) : 1;
  localparam int TAIL_BITS = TAIL > 1 ? $clog2(TAIL) : 1;

  logic [WIDTH-1:0] from_head;

  wire writes_tail = TAIL > 0 && write_address >= ADDRESS_BITS'(HEAD);

  hf_memory #(WIDTH, HEAD, FILE) head (
      .clk,
      .write(write && !writes_tail),
      .write_address(write_address[HEAD_BITS-1:0]),
      .write_data,
      .read(1'b1),
      .read_address(read_address[HEAD_BITS-1:0]),
      .read_data(from_head)
  );

  if (TAIL > 0) begin : g_tail
    (* ram_style = "distributed", no_rw_check *) logic [WIDTH-1:0] words[0:TAIL-1];
    logic [WIDTH-1:0] from_tail;
    logic reads_tail_q;

    initial $readmemh(TAIL_FILE, words);

    always @(posedge clk) begin
      if (write && writes_tail) words[write_address[TAIL_BITS-1:0]] <= write_data;
      from_tail <= words[read_address[TAIL_BITS-1:0]];
      reads_tail_q <= read_address >= ADDRESS_BITS'(HEAD);
    end

    assign read_data = reads_tail_q ? from_tail : from_head;
  end else begin : g_whole
    assign read_data = from_head;
  end
endmodule
