/* Pairs of a distance and an index, ordered by distance and then index, one pair in each lane.
 * Distances are not negative; a positive NaN stands for no point, and ranks last.
 *
 * A vector of distances becomes RANK_PARTS vectors of ranks.
 *
 * In float32 a rank is built as the bits of a positive double, since then one minimum and one
 * maximum order two ranks. A bias keeps it from being subnormal.
 *
 *     63                        32 31            0
 *     | the distance's bits + 2^20 |    index    |
 */
#ifndef RANKS_H
#define RANKS_H

#include "nearest.h"

typedef uint64_t rank_bits __attribute__((vector_size(VEC_BYTES)));
#define RANK_BIAS (UINT64_C(1) << 52)

#if REAL_BYTES == 4

/* The distance is the upper half, and the index the lower. Part 0 holds the even lanes. */
typedef struct {
    dvec key;
} ranks;
enum { RANK_PARTS = 2 };
#define UPPER_HALF UINT64_C(0xffffffff00000000)

ALWAYS_INLINE ranks make_ranks(vec distances, uint64_t index, int part)
{
    rank_bits bits = (rank_bits)distances;
    return (ranks){(dvec)((part ? bits & UPPER_HALF : bits << 32) + (index + RANK_BIAS))};
}

ALWAYS_INLINE void split_ranks(const ranks *first, const ranks *last, vec *distances, ivec *indices)
{
    rank_bits even = (rank_bits)first->key - RANK_BIAS, odd = (rank_bits)last->key - RANK_BIAS;
    *distances = (vec)(even >> 32 | (odd & UPPER_HALF));
    *indices = (ivec)((even & ~UPPER_HALF) | odd << 32);
}

ALWAYS_INLINE void copy_ranks(ranks *to, const ranks *from)
{
    to->key = from->key;
}

/* Leaves the lower ranks in `a` and the higher in `b`. */
ALWAYS_INLINE void order_ranks(ranks *a, ranks *b)
{
    dvec x = a->key, y = b->key;
    a->key = minimum_double(x, y);
    b->key = maximum_double(x, y);
}

ALWAYS_INLINE ivec ranks_above(const ranks *a, const ranks *b)
{
    return (ivec)(a->key > b->key);
}

#else

/* A whole pair takes two vectors, and seven operations to order. */
typedef struct {
    dvec key;
    ivec indices;
} ranks;
enum { RANK_PARTS = 1 };

ALWAYS_INLINE ranks make_ranks(vec distances, uint64_t index, int part)
{
    (void)part;
    ivec is_point = distances <= INFINITY;
    return (ranks){minimum(distances, splat(INFINITY)), (lane_int)index | (~is_point & NO_INDEX)};
}

ALWAYS_INLINE void split_ranks(const ranks *first, const ranks *last, vec *distances, ivec *indices)
{
    (void)last;
    *distances = first->key;
    *indices = first->indices;
}

/* The bits of distances sort as integers, and a higher index adds one, which decides a tie. */
ALWAYS_INLINE ivec ranks_above(const ranks *a, const ranks *b)
{
    return above((ivec)a->key - above(a->indices, b->indices), (ivec)b->key);
}

/* GCC copies a whole struct in 16-byte pieces, and a wider load of those stalls. */
ALWAYS_INLINE void copy_ranks(ranks *to, const ranks *from)
{
    to->key = from->key;
    to->indices = from->indices;
}

ALWAYS_INLINE void order_ranks(ranks *a, ranks *b)
{
    ivec change = ranks_above(a, b) & (a->indices ^ b->indices);
    a->indices ^= change;
    b->indices ^= change;
    dvec lower = minimum_double(a->key, b->key);
    b->key = maximum_double(a->key, b->key);
    a->key = lower;
}

#endif
#endif
