/* Turns a square of LANES vectors, in registers. */
#ifndef TRANSPOSE_H
#define TRANSPOSE_H

#include "simd.h"

#define ZIP_2(i) (i), (i) + LANES
#define ZIP_4(i) ZIP_2(i), ZIP_2((i) + 1)
#define ZIP_8(i) ZIP_4(i), ZIP_4((i) + 2)
#define ZIP_16(i) ZIP_8(i), ZIP_8((i) + 4)
#if VEC_BYTES / REAL_BYTES == 16
#define ZIP_ORDER ZIP_16
#elif VEC_BYTES / REAL_BYTES == 8
#define ZIP_ORDER ZIP_8
#elif VEC_BYTES / REAL_BYTES == 4
#define ZIP_ORDER ZIP_4
#else
#define ZIP_ORDER ZIP_2
#endif

/* Lanes of a and b in turn, from lane `first` of each. */
#ifdef __clang__
#define ZIP(a, b, first) __builtin_shufflevector(a, b, ZIP_ORDER(first))
#else
#define ZIP(a, b, first) __builtin_shuffle(a, b, (ivec){ZIP_ORDER(first)})
#endif

ALWAYS_INLINE void transpose(vec rows[LANES])
{
    UNROLLED_FOR (int round = 1; round < LANES; round *= 2) {
        vec zipped[LANES];
        UNROLLED_FOR (int64_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = ZIP(rows[i], rows[i + LANES / 2], 0);
            zipped[2 * i + 1] = ZIP(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}

#endif
