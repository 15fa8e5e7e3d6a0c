// Clocks a bench that checks itself, until it finishes.
#include "Vtop.h"

int main() {
    Vtop top;
    while (!Verilated::gotFinish()) top.clk = !top.clk, top.eval();
}
