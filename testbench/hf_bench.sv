// The design under test, with what must run at the simulator's own speed.
//
// With replay high, beats come from the file "beats" and each output beat goes to "results", with
// its latency and interval. With replay low, cocotb drives the streams. Either way, hung rises
// after +patience cycles without a transfer, and unstable if a stalled output beat changes.
//
// Each edge of cocotb's clock costs far more than the design does. So the bench adds cycles of its
// own between those edges, in zero time: always in a replay, and with hurry high while the design
// is busy, or cocotb is only waiting for a result. A waveform cannot show those cycles, so +unseen_rows
// stops them once that many rows have gone in.
module hf_bench #(
    parameter int INPUT_BITS  = 32,
    parameter int OUTPUT_BITS = 128
);
  /* verilator public_flat_rw_on */
  logic aclk, aresetn, replay, hurry, waiting, done, hung, unstable;
  logic [INPUT_BITS-1:0] s_axis_tdata;
  logic [INPUT_BITS/8-1:0] s_axis_tkeep;
  logic s_axis_tuser, s_axis_tlast, s_axis_tvalid, s_axis_tready;
  logic [OUTPUT_BITS-1:0] m_axis_tdata;
  logic [OUTPUT_BITS/8-1:0] m_axis_tkeep;
  logic m_axis_tlast, m_axis_tvalid, m_axis_tready;
  logic [11:0] s_axil_awaddr, s_axil_araddr;
  logic [31:0] s_axil_wdata, s_axil_rdata;
  logic [3:0] s_axil_wstrb;
  logic [1:0] s_axil_bresp, s_axil_rresp;
  logic s_axil_awvalid, s_axil_awready, s_axil_wvalid, s_axil_wready, s_axil_bvalid, s_axil_bready;
  logic s_axil_arvalid, s_axil_arready, s_axil_rvalid, s_axil_rready;
  logic alarm, healthy, irq;
  /* verilator public_off */
  logic batch, sample_lost = 1'b0;  // Only a monitor behind a spectrum has these.

  localparam int IN_FLIGHT = 4096;

  int beats_file, results_file, expected, patience, unseen_rows, pace;
  int cycle, quiet, received, row_start, rows_in, rows_out;
  int starts[IN_FLIGHT], intervals[IN_FLIGHT];
  logic [INPUT_BITS+31:0] record;
  logic [OUTPUT_BITS:0] stalled_beat;
  logic starts_row, stalled;

  logic extra_edge = 1'b0;
  wire clk = aclk || extra_edge;
  wire bus_is_idle = !(s_axil_awvalid || s_axil_wvalid || s_axil_bvalid || s_axil_arvalid || s_axil_rvalid);
  wire is_busy = (!s_axis_tready || waiting) && !m_axis_tvalid && bus_is_idle;
  // Stopping now and then keeps within Verilator's limit on iterations.
  wire wants_speed = replay ? rows_in < unseen_rows : hurry && is_busy;
  wire may_add = aresetn && !done && cycle[19:0] != 0 && wants_speed;

  always @(negedge aclk or posedge extra_edge or negedge extra_edge)
    extra_edge <= !extra_edge && !aclk && may_add;

  `DESIGN under_test (
      .aclk(clk),
      .*
  );

  initial begin
    if (!$value$plusargs("patience=%d", patience)) $fatal(1, "+patience is missing");
    if (!$value$plusargs("pace=%d", pace)) pace = 0;
    if (!$value$plusargs("unseen_rows=%d", unseen_rows)) unseen_rows = 32'h7fffffff;
    if ($value$plusargs("expected=%d", expected)) begin
      beats_file   = $fopen("beats", "rb");
      results_file = $fopen("results", "wb");
    end
  end

  wire taken = s_axis_tvalid && s_axis_tready;
  wire given = m_axis_tvalid && m_axis_tready;

  always @(posedge clk) begin
    cycle <= cycle + 1;
    quiet <= taken || given ? 0 : quiet + 1;
    if (quiet > patience) {hung, done} <= '1;
    stalled <= m_axis_tvalid && !m_axis_tready;
    stalled_beat <= {m_axis_tlast, m_axis_tdata};
    if (stalled && (!m_axis_tvalid || stalled_beat != {m_axis_tlast, m_axis_tdata})) unstable <= '1;

    if (replay && aresetn) begin
      if (pace != 0 && cycle % pace != 0) s_axis_tvalid <= 1'b0;
      else if (pace != 0 || !s_axis_tvalid || s_axis_tready) begin
        s_axis_tvalid <= $fread(record, beats_file) > 0;
        {s_axis_tlast, s_axis_tdata} <= record[INPUT_BITS:0];
      end
      if (taken) starts_row <= s_axis_tlast;
      if (taken && starts_row) begin
        row_start <= cycle;
        starts[rows_in%IN_FLIGHT] <= cycle;
        intervals[rows_in%IN_FLIGHT] <= cycle - row_start;
      end
      if (taken && s_axis_tlast) rows_in <= rows_in + 1;
      if (given && m_axis_tlast) rows_out <= rows_out + 1;
      if (given && !done) begin
        $fwrite(results_file, "%u%u%u", m_axis_tdata, cycle - starts[rows_out%IN_FLIGHT],
                intervals[rows_out%IN_FLIGHT]);
        received <= received + 1;
        if (received + 1 == expected) done <= '1;
      end
      if (done) $fflush(results_file);
    end

    if (!aresetn) begin
      {cycle, quiet, received, row_start, rows_in, rows_out, done, hung, stalled, unstable} <= '0;
      starts_row <= '1;
    end
  end
endmodule
