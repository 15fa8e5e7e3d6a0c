// AXI4-Stream around the engine, for a plain hls4ml model: WAYS values per beat, each in a signed
// lane of LANE_BITS. Rows are counted, and TLAST marks the last beat of each output row.
// One row is in flight at a time; its output waits in a memory. Reset abandons it.
// Latency: one cycle to the engine, and two from it.
module hf_stream_shell #(
    parameter int WAYS = 1,
    parameter int VALUE_BITS = 8,
    parameter int LANE_BITS = 32,
    parameter int INPUT_GROUPS = 1,
    parameter int OUTPUT_GROUPS = 1
) (
    input  logic                       clk,
    input  logic                       rst,
    input  logic [ WAYS*LANE_BITS-1:0] s_axis_tdata,
    input  logic                       s_axis_tvalid,
    output logic                       s_axis_tready,
    output logic [ WAYS*LANE_BITS-1:0] m_axis_tdata,
    output logic                       m_axis_tvalid,
    input  logic                       m_axis_tready,
    output logic                       m_axis_tlast,
    output logic                       in_valid,
    output logic [WAYS*VALUE_BITS-1:0] in_values,
    input  logic                       out_valid,
    input  logic [WAYS*VALUE_BITS-1:0] out_values,
    input  logic [           WAYS-1:0] out_keep,
    input  logic [                2:0] out_tags,
    input  logic                       out_last,
    input  logic                       out_saturated
);
  localparam int COUNT_BITS = $clog2(INPUT_GROUPS + 1);
  localparam int ADDRESS_BITS = $clog2(OUTPUT_GROUPS + 1);

  logic [COUNT_BITS-1:0] received_q;
  logic [ADDRESS_BITS-1:0] written_q, read_q;
  logic [WAYS*VALUE_BITS-1:0] kept, stored;
  logic sent_q, finished_q;

  wire write = out_valid && out_tags[0];
  wire read = read_q != written_q && (!m_axis_tvalid || m_axis_tready);

  for (genvar way = 0; way < WAYS; way++) begin : g_way
    wire signed [VALUE_BITS-1:0] result = stored[way*VALUE_BITS+:VALUE_BITS];
    always_ff @(posedge clk)
      in_values[way*VALUE_BITS+:VALUE_BITS] <= s_axis_tdata[way*LANE_BITS+:VALUE_BITS];
    assign kept[way*VALUE_BITS+:VALUE_BITS] =
        out_keep[way] ? out_values[way*VALUE_BITS+:VALUE_BITS] : '0;
    assign m_axis_tdata[way*LANE_BITS+:LANE_BITS] = LANE_BITS'(result);
  end

  hf_memory #(
      .WIDTH(WAYS * VALUE_BITS),
      .DEPTH(OUTPUT_GROUPS + 1)
  ) output_row (
      .clk,
      .write,
      .write_address(written_q),
      .write_data(kept),
      .read,
      .read_address(read_q),
      .read_data(stored)
  );

  assign s_axis_tready = received_q != COUNT_BITS'(INPUT_GROUPS);
  assign m_axis_tlast  = read_q == ADDRESS_BITS'(OUTPUT_GROUPS);

  always_ff @(posedge clk) begin
    in_valid <= !rst && s_axis_tvalid && s_axis_tready;
    if (s_axis_tvalid && s_axis_tready) received_q <= received_q + 1'b1;
    if (write) written_q <= written_q + 1'b1;
    if (read) read_q <= read_q + 1'b1;
    m_axis_tvalid <= read || (m_axis_tvalid && !m_axis_tready);
    if (m_axis_tvalid && m_axis_tready && m_axis_tlast) sent_q <= 1'b1;
    if (out_valid && out_last) finished_q <= 1'b1;
    if (rst || (sent_q && finished_q)) begin
      {received_q, written_q, read_q} <= '0;
      {m_axis_tvalid, sent_q, finished_q} <= '0;
    end
  end

  wire unused_inputs = ^{s_axis_tdata, out_tags, out_saturated};
endmodule
