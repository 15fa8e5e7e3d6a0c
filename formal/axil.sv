// hf_axil against any master that keeps AXI4-Lite's rules, any register file, and any stalls.
module axil (
    input logic clk, rst, stall,
    input logic [11:0] s_axil_awaddr, s_axil_araddr,
    input logic [31:0] s_axil_wdata, read_data,
    input logic [3:0] s_axil_wstrb,
    input logic s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready
);
  logic s_axil_awready, s_axil_wready, s_axil_bvalid, s_axil_arready, s_axil_rvalid, write;
  logic [1:0] s_axil_bresp, s_axil_rresp;
  logic [11:0] write_address, read_address;
  logic [31:0] s_axil_rdata, write_data, write_mask;

  hf_axil slave (.*);

  wire aw = s_axil_awvalid && s_axil_awready, w = s_axil_wvalid && s_axil_wready;
  wire ar = s_axil_arvalid && s_axil_arready;
  wire b = s_axil_bvalid && s_axil_bready, r = s_axil_rvalid && s_axil_rready;
  wire could_write = s_axil_awvalid && s_axil_wvalid && !s_axil_bvalid && !stall && !aw;
  wire could_read = s_axil_arvalid && !s_axil_rvalid && !stall && !ar;

  logic started = 0;
  logic [1:0] writes, reads;  // accepted, and not yet answered

  always @(posedge clk) begin
    started <= 1;
    writes  <= rst ? 0 : writes + aw - b;
    reads   <= rst ? 0 : reads + ar - r;
    if (!started) assume (rst);

    if (started && $past(rst)) assert (!s_axil_bvalid && !s_axil_rvalid && !write);
    if (started && !$past(rst)) begin
      if ($past(s_axil_awvalid && !aw)) assume (s_axil_awvalid && $stable(s_axil_awaddr));
      if ($past(s_axil_wvalid && !w)) assume (s_axil_wvalid && $stable({s_axil_wdata, s_axil_wstrb}));
      if ($past(s_axil_arvalid && !ar)) assume (s_axil_arvalid && $stable(s_axil_araddr));

      // A response holds until it is taken.
      if ($past(s_axil_bvalid && !b)) assert (s_axil_bvalid);
      if ($past(s_axil_rvalid && !r)) assert (s_axil_rvalid && $stable(s_axil_rdata));
      // Each transfer has one response, from the next cycle on, and there are no others.
      assert (writes == {1'b0, s_axil_bvalid} && reads == {1'b0, s_axil_rvalid});
      assert (s_axil_bresp == 0 && s_axil_rresp == 0);
      // The registers see each write once, as it was sent, and a read returns what they showed.
      assert (write == aw && write == w);
      assert (write_address == {s_axil_awaddr[11:2], 2'b0} && write_data == s_axil_wdata);
      for (int i = 0; i < 32; i++) assert (write_mask[i] == s_axil_wstrb[i/8]);
      assert (read_address == {s_axil_araddr[11:2], 2'b0});
      if ($past(ar)) assert (s_axil_rdata == $past(read_data));
      // Nothing waits without cause, and nothing starts against a stall.
      assert (aw == $past(could_write) && ar == $past(could_read));
    end
  end
endmodule
