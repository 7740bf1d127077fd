/* The vector layer: write a loop once, and it runs on SSE2, AVX2, AVX-512 and NEON. Include it in
 * a *.simd.c file, which is compiled for each element width and CPU level; variants.h picks one.
 *
 * Arithmetic and comparisons are the operators of GCC's and Clang's vector types. Only what they
 * cannot say is here. Like op.h, this header only grows. The files in vector/ are its private
 * parts.
 *
 * The build defines REAL_BYTES (4 or 8), VEC_BYTES (16, 32 or 64) and VARIANT_SUFFIX. */
#ifndef O3L_VECTOR_H
#define O3L_VECTOR_H

#ifndef __GNUC__
#error                                                                                             \
    "open3dlike's vector layer needs GCC or Clang (on Windows, llvm-mingw or MinGW-w64), not MSVC."
#endif

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Names a function that the file exports. All else in it must be static. */
#define O3L_VARIANT(name) O3L_VARIANT_EXPANDED(name, VARIANT_SUFFIX)
#define O3L_VARIANT_EXPANDED(name, suffix) O3L_VARIANT_JOINED(name, suffix)
#define O3L_VARIANT_JOINED(name, suffix) name##_##suffix

/* For code that is specialised by its constant arguments, or that must stay in registers. */
#define O3L_ALWAYS_INLINE static inline __attribute__((always_inline))
#if defined(O3L_NO_UNROLLING) /* for builds with sanitizers, which would take many times as long   \
                               */
#define O3L_UNROLLED_FOR for
#elif defined(__clang__)
/* Given a count, Clang unrolls before it inlines, and a short loop then stays a loop. */
#define O3L_UNROLLED_FOR _Pragma("clang loop unroll(full)") for
#pragma clang diagnostic ignored "-Wpass-failed" /* where the length is no constant */
#else
#define O3L_UNROLLED_FOR _Pragma("GCC unroll 32") for
#endif

#if REAL_BYTES == 4
typedef float o3l_real;
typedef int32_t o3l_lane_int;
#else
typedef double o3l_real;
typedef int64_t o3l_lane_int;
#endif

typedef o3l_real o3l_vec __attribute__((vector_size(VEC_BYTES)));
/* Also a mask, the result of a comparison: each lane is 0 or -1. */
typedef o3l_lane_int o3l_ivec __attribute__((vector_size(VEC_BYTES)));
typedef double o3l_dvec __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t o3l_u32vec __attribute__((vector_size(VEC_BYTES)));
typedef unsigned o3l_lane_set; /* one bit for each lane */
enum { O3L_LANES = VEC_BYTES / REAL_BYTES };

/* Loads and stores take any alignment, and move any 4- or 8-byte type bit for bit. */
O3L_ALWAYS_INLINE o3l_vec o3l_load(const void *from)
{
    o3l_vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

O3L_ALWAYS_INLINE void o3l_store(void *to, o3l_vec v)
{
    memcpy(to, &v, sizeof v);
}

O3L_ALWAYS_INLINE o3l_vec o3l_splat(o3l_real x)
{
    return x - (o3l_vec){0};
}

O3L_ALWAYS_INLINE o3l_vec o3l_absolute(o3l_vec v)
{
    return (o3l_vec)((o3l_ivec)v & ~(o3l_ivec)o3l_splat((o3l_real)-0.0));
}

O3L_ALWAYS_INLINE o3l_ivec o3l_lane_numbers(void)
{
    static const o3l_lane_int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (o3l_ivec)o3l_load(numbers);
}

/* A mask of the first `count` lanes, for a count up to O3L_LANES. */
O3L_ALWAYS_INLINE o3l_ivec o3l_first_lanes(int64_t count)
{
    static const o3l_lane_int window[32] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                            -1, -1, -1, -1, -1, -1, -1, -1};
    return (o3l_ivec)o3l_load(window + 16 - count);
}

/* The set of the first `count` lanes, or of all. */
O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_below(int64_t count)
{
    return (uint64_t)count < O3L_LANES ? (1U << count) - 1 : (1U << O3L_LANES) - 1;
}

