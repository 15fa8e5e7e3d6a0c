// A Verilated board top whose UART pins are wired to a terminal, given as a file descriptor.
// Arguments: that descriptor, and the cycles in one bit. SIGUSR1 starts noise on both lines and
// SIGUSR2 ends it. The LED pins' levels are printed whenever they change.
// With I2S defined, the converter of i2s_converter.h is wired up too.
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <random>

#include "Vtop.h"
#ifdef I2S
#include "i2s_converter.h"
#endif

static volatile sig_atomic_t noisy;

int main(int argc, char **argv) {
    Verilated::commandArgs(argc, argv);
    const int terminal = atoi(argv[1]);
    const double bit_cycles = atof(argv[2]);
    signal(SIGUSR1, [](int) { noisy = 1; });
    signal(SIGUSR2, [](int) { noisy = 0; });
    Vtop top;
    std::mt19937 random(1);
    long sent_at = -1000000, heard_at = -1, quiet = 0, flipped_until[2] = {0, 0};
    int sending = 0, heard = 0, heard_bits = 0, leds = -1;
    top.button = 1;
#ifdef I2S
    Converter converter(top);
#endif

    for (long cycle = 0;; cycle++, quiet++) {
#ifdef I2S
        if (converter.advance(sent_at == cycle - 1)) quiet = 0;
#endif
        int bit = (cycle - sent_at) / bit_cycles;
        if (bit >= 10 && cycle > 300 && (bit == 10 || cycle % 64 == 0)) {
            // Time stands still once the board has had long enough to answer.
            pollfd waiting = {terminal, POLLIN, 0};
            unsigned char byte;
            if (poll(&waiting, 1, quiet > 3000 ? -1 : 0) > 0) {
                if (read(terminal, &byte, 1) != 1) return 0;
                sending = 0x200 | byte << 1, sent_at = cycle, bit = 0, quiet = 0;
            }
        }
        for (long &until : flipped_until)
            if (noisy && random() % long(3000 * bit_cycles) == 0) until = cycle + bit_cycles;
        top.rx = (bit >= 10 || sending >> bit & 1) ^ (cycle < flipped_until[0]);
        top.clock = 0, top.eval();
        top.clock = 1, top.eval();

        const int tx = top.tx ^ (cycle < flipped_until[1]);
        if (heard_at < 0 && !tx && cycle > 300) heard_at = cycle, heard = heard_bits = 0;
        if (heard_at >= 0 && cycle - heard_at >= (heard_bits + 0.5) * bit_cycles) {
            heard |= tx << heard_bits, quiet = 0;
            if (++heard_bits == 10) {
                const unsigned char byte = heard >> 1;
                if (write(terminal, &byte, 1) != 1) return 0;
                heard_at = -1;
            }
        }
        if (const int now = 2 * top.alarm_led + top.healthy_led; now != leds) {
            printf("%d %d\n", top.alarm_led, top.healthy_led);
            fflush(stdout);
            leds = now;
        }
    }
}
