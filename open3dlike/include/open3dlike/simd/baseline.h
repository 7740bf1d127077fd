/* Part of simd.h: SSE2, or portable code that the compiler maps to NEON and the like. */

ALWAYS_INLINE vec choose(ivec mask, vec a, vec b)
{
    return (vec)((mask & (ivec)a) | (~mask & (ivec)b));
}

#ifdef __SSE2__
#include <emmintrin.h>

#if REAL_BYTES == 4
#define INTRINSIC(name) _mm_##name##_ps
#else
#define INTRINSIC(name) _mm_##name##_pd
#endif
#define DOUBLE_INTRINSIC(name) _mm_##name##_pd

#include "x86.h"

ALWAYS_INLINE lane_set lanes_of(ivec mask)
{
    return (lane_set)INTRINSIC(movemask)((vec)mask);
}

#else

ALWAYS_INLINE vec minimum(vec a, vec b)
{
    return choose(a < b, a, b);
}

ALWAYS_INLINE vec maximum(vec a, vec b)
{
    return choose(a > b, a, b);
}

ALWAYS_INLINE dvec minimum_double(dvec a, dvec b)
{
    return (dvec)choose((ivec)(a < b), (vec)a, (vec)b);
}

ALWAYS_INLINE dvec maximum_double(dvec a, dvec b)
{
    return (dvec)choose((ivec)(a < b), (vec)b, (vec)a);
}

ALWAYS_INLINE lane_set lanes_of(ivec mask)
{
    lane_set lanes = 0;
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
        lanes |= (lane_set)mask[lane] & 1U << lane;
    return lanes;
}

#endif

ALWAYS_INLINE real lowest(vec v)
{
    real least = v[0];
    UNROLLED_FOR (int lane = 1; lane < LANES; lane++)
        least = v[lane] < least ? v[lane] : least;
    return least;
}

ALWAYS_INLINE real highest(vec v)
{
    return -lowest(-v);
}

ALWAYS_INLINE lane_set lanes_at_most(vec a, vec b)
{
    return lanes_of(a <= b);
}

ALWAYS_INLINE int lane_count(lane_set lanes)
{
    /* Baseline x86 has no popcount: these are the counts of 0 to 15. */
    return (int)(0x4332322132212110U >> 4 * lanes & 15);
}

ALWAYS_INLINE vec load_first(const real *from, int64_t count)
{
    ivec v = {0};
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) {
        lane_int bits = 0;
        if (lane < count)
            memcpy(&bits, from + lane, sizeof bits);
        v[lane] = bits;
    }
    return (vec)v;
}

ALWAYS_INLINE void store_packed(void *to, vec v, lane_set lanes)
{
    char *next = to;
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) {
        real value = v[lane];
        memcpy(next, &value, sizeof value);
        next += (lanes >> lane & 1) * sizeof value;
    }
}
