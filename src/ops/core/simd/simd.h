/* The vector layer as our own kernels use it: <open3dlike/vector.h> by short names, and a little
 * more. Kernels ask it for capabilities, and never test for an instruction set or a width. */
#ifndef SIMD_H
#define SIMD_H

#include <open3dlike/simd/simd.h>

#define VECTOR_REGISTERS O3L_VECTOR_REGISTERS
#define HAS_FUSED_MULTIPLY_ADD O3L_HAS_FUSED_MULTIPLY_ADD
#define HAS_UINT32_MINIMUM O3L_HAS_UINT32_MINIMUM

#if REAL_BYTES == 4
typedef uint32_t lane_uint;
#define next_real nextafterf
#else
typedef uint64_t lane_uint;
#define next_real nextafter
#endif

typedef lane_uint uvec __attribute__((vector_size(VEC_BYTES)));
typedef o3l_dvec dvec;
typedef o3l_u32vec u32vec;
enum { MOST_LANES = 16 }; /* of any variant, for layouts that they share */

/* clang-format off */
O3L_ALWAYS_INLINE vec clamp(vec v, vec low, vec high) { return o3l_clamp(v, low, high); }
O3L_ALWAYS_INLINE dvec minimum_double(dvec a, dvec b) { return o3l_minimum_double(a, b); }
O3L_ALWAYS_INLINE dvec maximum_double(dvec a, dvec b) { return o3l_maximum_double(a, b); }
O3L_ALWAYS_INLINE u32vec minimum_uint32(u32vec a, u32vec b) { return o3l_minimum_uint32(a, b); }
O3L_ALWAYS_INLINE u32vec maximum_uint32(u32vec a, u32vec b) { return o3l_maximum_uint32(a, b); }
O3L_ALWAYS_INLINE real sum_of_lanes(vec v) { return o3l_sum_of_lanes(v); }
O3L_ALWAYS_INLINE bool any_lane(ivec mask) { return o3l_any_lane(mask); }
/* clang-format on */

ALWAYS_INLINE ivec splat_int(lane_int x)
{
    return x + (ivec){0};
}

ALWAYS_INLINE ivec mask_of(lane_set lanes)
{
    static const lane_int bits[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                    256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    return -(splat_int((lane_int)lanes) & (ivec)load(bits)) >> (8 * REAL_BYTES - 1);
}

/* a > b, for integers that are not negative. */
ALWAYS_INLINE ivec above(ivec a, ivec b)
{
    if (REAL_BYTES == 4 || O3L_HAS_INT64_COMPARE)
        return a > b;
    return (b - a) >> (8 * REAL_BYTES - 1);
}

#endif
