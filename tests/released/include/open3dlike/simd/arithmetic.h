/* Vector operations beyond simd.h, for the ops that compute on features and cells. */
#ifndef ARITHMETIC_H
#define ARITHMETIC_H

#include "simd.h"

#if VEC_BYTES == 64 && !defined(EMULATE_AVX512)
#define NATIVE_AVX512 1
#endif

/* a * b + c, rounded once where the level can: so never for what decides an integer result. */
ALWAYS_INLINE vec multiply_add(vec a, vec b, vec c)
{
#if VEC_BYTES > 16
    return INTRINSIC(fmadd)(a, b, c);
#else
    return a * b + c;
#endif
}

ALWAYS_INLINE vec square_root(vec v)
{
#ifdef INTRINSIC
    return INTRINSIC(sqrt)(v);
#else
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
        v[lane] = (real)sqrt(v[lane]);
    return v;
#endif
}

/* floor, for any value. A zero may lose its sign. */
ALWAYS_INLINE vec round_down(vec v)
{
#if defined(NATIVE_AVX512) || VEC_BYTES == 32
    return INTRINSIC(floor)(v);
#else
    const real all_whole = REAL_BYTES == 4 ? 0x1p23 : 0x1p52;
    vec shift = (vec)((ivec)splat(all_whole) | ((ivec)v & (ivec)splat((real)-0.0)));
    vec nearest = choose(absolute(v) < all_whole, (v + shift) - shift, v);
    return nearest - (vec)((nearest > v) & (ivec)splat(1));
#endif
}

/* Writes the first `count` lanes, up to LANES, and no further. */
ALWAYS_INLINE void store_first(real *to, vec v, int64_t count)
{
#ifdef NATIVE_AVX512
    INTRINSIC(mask_storeu)(to, lanes_below(count), v);
#else
    /* AVX2's masked store is microcoded on Zen. */
    char bytes[sizeof v];
    store(bytes, v);
    UNROLLED_FOR (int size = LANES, done = 0; size > 0; size /= 2) {
        if (count & size) {
            memcpy(to + done, bytes + done * sizeof(real), size * sizeof(real));
            done += size;
        }
    }
#endif
}

#endif
