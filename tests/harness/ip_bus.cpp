// A Verilated monitor as a shared library, with the bus accesses and streams that a processor and
// its DMA would give a driver.
#include <cstdint>
#include <cstring>

#include "Vtop.h"

static Vtop *top;
static const int PATIENCE = 1000000;

static void settle() { top->aclk = 0, top->eval(); }
static void tick() { settle(), top->aclk = 1, top->eval(); }

static void await(const CData &signal) {
    for (int waited = 0; settle(), !signal && waited < PATIENCE; waited++) tick();
}

extern "C" {
void ip_wait(int cycles) {
    while (cycles--) tick();
}

void ip_reset() {
    top->aresetn = 0, ip_wait(2), top->aresetn = 1;
}

void ip_power_on() {
    delete top;
    top = new Vtop;
    top->s_axil_bready = top->s_axil_rready = 1, top->s_axil_wstrb = 15;
    top->s_axis_tkeep = (1ull << sizeof top->s_axis_tdata) - 1;
    ip_reset();
}

int ip_healthy() { return top->healthy; }

uint32_t ip_read(void *, uint32_t offset) {
    top->s_axil_araddr = offset, top->s_axil_arvalid = 1;
    await(top->s_axil_arready), tick(), top->s_axil_arvalid = 0;
    await(top->s_axil_rvalid);
    const uint32_t value = top->s_axil_rdata;
    return tick(), value;
}

void ip_write(void *, uint32_t offset, uint32_t value) {
    top->s_axil_awaddr = offset, top->s_axil_wdata = value;
    top->s_axil_awvalid = top->s_axil_wvalid = 1;
    await(top->s_axil_awready), tick(), top->s_axil_awvalid = top->s_axil_wvalid = 0;
    await(top->s_axil_bvalid), tick();
}

// Sends words, with TLAST on the final beat if `ends`. Then takes up to `room` results, stopping at
// TLAST, and returns their number. With no room, it returns once the words are sent.
int ip_stream(const int32_t *words, int count, int ends, uint32_t *results, int room) {
    const int ways = sizeof top->s_axis_tdata / 4;
    int received = 0;
    for (int waited = 0; (count || received < room) && waited < PATIENCE; waited++) {
        if (count) memcpy(&top->s_axis_tdata, words, 4 * ways);
        top->s_axis_tvalid = count > 0, top->s_axis_tlast = ends && count == ways;
        top->m_axis_tready = received < room;
        settle();
        if (count && top->s_axis_tready) words += ways, count -= ways, waited = 0;
        if (top->m_axis_tready && top->m_axis_tvalid) {
            memcpy(results + 4 * received++, &top->m_axis_tdata, 16);
            if (top->m_axis_tlast) room = received;
        }
        tick();
    }
    top->s_axis_tvalid = top->m_axis_tready = 0;
    return received;
}
}
