#include "sum_rows.h"

#include <stdbool.h>

#include "core/simd/simd.h"

/* A lane adds at most 32 values in a row; halving adds the rest pairwise, which keeps the error
 * within a few dozen roundings at any length. */
enum { BLOCK = 64 * LANES };

/* Integers travel in the same vectors, and wrap round. */
ALWAYS_INLINE vec add(vec a, vec b, bool integers)
{
    return integers ? (vec)((uvec)a + (uvec)b) : a + b;
}

/* `readable` is how many values the array has from `values` on. */
ALWAYS_INLINE vec sum_block(const real *values, int64_t count, int64_t readable, bool integers)
{
    vec even = {0}, odd = {0};
    int64_t i = 0;
    for (; i + 2 * (int64_t)LANES <= count; i += 2 * (int64_t)LANES) {
        even = add(even, load(values + i), integers);
        odd = add(odd, load(values + i + LANES), integers);
    }
    int64_t rest = count - i, first = rest < LANES ? rest : LANES;
    if (__builtin_expect(readable - i < 2 * (int64_t)LANES, 0)) { /* at the end of the array */
        even = add(even, load_first(values + i, first), integers);
        odd = add(odd, load_first(values + i + first, rest - first), integers);
    } else {
        even = add(even, (vec)((ivec)load(values + i) & first_lanes(first)), integers);
        odd = add(odd, (vec)((ivec)load(values + i + LANES) & first_lanes(rest - first)), integers);
    }
    return add(even, odd, integers);
}

static vec sum_pairwise(const real *values, int64_t count, int64_t readable, bool integers)
{
    if (count <= BLOCK)
        return integers ? sum_block(values, count, readable, true)
                        : sum_block(values, count, readable, false);
    int64_t half = (count / 2 + BLOCK - 1) / BLOCK * BLOCK;
    vec first = sum_pairwise(values, half, readable, integers);
    return add(first, sum_pairwise(values + half, count - half, readable - half, integers),
               integers);
}

/* In every lane. */
ALWAYS_INLINE vec total_of(vec v, bool integers)
{
    UNROLLED_FOR (int half = LANES / 2; half > 0; half /= 2) {
        vec other = v;
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
            other[lane] = v[lane ^ half];
        v = add(v, other, integers);
    }
    return v;
}

ALWAYS_INLINE bool sum_each(struct rows rows, int64_t begin, int64_t end, bool integers)
{
    ivec is_finite = splat_int(-1);
    for (int64_t row = begin; row < end; row++) {
        /* Unsigned, so that splits changed by another thread cannot lead outside the values. */
        uint64_t start = (uint64_t)rows.splits[row], stop = (uint64_t)rows.splits[row + 1];
        uint64_t count = stop - start;
        vec sum = {0};
        if (count <= LONGEST_ROW && start <= stop && stop <= (uint64_t)rows.value_count) {
            const real *values = (const real *)rows.values + start;
            int64_t readable = rows.value_count - (int64_t)start;
            sum = count <= BLOCK ? sum_block(values, (int64_t)count, readable, integers)
                                 : sum_pairwise(values, (int64_t)count, readable, integers);
        }
        sum = total_of(sum, integers);
        memcpy((real *)rows.sums + row, &sum, sizeof(real));
        is_finite &= absolute(sum) < INFINITY;
    }
    return integers || is_finite[0];
}

bool VARIANT(sum_rows)(const struct rows *rows, int64_t begin, int64_t end)
{
    return rows->dtype == O3L_I32 || rows->dtype == O3L_I64 ? sum_each(*rows, begin, end, true)
                                                            : sum_each(*rows, begin, end, false);
}
