// An AXI4-Lite slave that turns each transfer into a one-cycle access. Every response is OKAY.
// Outputs come from registers. A write takes effect before its response. Reset drops transfers.
// No transfer starts in the cycle after one in which stall is high.
// Latency: two cycles from a request to its response. Throughput: a read and a write every three.
module hf_axil #(
    parameter bit DEEP = 0
) (
    input  logic        clk,
    input  logic        rst,
    input  logic        stall,
    input  logic [11:0] s_axil_awaddr,
    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [31:0] s_axil_wdata,
    input  logic [ 3:0] s_axil_wstrb,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    output logic [ 1:0] s_axil_bresp,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    input  logic [11:0] s_axil_araddr,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    output logic [31:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,
    output logic        write,
    output logic [11:0] write_address,
    output logic [31:0] write_data,
    output logic [31:0] write_mask,
    output logic [11:0] read_address,
    input  logic [31:0] read_data
);
  assign s_axil_awready = write;
  assign s_axil_wready = write;
  assign s_axil_bresp = 2'b00;
  assign s_axil_rresp = 2'b00;
  assign write_data = s_axil_wdata;

  // An address comes at least a cycle before its access.
  hf_delay #(12, int'(DEEP)) write_line (clk, 1'b0, s_axil_awaddr & ~12'd3, write_address);
  hf_delay #(12, int'(DEEP)) read_line (clk, 1'b0, s_axil_araddr & ~12'd3, read_address);

  for (genvar i = 0; i < 4; i++) begin : g_byte
    assign write_mask[8*i+:8] = {8{s_axil_wstrb[i]}};
  end

  always_ff @(posedge clk) begin
    write <= s_axil_awvalid && s_axil_wvalid && !write && !s_axil_bvalid && !stall;
    s_axil_bvalid <= write || (s_axil_bvalid && !s_axil_bready);
    s_axil_arready <= s_axil_arvalid && !s_axil_arready && !s_axil_rvalid && !stall;
    s_axil_rvalid <= s_axil_arready || (s_axil_rvalid && !s_axil_rready);
    if (s_axil_arready) s_axil_rdata <= read_data;
    if (rst) {write, s_axil_bvalid, s_axil_arready, s_axil_rvalid} <= '0;
  end
endmodule