/* Each instruction set defines the functions below, and these capabilities:
 *
 *   O3L_VECTOR_REGISTERS         how many vectors fit in registers
 *   O3L_HAS_FUSED_MULTIPLY_ADD   1 if o3l_multiply_add is one instruction, else 0
 *   O3L_HAS_INT64_COMPARE        1 if comparing 8-byte integer lanes is one instruction, else 0
 *   O3L_HAS_UINT32_MINIMUM       1 if o3l_minimum_uint32 is one instruction, else 0 */

/* Where `a` is NaN, the result is `b`. `b` must not be NaN. The sign of a zero may be either's. */
O3L_ALWAYS_INLINE o3l_vec o3l_minimum(o3l_vec a, o3l_vec b);
O3L_ALWAYS_INLINE o3l_vec o3l_maximum(o3l_vec a, o3l_vec b);
O3L_ALWAYS_INLINE o3l_dvec o3l_minimum_double(o3l_dvec a, o3l_dvec b);
O3L_ALWAYS_INLINE o3l_dvec o3l_maximum_double(o3l_dvec a, o3l_dvec b);
O3L_ALWAYS_INLINE o3l_u32vec o3l_minimum_uint32(o3l_u32vec a, o3l_u32vec b);
O3L_ALWAYS_INLINE o3l_u32vec o3l_maximum_uint32(o3l_u32vec a, o3l_u32vec b);

/* Across the lanes, which must not be NaN. The order of a sum depends on the CPU level. */
O3L_ALWAYS_INLINE o3l_real o3l_lowest(o3l_vec v);
O3L_ALWAYS_INLINE o3l_real o3l_highest(o3l_vec v);
O3L_ALWAYS_INLINE o3l_real o3l_sum_of_lanes(o3l_vec v);

/* `a` where the mask is set, else `b`. */
O3L_ALWAYS_INLINE o3l_vec o3l_choose(o3l_ivec mask, o3l_vec a, o3l_vec b);
O3L_ALWAYS_INLINE bool o3l_any_lane(o3l_ivec mask);
O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_of(o3l_ivec mask);
O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_at_most(o3l_vec a, o3l_vec b);
O3L_ALWAYS_INLINE int o3l_lane_count(o3l_lane_set lanes);

/* The first `count` lanes, up to O3L_LANES, and no further. The other lanes load as zeros. */
O3L_ALWAYS_INLINE o3l_vec o3l_load_first(const o3l_real *from, int64_t count);
O3L_ALWAYS_INLINE void o3l_store_first(o3l_real *to, o3l_vec v, int64_t count);

/* The chosen lanes side by side. The rest of a whole vector at `to` may be overwritten. */
O3L_ALWAYS_INLINE void o3l_store_packed(void *to, o3l_vec v, o3l_lane_set lanes);

/* a * b + c, rounded once where the level can: so never for what decides an integer result. */
O3L_ALWAYS_INLINE o3l_vec o3l_multiply_add(o3l_vec a, o3l_vec b, o3l_vec c);
O3L_ALWAYS_INLINE o3l_vec o3l_square_root(o3l_vec v);

/* floor, for any value. A zero may lose its sign. */
O3L_ALWAYS_INLINE o3l_vec o3l_round_down(o3l_vec v);

#if VEC_BYTES == 64
#include "vector/avx512.h"
#elif VEC_BYTES == 32
#include "vector/avx2.h"
#elif defined(__aarch64__) && defined(__AARCH64EL__) && !defined(O3L_PORTABLE_VECTORS)
#include "vector/neon.h"
#elif defined(__SSE2__) && !defined(O3L_PORTABLE_VECTORS)
#include "vector/sse2.h"
#else
#include "vector/portable.h"
#endif
#include "vector/generic.h"

/* NaN becomes `low`, so the result is always in range. */
O3L_ALWAYS_INLINE o3l_vec o3l_clamp(o3l_vec v, o3l_vec low, o3l_vec high)
{
    return o3l_minimum(o3l_maximum(v, low), high);
}

#endif
