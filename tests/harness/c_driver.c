/* Uses the C driver as firmware would. Rows come as doubles on standard input, and each is scored
 * before and after an update with the image that the argument names. */
#include <assert.h>
#include <math.h>
#include <stdio.h>

#include "first/first_design.h"
#include "second/second_design.h"

void ip_power_on(void);
uint32_t ip_read(void *, uint32_t);
void ip_write(void *, uint32_t, uint32_t);
int ip_stream(const int32_t *, int, int, uint32_t *, int);

static double rows[200][FIRST_DESIGN_COLUMNS];
static uint8_t image[1 << 16];

static hf_result score(const hf_monitor *monitor, size_t row) {
    int32_t words[FIRST_DESIGN_WORDS_PER_ROW];
    uint32_t result[4];
    assert(hf_encode(monitor->design, rows[row], 0, row == 0, words) == HF_DONE);
    assert(ip_stream(words, FIRST_DESIGN_WORDS_PER_ROW, 1, result, 1) == 1);
    return hf_decode(monitor->design, result);
}

static void print_scores(const hf_monitor *monitor, size_t count) {
    assert(hf_check(monitor) == HF_DONE);
    for (size_t row = 0; row < count; row++) {
        hf_result found = score(monitor, row);
        printf("%.17g %u %d %d %d\n", found.score, (unsigned)found.status, found.alarm, found.regime,
               found.top_features[0]);
    }
}

int main(int argc, char **argv) {
    assert(argc == 2);
    size_t count = fread(rows, sizeof rows[0], 200, stdin);
    size_t size = fread(image, 1, sizeof image, fopen(argv[1], "rb"));
    hf_monitor monitor = {ip_read, ip_write, NULL, &second_design};
    ip_power_on();
    assert(hf_check(&monitor) == HF_WRONG_DESIGN);
    monitor.design = &first_design;
    assert(hf_self_test(&monitor) == HF_DONE);
    print_scores(&monitor, count);

    assert(hf_update(&monitor, &first_design, image, size) == HF_BAD_IMAGE);
    assert(hf_update(&monitor, &second_design, image, size - 4) == HF_BAD_IMAGE);
    image[100] ^= 1;
    assert(hf_update(&monitor, &second_design, image, size) == HF_BAD_IMAGE);
    image[100] ^= 1;
    assert(hf_check(&monitor) == HF_DONE);
    assert(hf_update(&monitor, &second_design, image, size) == HF_DONE);
    print_scores(&monitor, count);

    hf_result last = score(&monitor, count - 1);
    assert(hf_set_threshold(&monitor, 255, 1) == HF_BAD_ARGUMENT);
    assert(hf_set_threshold(&monitor, (uint32_t)last.regime, NAN) == HF_BAD_ARGUMENT);
    assert(hf_set_threshold(&monitor, (uint32_t)last.regime, 0) == HF_DONE);
    assert(!score(&monitor, count - 1).healthy);
    assert(ip_read(NULL, HF_EVENTS_ALARM_OFFSET) & HF_EVENTS_ALARM_MASK);
    hf_acknowledge(&monitor);
    assert(!ip_read(NULL, HF_EVENTS_ALARM_OFFSET));
    puts(first_design.columns[first_design.conditions].name);
    return 0;
}
