/* The vector layer as our own kernels use it: <open3dlike/vector.h> by short names, and a little
 * more. Kernels ask it for capabilities, and never test for an instruction set or a width. */
#ifndef SIMD_H
#define SIMD_H

#include <open3dlike/vector.h>

#define VARIANT O3L_VARIANT
#define ALWAYS_INLINE O3L_ALWAYS_INLINE
#define UNROLLED_FOR O3L_UNROLLED_FOR
#define VECTOR_REGISTERS O3L_VECTOR_REGISTERS
#define HAS_FUSED_MULTIPLY_ADD O3L_HAS_FUSED_MULTIPLY_ADD
#define HAS_UINT32_MINIMUM O3L_HAS_UINT32_MINIMUM

typedef o3l_real real;
typedef o3l_lane_int lane_int;
typedef o3l_vec vec;
typedef o3l_ivec ivec;
typedef o3l_lane_set lane_set;
enum { LANES = O3L_LANES, ALL_LANES = (1 << LANES) - 1 };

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
O3L_ALWAYS_INLINE vec load(const void *from) { return o3l_load(from); }
O3L_ALWAYS_INLINE vec load_first(const real *from, int64_t count)
    { return o3l_load_first(from, count); }
O3L_ALWAYS_INLINE void store(void *to, vec v) { o3l_store(to, v); }
O3L_ALWAYS_INLINE void store_packed(void *to, vec v, lane_set lanes)
    { o3l_store_packed(to, v, lanes); }
O3L_ALWAYS_INLINE vec splat(real x) { return o3l_splat(x); }
O3L_ALWAYS_INLINE vec minimum(vec a, vec b) { return o3l_minimum(a, b); }
O3L_ALWAYS_INLINE vec maximum(vec a, vec b) { return o3l_maximum(a, b); }
O3L_ALWAYS_INLINE vec absolute(vec v) { return o3l_absolute(v); }
O3L_ALWAYS_INLINE vec choose(ivec mask, vec a, vec b) { return o3l_choose(mask, a, b); }
O3L_ALWAYS_INLINE real lowest(vec v) { return o3l_lowest(v); }
O3L_ALWAYS_INLINE real highest(vec v) { return o3l_highest(v); }
O3L_ALWAYS_INLINE ivec lane_numbers(void) { return o3l_lane_numbers(); }
O3L_ALWAYS_INLINE ivec first_lanes(int64_t count) { return o3l_first_lanes(count); }
O3L_ALWAYS_INLINE lane_set lanes_below(int64_t count) { return o3l_lanes_below(count); }
O3L_ALWAYS_INLINE lane_set lanes_of(ivec mask) { return o3l_lanes_of(mask); }
O3L_ALWAYS_INLINE lane_set lanes_at_most(vec a, vec b) { return o3l_lanes_at_most(a, b); }
O3L_ALWAYS_INLINE int lane_count(lane_set lanes) { return o3l_lane_count(lanes); }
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
