// An I2S converter on a clock of its own, or with I2S_MASTER on the board's. I2S is its number of
// data lines. It plays the file "frames" from the start after every byte that the host sends.
#include <cstdint>
#include <cstdio>
#include <vector>

struct Frame {
    double cycles;  // of the board's clock; negative for a time in which the bit clock stands still
    int32_t slot_bits, samples[8], padding;  // samples are left-justified in 32 bits
};

class Converter {
    Vtop &top;
    std::vector<Frame> frames;
    size_t at = 0;
    double ahead = 0;
    int edges = 0, sck = 0, ws = 0, slot = 0, bit = 0;
    bool rewinds = false;

    const Frame &frame() const { return frames[at < frames.size() ? at : frames.size() - 1]; }

    void load() {
        frames.clear();
        FILE *file = fopen("frames", "rb");
        for (Frame one; fread(&one, sizeof one, 1, file) == 1;) frames.push_back(one);
        fclose(file);
        at = 0, rewinds = false;
    }

    void next_frame() {
        at++;
        if (rewinds) load();
    }

    int level(int line) const { return bit < 32 && frame().samples[2 * line + slot] >> (31 - bit) & 1; }

    void clock(int now_sck, int now_ws) {
        if (now_sck && !sck) ws = now_ws;
        if (sck && !now_sck) {
            bit = ws == slot ? bit + 1 : 0;
            if (slot && !ws) next_frame();
            slot = ws;
            top.i2s_sd0 = level(0);
#if I2S > 1
            top.i2s_sd1 = level(1);
#endif
#if I2S > 2
            top.i2s_sd2 = level(2);
#endif
#if I2S > 3
            top.i2s_sd3 = level(3);
#endif
        }
        sck = now_sck;
    }

  public:
    explicit Converter(Vtop &board) : top(board) { load(); }

    // Runs for one cycle of the board's clock. False once the file has ended.
    bool advance(bool rewind) {
        rewinds |= rewind;
#ifdef I2S_MASTER
        clock(top.i2s_sck, top.i2s_ws);
#else
        for (ahead -= 1; ahead <= 0;) {
            if (frame().cycles < 0) {
                ahead -= frame().cycles, next_frame();
                continue;
            }
            const int bits = frame().slot_bits;
            ahead += frame().cycles / (4 * bits);
            top.i2s_sck = !sck;
            if (sck && ++edges >= bits) top.i2s_ws = !top.i2s_ws, edges = 0;
            clock(top.i2s_sck, top.i2s_ws), top.eval();
        }
#endif
        return rewinds || at < frames.size();
    }
};
