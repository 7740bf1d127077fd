#include "sum_rows.h"

#include <stdbool.h>

#include "core/simd/simd.h"

/* A lane adds at most 32 values in a row; halving adds the rest pairwise, which keeps the error
 * within a few dozen roundings at any length. */
enum { BLOCK = 64 * LANES };

/* Integers travel in the same vectors. A sum that wraps round differs in sign from both its terms,
 * and sets the sign of `wrapped`, which is NULL for floats. */
ALWAYS_INLINE vec add(vec a, vec b, uvec *wrapped)
{
    if (!wrapped)
        return a + b;
    uvec sum = (uvec)a + (uvec)b;
    *wrapped |= (sum ^ (uvec)a) & (sum ^ (uvec)b);
    return (vec)sum;
}

/* `readable` is how many values the array has from `values` on. */
ALWAYS_INLINE vec sum_block(const real *values, int64_t count, int64_t readable, uvec *wrapped)
{
    vec even = {0}, odd = {0};
    int64_t i = 0;
    for (; i + 2 * (int64_t)LANES <= count; i += 2 * (int64_t)LANES) {
        even = add(even, load(values + i), wrapped);
        odd = add(odd, load(values + i + LANES), wrapped);
    }
    int64_t rest = count - i, first = rest < LANES ? rest : LANES;
    if (__builtin_expect(readable - i < 2 * (int64_t)LANES, 0)) { /* at the end of the array */
        even = add(even, load_first(values + i, first), wrapped);
        odd = add(odd, load_first(values + i + first, rest - first), wrapped);
    } else {
        even = add(even, (vec)((ivec)load(values + i) & first_lanes(first)), wrapped);
        odd = add(odd, (vec)((ivec)load(values + i + LANES) & first_lanes(rest - first)), wrapped);
    }
    return add(even, odd, wrapped);
}

static vec sum_pairwise(const real *values, int64_t count, int64_t readable, uvec *wrapped)
{
    if (count <= BLOCK)
        return wrapped ? sum_block(values, count, readable, wrapped)
                       : sum_block(values, count, readable, NULL);
    int64_t half = (count / 2 + BLOCK - 1) / BLOCK * BLOCK;
    vec first = sum_pairwise(values, half, readable, wrapped);
    return add(first, sum_pairwise(values + half, count - half, readable - half, wrapped), wrapped);
}

/* In every lane. */
ALWAYS_INLINE vec total_of(vec v, uvec *wrapped)
{
    UNROLLED_FOR (int half = LANES / 2; half > 0; half /= 2) {
        vec other = v;
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
            other[lane] = v[lane ^ half];
        v = add(v, other, wrapped);
    }
    return v;
}

ALWAYS_INLINE bool sum_each(struct rows rows, int64_t begin, int64_t end, bool integers)
{
    ivec is_finite = splat_int(-1);
    /* Two sets of signs, so that the one for short rows can stay in a register. */
    uvec short_signs = {0}, long_signs = {0};
    uvec *wrapped = integers ? &short_signs : NULL;
    for (int64_t row = begin; row < end; row++) {
        /* Unsigned, so that splits changed by another thread cannot lead outside the values. */
        uint64_t start = (uint64_t)rows.splits[row], stop = (uint64_t)rows.splits[row + 1];
        uint64_t count = stop - start;
        vec sum = {0};
        if (count <= LONGEST_ROW && start <= stop && stop <= (uint64_t)rows.value_count) {
            const real *values = (const real *)rows.values + start;
            int64_t readable = rows.value_count - (int64_t)start;
            sum = count <= BLOCK ? sum_block(values, (int64_t)count, readable, wrapped)
                                 : sum_pairwise(values, (int64_t)count, readable,
                                                integers ? &long_signs : NULL);
        }
        sum = total_of(sum, wrapped);
        memcpy((real *)rows.sums + row, &sum, sizeof(real));
        is_finite &= absolute(sum) < INFINITY;
    }
    return integers ? !any_lane((ivec)(short_signs | long_signs) < 0) : is_finite[0] != 0;
}

bool VARIANT(sum_rows)(const struct rows *rows, int64_t begin, int64_t end)
{
    return rows->dtype == O3L_I32 || rows->dtype == O3L_I64 ? sum_each(*rows, begin, end, true)
                                                            : sum_each(*rows, begin, end, false);
}
