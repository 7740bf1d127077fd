/* Turns a square of LANES vectors, in registers. */
#ifndef TRANSPOSE_H
#define TRANSPOSE_H

#include "simd.h"

#define LANES_2(f, half, i) f(i, half), f((i) + 1, half)
#define LANES_4(f, half, i) LANES_2(f, half, i), LANES_2(f, half, (i) + 2)
#define LANES_8(f, half, i) LANES_4(f, half, i), LANES_4(f, half, (i) + 4)
#define LANES_16(f, half, i) LANES_8(f, half, i), LANES_8(f, half, (i) + 8)
#if VEC_BYTES / REAL_BYTES == 16
#define EACH_LANE LANES_16
#elif VEC_BYTES / REAL_BYTES == 8
#define EACH_LANE LANES_8
#elif VEC_BYTES / REAL_BYTES == 4
#define EACH_LANE LANES_4
#else
#define EACH_LANE LANES_2
#endif

#ifdef __clang__
#define SHUFFLE(a, b, source, half) __builtin_shufflevector(a, b, EACH_LANE(source, half, 0))
#else
#define SHUFFLE(a, b, source, half) __builtin_shuffle(a, b, (ivec){EACH_LANE(source, half, 0)})
#endif

/* A shuffle is one instruction if it stays within groups of 16 bytes, or moves them whole. */
enum { GROUP_LANES = 16 / REAL_BYTES, LANE_GROUPS = LANES / GROUP_LANES };

/* From one half of a and of b in turn: the lanes of each group, or the groups. */
#define ZIPPED_LANE(i, half)                                                                       \
    ((i) % 2 * LANES + (i) - (i) % GROUP_LANES + ((half) * GROUP_LANES + (i) % GROUP_LANES) / 2)
#define ZIPPED_GROUP(i, half)                                                                      \
    ((i) / GROUP_LANES % 2 * LANES + (i) % GROUP_LANES +                                           \
     ((half) * LANE_GROUPS + (i) / GROUP_LANES) / 2 * GROUP_LANES)

/* Transposes `count` rows that lie `step` apart, with lanes or with groups as the elements. */
ALWAYS_INLINE void zip_rows(vec *rows, int64_t count, int64_t step, bool by_groups)
{
    UNROLLED_FOR (int64_t round = 1; round < count; round *= 2) {
        vec zipped[LANES];
        UNROLLED_FOR (int64_t i = 0; i < count / 2; i++) {
            vec a = rows[i * step], b = rows[(i + count / 2) * step];
            zipped[2 * i] =
                by_groups ? SHUFFLE(a, b, ZIPPED_GROUP, 0) : SHUFFLE(a, b, ZIPPED_LANE, 0);
            zipped[2 * i + 1] =
                by_groups ? SHUFFLE(a, b, ZIPPED_GROUP, 1) : SHUFFLE(a, b, ZIPPED_LANE, 1);
        }
        UNROLLED_FOR (int64_t i = 0; i < count; i++)
            rows[i * step] = zipped[i];
    }
}

ALWAYS_INLINE void transpose(vec rows[LANES])
{
    UNROLLED_FOR (int first = 0; first < LANES; first += GROUP_LANES)
        zip_rows(rows + first, GROUP_LANES, 1, false);
    UNROLLED_FOR (int first = 0; first < GROUP_LANES; first++)
        zip_rows(rows + first, LANE_GROUPS, GROUP_LANES, true);
}

#endif
