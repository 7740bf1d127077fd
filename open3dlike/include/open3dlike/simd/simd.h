/* Most of <open3dlike/vector.h> without the prefix. No name is ever added here, since source that
 * includes this header may use any other for itself. */
#ifndef O3L_SIMD_SIMD_H
#define O3L_SIMD_SIMD_H

#include "../vector.h"

#define VARIANT O3L_VARIANT
#define ALWAYS_INLINE O3L_ALWAYS_INLINE
#define UNROLLED_FOR O3L_UNROLLED_FOR

typedef o3l_real real;
typedef o3l_lane_int lane_int;
typedef o3l_vec vec;
typedef o3l_ivec ivec;
typedef o3l_lane_set lane_set;
enum { LANES = O3L_LANES, ALL_LANES = (1 << LANES) - 1 };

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
/* clang-format on */

#endif
