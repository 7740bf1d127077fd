#include "key_range.h"

#include "core/simd/simd.h"

/* A plain loop, which the compiler vectorises. Unsigned, a negative key is above all others. */
void VARIANT(find_key_range)(const void *keys, int64_t begin, int64_t end, int64_t *range)
{
    lane_uint low = (lane_uint)-1 / 2;
    lane_int high = -1;
    for (int64_t i = begin; i < end; i++) {
        lane_int key = ((const lane_int *)keys)[i];
        low = (lane_uint)key < low ? (lane_uint)key : low;
        high = key > high ? key : high;
    }
    range[0] = (int64_t)low;
    range[1] = high;
}
