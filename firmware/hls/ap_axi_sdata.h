// For C simulation without Vitis: the one type needed from its header of this name.
#ifndef AP_AXI_SDATA_STAND_IN_H_
#define AP_AXI_SDATA_STAND_IN_H_

#include "ap_int.h"

template <int DATA, int USER, int ID, int DEST> struct ap_axiu {
    ap_uint<DATA> data;
    ap_uint<DATA / 8> keep, strb;
    ap_uint<(USER > 0 ? USER : 1)> user;
    ap_uint<1> last;
};

#endif
