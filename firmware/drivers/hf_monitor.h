/* A C99 driver for hls4ml-flow monitors. It allocates nothing, and leaves the streams to your DMA.
 * One copy serves any number of builds, each described by the hf_design in its own header. */
#ifndef HF_MONITOR_H
#define HF_MONITOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hf_registers.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    HF_DONE = 0,
    HF_NOT_A_MONITOR,
    HF_WRONG_HARDWARE,
    HF_WRONG_DESIGN, /* the hardware is right, but it runs another model */
    HF_NO_MODEL,     /* a load or a self-test failed; model.state says how */
    HF_BAD_IMAGE,
    HF_BAD_ARGUMENT,
    HF_TIMED_OUT
} hf_error;

typedef struct {
    const char *name;
    uint32_t word;
    int fraction_bits;
} hf_column;

typedef struct {
    uint32_t words_per_beat, channels, window, hop;
    double sample_rate;
    const double *full_scale; /* for each channel */
    bool is_unsigned;         /* samples are counts, whose middle count is full_scale */
} hf_samples;

typedef struct {
    uint32_t hardware_id, design_id;
    uint32_t words_per_row, machine_slots, regimes, conditions, features;
    double score_lsb;
    const hf_column *columns; /* the conditions, then the features */
    const hf_samples *samples; /* NULL for a design that takes rows */
} hf_design;

typedef struct {
    uint32_t (*read)(void *context, uint32_t offset);
    void (*write)(void *context, uint32_t offset, uint32_t value);
    void *context;
    const hf_design *design;
} hf_monitor;

typedef struct {
    uint32_t status;                    /* one of HF_STATE_STATUS_* */
    double score, reconstruction_error; /* NaN for an invalid row or an unknown condition */
    int regime, top_features[3];        /* in interface.json's regimes and contributions, or -1 */
    bool healthy, alarm, warning, odd_baseline;
} hf_result;

/* For registers that are mapped into memory, with their base address as the context. */
uint32_t hf_mapped_read(void *base, uint32_t offset);
void hf_mapped_write(void *base, uint32_t offset, uint32_t value);

/* HF_DONE only if the monitor is running this design. Call it before trusting results. */
hf_error hf_check(const hf_monitor *monitor);

/* Fills words_per_row words from the values of the design's columns, in engineering units. A text
 * condition is the index of its state, and NaN is a missing value. */
hf_error hf_encode(const hf_design *design, const double *values, uint32_t slot, bool learn,
                   int32_t *words);

/* For a design that takes samples, each of these fills one beat of words_per_beat words: the start
 * of a recording, the value of columns[index], or one sample of each channel. NaN is missing. */
hf_error hf_encode_start(const hf_design *design, uint32_t slot, bool learn, int32_t *words);
hf_error hf_encode_condition(const hf_design *design, uint32_t index, double value, int32_t *words);
hf_error hf_encode_frame(const hf_design *design, const double *samples, int32_t *words);

hf_result hf_decode(const hf_design *design, const uint32_t words[4]);

/* Loads the model.bin of `design`, which the monitor then refers to. */
hf_error hf_update(hf_monitor *monitor, const hf_design *design, const uint8_t *image, size_t size);
hf_error hf_self_test(const hf_monitor *monitor);
hf_error hf_set_threshold(const hf_monitor *monitor, uint32_t regime, double score);
void hf_acknowledge(const hf_monitor *monitor);
/* Since the last hf_acknowledge, up to 65,535. */
uint32_t hf_lost_samples(const hf_monitor *monitor);

#ifdef __cplusplus
}
#endif
#endif
