#include "hf_monitor.h"

#include <math.h>
#include <string.h>

#ifndef HF_POLLS
#define HF_POLLS 100000000u /* reads of a register before the self-test counts as hung */
#endif
#define IMAGE_FORMAT 1u
#define IMAGE_HEADER 20u
#define LEARN (1u << 16)
#define START 0x20000000u
#define CONDITION 0x40000000u
#define SAMPLE_MAX 0x7fffff

#define READ(monitor, field) \
    (((monitor)->read((monitor)->context, field##_OFFSET) & field##_MASK) >> field##_SHIFT)
#define WRITE(monitor, field, value) \
    (monitor)->write((monitor)->context, field##_OFFSET, (uint32_t)(value) << field##_SHIFT)

uint32_t hf_mapped_read(void *base, uint32_t offset) {
    return ((volatile uint32_t *)base)[offset / 4];
}

void hf_mapped_write(void *base, uint32_t offset, uint32_t value) {
    ((volatile uint32_t *)base)[offset / 4] = value;
}

static hf_error check_hardware(const hf_monitor *monitor, const hf_design *design) {
    if (READ(monitor, HF_ID_MAGIC) != HF_ID_MAGIC_VALUE) return HF_NOT_A_MONITOR;
    return READ(monitor, HF_HARDWARE_ID) == design->hardware_id ? HF_DONE : HF_WRONG_HARDWARE;
}

hf_error hf_check(const hf_monitor *monitor) {
    hf_error error = check_hardware(monitor, monitor->design);
    if (error) return error;
    uint32_t state = READ(monitor, HF_MODEL_STATE);
    if (state != HF_MODEL_STATE_READY && state != HF_MODEL_STATE_TESTING) return HF_NO_MODEL;
    return READ(monitor, HF_DESIGN_ID) == monitor->design->design_id ? HF_DONE : HF_WRONG_DESIGN;
}

hf_error hf_encode(const hf_design *design, const double *values, uint32_t slot, bool learn,
                   int32_t *words) {
    if (design->samples || (slot && slot >= design->machine_slots)) return HF_BAD_ARGUMENT;
    memset(words, 0, design->words_per_row * sizeof *words);
    if (design->machine_slots) words[0] = (int32_t)(slot | (learn ? LEARN : 0));
    for (uint32_t i = 0; i < design->conditions + design->features; i++) {
        const hf_column *column = &design->columns[i];
        double scaled = fmax(-INT32_MAX, fmin(INT32_MAX, ldexp(values[i], column->fraction_bits)));
        double rounded = floor(i < design->conditions ? scaled : scaled + 0.5);
        words[column->word] = isfinite(values[i]) ? (int32_t)rounded : INT32_MIN;
    }
    return HF_DONE;
}

static hf_error begin_beat(const hf_design *design, uint32_t first_word, int32_t *words) {
    if (!design->samples) return HF_BAD_ARGUMENT;
    memset(words, 0, design->samples->words_per_beat * sizeof *words);
    words[0] = (int32_t)first_word;
    return HF_DONE;
}

hf_error hf_encode_start(const hf_design *design, uint32_t slot, bool learn, int32_t *words) {
    if (slot && slot >= design->machine_slots) return HF_BAD_ARGUMENT;
    return begin_beat(design, START | slot | (learn ? LEARN : 0), words);
}

hf_error hf_encode_condition(const hf_design *design, uint32_t index, double value, int32_t *words) {
    if (index >= design->conditions) return HF_BAD_ARGUMENT;
    double scaled = floor(ldexp(value, design->columns[index].fraction_bits));
    int32_t word = isfinite(value) ? (int32_t)fmax(-SAMPLE_MAX, fmin(SAMPLE_MAX, scaled)) : ~SAMPLE_MAX;
    return begin_beat(design, (CONDITION + (index << 24)) | ((uint32_t)word & 0xffffff), words);
}

hf_error hf_encode_frame(const hf_design *design, const double *samples, int32_t *words) {
    hf_error error = begin_beat(design, 0, words);
    for (uint32_t i = 0; !error && i < design->samples->channels; i++) {
        double full_scale = design->samples->full_scale[i];
        double centred = design->samples->is_unsigned ? samples[i] - full_scale : samples[i];
        double word = nearbyint(centred * ((SAMPLE_MAX + 1) / full_scale));
        words[i] = isnan(word) ? INT32_MIN : (int32_t)fmax(~SAMPLE_MAX, fmin(SAMPLE_MAX, word));
    }
    return error;
}

hf_result hf_decode(const hf_design *design, const uint32_t words[4]) {
    hf_result result;
    uint32_t flags = words[2], top[3] = {flags >> 16, words[3] & 0xffff, words[3] >> 16};
    result.status = flags & 7;
    bool has_score = result.status && result.status < HF_STATE_STATUS_UNKNOWN_CONDITION;
    result.score = has_score ? words[0] * design->score_lsb : NAN;
    result.reconstruction_error = has_score ? words[1] * design->score_lsb : NAN;
    result.regime = has_score ? (int)(flags >> 8 & 0xff) : -1;
    for (int i = 0; i < 3; i++)
        result.top_features[i] = top[i] != 0xffff ? (int)top[i] : -1;
    result.alarm = flags & 16;
    result.warning = flags & 32;
    result.odd_baseline = flags & 64;
    result.healthy = result.status == HF_STATE_STATUS_OK && !result.alarm;
    return result;
}

static hf_error await_test(const hf_monitor *monitor) {
    for (uint32_t polls = 0; polls < HF_POLLS; polls++)
        if (READ(monitor, HF_MODEL_STATE) != HF_MODEL_STATE_TESTING)
            return READ(monitor, HF_MODEL_TESTED) ? hf_check(monitor) : HF_NO_MODEL;
    return HF_TIMED_OUT;
}

static uint32_t word_at(const uint8_t *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

/* Checked here as well, so that a damaged file does not take down a working model. */
static bool is_image_of(const hf_design *design, const uint8_t *image, size_t size) {
    if (size < IMAGE_HEADER + 4 || size % 4 || memcmp(image, "HFIM", 4)) return false;
    uint32_t crc = UINT32_MAX;
    for (size_t i = IMAGE_HEADER; i < size - 4; i++) {
        crc ^= image[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
    }
    return word_at(image + 4) == IMAGE_FORMAT && word_at(image + 8) == design->hardware_id &&
           word_at(image + 12) == design->design_id &&
           word_at(image + 16) == (size - IMAGE_HEADER) / 4 && word_at(image + size - 4) == ~crc;
}

hf_error hf_update(hf_monitor *monitor, const hf_design *design, const uint8_t *image, size_t size) {
    hf_error error = check_hardware(monitor, design);
    if (error) return error;
    if (!is_image_of(design, image, size)) return HF_BAD_IMAGE;
    WRITE(monitor, HF_ACTION_CODE, HF_ACTION_CODE_LOAD);
    for (size_t i = IMAGE_HEADER; i < size; i += 4) WRITE(monitor, HF_IMAGE_WORD, word_at(image + i));
    monitor->design = design;
    return await_test(monitor);
}

hf_error hf_self_test(const hf_monitor *monitor) {
    WRITE(monitor, HF_ACTION_CODE, HF_ACTION_CODE_TEST);
    return await_test(monitor);
}

hf_error hf_set_threshold(const hf_monitor *monitor, uint32_t regime, double score) {
    double level = score / monitor->design->score_lsb;
    if (regime >= monitor->design->regimes || !(level >= 0 && level < UINT32_MAX))
        return HF_BAD_ARGUMENT;
    hf_error error = hf_check(monitor);
    if (error) return error;
    WRITE(monitor, HF_REGIME_SELECT, regime);
    WRITE(monitor, HF_THRESHOLD_VALUE, level);
    return HF_DONE;
}

void hf_acknowledge(const hf_monitor *monitor) {
    monitor->write(monitor->context, HF_EVENTS_ALARM_OFFSET, UINT32_MAX);
}

uint32_t hf_lost_samples(const hf_monitor *monitor) { return READ(monitor, HF_LOST_COUNT); }
