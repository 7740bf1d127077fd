/* The vector layer, and the only code that knows which variant is being built. The build defines
 * REAL_BYTES (4 or 8), VEC_BYTES (16, 32 or 64) and VARIANT_SUFFIX.
 *
 * The operators are those of GCC's and Clang's vector types. Only what they cannot say is here. */
#ifndef SIMD_H
#define SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define VARIANT_JOINED(name, suffix) name##_##suffix
#define VARIANT_EXPANDED(name, suffix) VARIANT_JOINED(name, suffix)
#define VARIANT(name) VARIANT_EXPANDED(name, VARIANT_SUFFIX)

/* For code that is specialised by its constant arguments, or that must stay in registers. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 32") for

#if REAL_BYTES == 4
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_uint;
#define next_real nextafterf
#else
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_uint;
#define next_real nextafter
#endif

typedef real vec __attribute__((vector_size(VEC_BYTES)));
typedef lane_int ivec __attribute__((vector_size(VEC_BYTES))); /* also a comparison's result */
typedef lane_uint uvec __attribute__((vector_size(VEC_BYTES)));
typedef double dvec __attribute__((vector_size(VEC_BYTES)));
typedef unsigned lane_set; /* one bit a lane */
enum { LANES = VEC_BYTES / REAL_BYTES, MOST_LANES = 16, ALL_LANES = (1 << LANES) - 1 };

/* Loads and stores take any alignment, and move any 4- or 8-byte type bit for bit. */
ALWAYS_INLINE vec load(const void *from)
{
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

ALWAYS_INLINE void store(void *to, vec v)
{
    memcpy(to, &v, sizeof v);
}

ALWAYS_INLINE vec splat(real x)
{
    return x - (vec){0};
}

ALWAYS_INLINE ivec splat_int(lane_int x)
{
    return x + (ivec){0};
}

ALWAYS_INLINE ivec lane_numbers(void)
{
    static const lane_int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ivec)load(numbers);
}

/* All ones in the first `count` lanes, for a count up to LANES. */
ALWAYS_INLINE ivec first_lanes(int64_t count)
{
    static const lane_int window[2 * MOST_LANES] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                                    -1, -1, -1, -1, -1, -1, -1, -1};
    return (ivec)load(window + MOST_LANES - count);
}

/* The first `count` lanes, or all. */
ALWAYS_INLINE lane_set lanes_below(int64_t count)
{
    return (uint64_t)count < LANES ? (1U << count) - 1 : ALL_LANES;
}

ALWAYS_INLINE ivec mask_of(lane_set lanes)
{
    static const lane_int bits[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                    256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    return -(splat_int((lane_int)lanes) & (ivec)load(bits)) >> (8 * REAL_BYTES - 1);
}

/* a > b, for integers that are not negative. SSE2 cannot compare int64, but it can subtract. */
ALWAYS_INLINE ivec above(ivec a, ivec b)
{
    return VEC_BYTES == 16 && REAL_BYTES == 8 ? (b - a) >> (8 * REAL_BYTES - 1) : a > b;
}

ALWAYS_INLINE vec absolute(vec v)
{
    return (vec)((ivec)v & ~(ivec)splat((real)-0.0));
}

/* Each instruction set supplies:
 *
 *   minimum, maximum, minimum_double, maximum_double    for values that are not NaN
 *   lowest, highest (v)                                 across the lanes
 *   choose(mask, a, b)                                  a where the mask is set, else b
 *   lanes_of(mask), lanes_at_most(a, b), lane_count(lanes)
 *   load_first(from, count)                             reads no further; zeros in the other lanes
 *   store_packed(to, v, lanes)                          the chosen lanes side by side; the rest of
 *                                                       a whole vector at `to` may be overwritten
 */
#if VEC_BYTES == 64
#include "avx512.h"
#elif VEC_BYTES == 32
#include "avx2.h"
#else
#include "baseline.h"
#endif

#endif
