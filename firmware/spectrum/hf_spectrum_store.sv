// A ring of two windows of samples for each channel, and two areas that steps take turns to fill.
// FOLDED keeps them all in one single-port memory, and gives each user its own phase of a tick.
// Latency: data follows the read address by one tick. There is no reset.
module hf_spectrum_store #(
    parameter int CHANNELS = 1,
    parameter int STAGES = 6,
    parameter int BITS = 25,
    parameter bit FOLDED = 0,
    localparam int CHANNEL_BITS = $clog2(CHANNELS + 1)
) (
    input  logic                    clk,
    input  logic [             2:0] phase,
    input  logic                    sample_write,
    output logic                    sample_ready,
    input  logic [CHANNEL_BITS-1:0] sample_channel,
    input  logic [        STAGES:0] sample_place,
    input  logic [            24:0] sample,
    input  logic                    write,
    input  logic [        STAGES:0] write_place,
    input  logic [        BITS-1:0] result,
    input  logic                    from_ring,       // holds until the data has been used
    input  logic [CHANNEL_BITS-1:0] channel,
    input  logic [        STAGES:0] read_place,
    output logic [        BITS-1:0] data
);
  localparam int RING = 2 << STAGES;

  if (FOLDED) begin : g_shared
    localparam logic [CHANNEL_BITS-1:0] AREAS = CHANNEL_BITS'(CHANNELS);

    logic [STAGES:0] place_q;

    wire writes = phase == hf_spectrum_pkg::WRITE_PHASE;
    wire reads = phase == hf_spectrum_pkg::READ_PHASE;

    assign sample_ready = !writes && !reads;

    always_ff @(posedge clk) if (phase == hf_spectrum_pkg::LAST_PHASE) place_q <= read_place;

    hf_single_port #(BITS, (CHANNELS + 1) * RING) memory (
        .clk,
        .write(writes ? write : !reads && sample_write),
        .address(writes ? {AREAS, write_place} : !reads ? {sample_channel, sample_place}
            : {from_ring ? channel : AREAS, place_q}),
        .write_data(writes ? result : BITS'(sample)),
        .read_data(data)
    );
  end else begin : g_separate
    localparam int RING_BITS = $clog2(CHANNELS * RING);

    logic [24:0] ring_data;
    logic [BITS-1:0] area_data;

    assign sample_ready = 1'b1;
    assign data = from_ring ? BITS'(ring_data) : area_data;

    hf_memory #(25, CHANNELS * RING) ring (
        .clk,
        .write(sample_write),
        .write_address(RING_BITS'({sample_channel, sample_place})),
        .write_data(sample),
        .read(1'b1),
        .read_address(RING_BITS'({channel, read_place})),
        .read_data(ring_data)
    );

    hf_memory #(BITS, RING) areas (
        .clk,
        .write,
        .write_address(write_place),
        .write_data(result),
        .read(1'b1),
        .read_address(read_place),
        .read_data(area_data)
    );

    wire unused_phase = ^phase;
  end
endmodule
