/* Streams a recording through the C driver, and prints each window's score. Standard input holds
 * doubles: the condition, then one channel's samples. */
#include <assert.h>
#include <stdio.h>

#include "health_monitor_design.h"

void ip_power_on(void);
uint32_t ip_read(void *, uint32_t);
void ip_write(void *, uint32_t, uint32_t);
int ip_stream(const int32_t *, int, int, uint32_t *, int);

int main(void) {
    const hf_design *design = &health_monitor_design;
    hf_monitor monitor = {ip_read, ip_write, NULL, design};
    int32_t beat[HEALTH_MONITOR_DESIGN_WORDS_PER_BEAT];
    uint32_t result[4], due = design->samples->window;
    double value;
    ip_power_on();
    assert(hf_check(&monitor) == HF_DONE && fread(&value, sizeof value, 1, stdin));
    assert(hf_encode(design, &value, 0, false, beat) == HF_BAD_ARGUMENT);
    assert(hf_encode_condition(design, 1, value, beat) == HF_BAD_ARGUMENT);
    assert(hf_encode_start(design, design->machine_slots, true, beat) == HF_BAD_ARGUMENT);
    assert(hf_encode_condition(design, 0, value, beat) == HF_DONE);
    ip_stream(beat, 1, 0, result, 0);
    assert(hf_encode_start(design, 2, true, beat) == HF_DONE);
    ip_stream(beat, 1, 0, result, 0);
    while (fread(&value, sizeof value, 1, stdin)) {
        assert(hf_encode_frame(design, &value, beat) == HF_DONE);
        if (ip_stream(beat, 1, 0, result, !--due)) printf("%.17g\n", hf_decode(design, result).score);
        if (!due) due = design->samples->hop;
    }
    return (int)hf_lost_samples(&monitor);
}
