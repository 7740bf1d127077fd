/* Part of vector.h. */
#include <emmintrin.h>

#define O3L_VECTOR_REGISTERS 16
#define O3L_HAS_FUSED_MULTIPLY_ADD 0
#define O3L_HAS_INT64_COMPARE 0
#define O3L_HAS_UINT32_MINIMUM 0

#define O3L_GENERIC_LANE_BY_LANE
#define O3L_GENERIC_ROUND_DOWN
#define O3L_GENERIC_STORE_FIRST

#define O3L_X86_FLOAT(name) _mm_##name##_ps
#define O3L_X86_DOUBLE(name) _mm_##name##_pd
#include "x86.h"

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_of(o3l_ivec mask)
{
    return (o3l_lane_set)O3L_X86(movemask)((o3l_vec)mask);
}
