// Layers that hls4ml-flow adds to hls4ml. They work on the raw bits of fixed-point values.
#ifndef NNET_HEALTH_H_
#define NNET_HEALTH_H_

#include "ap_fixed.h"
#include "ap_int.h"

namespace nnet {

template <class T> ap_int<T::width> raw_bits(const T &value) {
    #pragma HLS INLINE
    ap_int<T::width> bits;
    bits.range() = value.range();
    return bits;
}

template <class T> T from_raw_bits(ap_int<T::width> bits) {
    #pragma HLS INLINE
    T value;
    value.range() = bits.range();
    return value;
}

// Straight segments of equal length over the input's whole range.
template <class data_T, class res_T, typename CONFIG_T, class base_T, class slope_T>
void interpolate(data_T data[CONFIG_T::n_in], res_T res[CONFIG_T::n_in], base_T base[CONFIG_T::segments],
                 slope_T slope[CONFIG_T::segments]) {
    for (int i = 0; i < CONFIG_T::n_in; i++) {
        #pragma HLS PIPELINE
        ap_int<data_T::width> value = raw_bits(data[i]);
        int segment = (value >> CONFIG_T::offset_bits).to_int() + CONFIG_T::segments / 2;
        ap_uint<CONFIG_T::offset_bits> offset = value.range(CONFIG_T::offset_bits - 1, 0);
        ap_fixed<res_T::width, res_T::width, AP_TRN, AP_SAT> line =
            (base[segment] + slope[segment] * offset) >> CONFIG_T::shift;
        res[i] = from_raw_bits<res_T>(raw_bits(line));
    }
}

// The same dense layer on each patch of the input: a convolution of any geometry. A position of -1
// is padding.
template <class data_T, class res_T, typename CONFIG_T, class weight_T, class bias_T, class index_T>
void dense_patches(data_T data[], res_T res[], weight_T weights[], bias_T biases[], index_T positions[]) {
    for (int patch = 0; patch < CONFIG_T::patches; patch++) {
        typename CONFIG_T::accum_t sums[CONFIG_T::outputs];
        #pragma HLS ARRAY_PARTITION variable=sums complete
        for (int out = 0; out < CONFIG_T::outputs; out++)
            sums[out] = biases[out];
        for (int in = 0; in < CONFIG_T::inputs; in++) {
            #pragma HLS PIPELINE
            int position = positions[patch * CONFIG_T::inputs + in];
            if (position < 0)
                continue;
            for (int out = 0; out < CONFIG_T::outputs; out++)
                sums[out] += data[position] * weights[in * CONFIG_T::outputs + out];
        }
        for (int out = 0; out < CONFIG_T::outputs; out++)
            res[patch * CONFIG_T::outputs + out] = sums[out];
    }
}

// Fills those of COUNT results whose positions lie in this source, which starts at position FIRST.
template <int COUNT, int FIRST, int SIZE, class data_T, class res_T, class index_T>
void gather(data_T data[], res_T res[], index_T positions[]) {
    for (int i = 0; i < COUNT; i++) {
        #pragma HLS PIPELINE
        int position = positions[i];
        if (position < 0)
            res[i] = 0;
        else if (position >= FIRST && position < FIRST + SIZE)
            res[i] = from_raw_bits<res_T>(raw_bits(data[position - FIRST]));
    }
}

template <int COUNT, class data_T, class res_T> void copy(data_T data[], res_T res[]) {
    for (int i = 0; i < COUNT; i++)
        res[i] = data[i];
}

// A result of an adder graph. One whose magnitude needs more than REACH bits goes to the rail.
template <int REACH, bool RECTIFIED, class res_T> void settle(long long value, res_T &res) {
    #pragma HLS INLINE
    const long long limit = 1LL << REACH, rail = (1LL << (res_T::width - 1)) - 1;
    if (RECTIFIED && value < 0)
        value = 0;
    res = from_raw_bits<res_T>(value >= limit ? rail : value < -limit ? ~rail : value);
}

template <class T> bool at_rail(const T &value) {
    #pragma HLS INLINE
    const ap_int<T::width> high = (1LL << (T::width - 1)) - 1;
    return raw_bits(value) == high || raw_bits(value) == -high - 1;
}

// Keeps any value that is at a rail, so that the score sees it after the loop has ended.
template <int COUNT, class data_T, class res_T> void keep_rail(data_T data[], res_T kept[1]) {
    for (int i = 0; i < COUNT; i++)
        if (at_rail(data[i]))
            kept[0] = from_raw_bits<res_T>(raw_bits(data[i]));
}

struct health_sums {
    ap_uint<64> score, error;
    bool saturated;
};

// One tensor's part in the score.
template <int SIZE, bool IS_TERM, bool IS_RESIDUAL, bool IS_WATCHED> struct tap {
    template <class T> static void add(T values[SIZE], health_sums &sums) {
        #pragma HLS INLINE
        for (int i = 0; i < SIZE; i++) {
            #pragma HLS UNROLL
            ap_int<T::width> value = raw_bits(values[i]);
            if (IS_TERM)
                sums.score += value * value;
            if (IS_RESIDUAL)
                sums.error += value * value;
            if (IS_WATCHED && at_rail(values[i]))
                sums.saturated = true;
        }
    }
};

// The score and the reconstruction error. Both are all ones if the row saturates.
template <int SHIFT, class... Taps> struct health_score {
    template <class res_T, class... Ts> static void run(res_T res[2], Ts *...tensors) {
        #pragma HLS PIPELINE
        const ap_uint<32> full = 0xffffffffu;
        health_sums sums = {0, 0, false};
        const int in_order[] = {(Taps::add(tensors, sums), 0)...};
        (void)in_order;
        ap_uint<64> score = sums.score >> SHIFT, error = sums.error >> SHIFT;
        bool saturated = sums.saturated || score >= full || error >= full;
        res[0] = saturated ? full : ap_uint<32>(score);
        res[1] = saturated ? full : ap_uint<32>(error);
    }
};

} // namespace nnet

#endif
