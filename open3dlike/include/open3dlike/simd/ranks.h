/* Pairs of a distance and an index, ordered by distance and then index, several at a time. A vector
 * of distances becomes RANK_PARTS vectors of ranks. Distances are neither negative nor NaN. */
#ifndef RANKS_H
#define RANKS_H

#include "simd.h"

/* With an infinite distance, this ranks after every point. */
enum { NO_INDEX = INT32_MAX };

#if REAL_BYTES == 4

/* The bits of the distance above those of the index make a double that sorts as the pair does, so
 * one minimum and one maximum order two ranks. The bias keeps it from being subnormal. Part 0
 * holds the even lanes, and part 1 the odd. */
typedef dvec ranks;
typedef uint64_t rank_bits __attribute__((vector_size(VEC_BYTES)));
enum { RANK_PARTS = 2, RANK_BIAS = 1 << 20 };
#define HIGH_HALF 0xffffffff00000000U

ALWAYS_INLINE ranks make_ranks(vec distances, ivec indices, int part)
{
    rank_bits high = (rank_bits)((ivec)distances + RANK_BIAS), low = (rank_bits)indices;
    return (ranks)(part ? (high & HIGH_HALF) | low >> 32 : high << 32 | (low & ~HIGH_HALF));
}

ALWAYS_INLINE void split_ranks(const ranks parts[RANK_PARTS], vec *distances, ivec *indices)
{
    rank_bits even = (rank_bits)parts[0], odd = (rank_bits)parts[1];
    *distances = (vec)((ivec)(even >> 32 | (odd & HIGH_HALF)) - RANK_BIAS);
    *indices = (ivec)((even & ~HIGH_HALF) | odd << 32);
}

ALWAYS_INLINE void copy_ranks(ranks *to, const ranks *from)
{
    *to = *from;
}

/* Leaves the lower ranks in `a` and the higher in `b`. */
ALWAYS_INLINE void order_ranks(ranks *a, ranks *b)
{
    ranks lower = minimum_double(*a, *b);
    *b = maximum_double(*a, *b);
    *a = lower;
}

ALWAYS_INLINE bool any_rank_above(const ranks *a, const ranks *b)
{
    return lanes_of((ivec)(*a > *b)) != 0;
}

#else

typedef struct {
    vec distances;
    ivec indices;
} ranks;
enum { RANK_PARTS = 1 };

ALWAYS_INLINE ranks make_ranks(vec distances, ivec indices, int part)
{
    (void)part;
    return (ranks){distances, indices};
}

ALWAYS_INLINE void split_ranks(const ranks parts[RANK_PARTS], vec *distances, ivec *indices)
{
    *distances = parts[0].distances;
    *indices = parts[0].indices;
}

/* The bits of distances sort as integers, and a higher index adds one, which decides a tie. */
ALWAYS_INLINE ivec ranks_above(const ranks *a, const ranks *b)
{
    return above((ivec)a->distances - above(a->indices, b->indices), (ivec)b->distances);
}

/* GCC copies a whole struct in 16-byte pieces, and a wider load of those stalls. */
ALWAYS_INLINE void copy_ranks(ranks *to, const ranks *from)
{
    to->distances = from->distances;
    to->indices = from->indices;
}

ALWAYS_INLINE void order_ranks(ranks *a, ranks *b)
{
    ivec change = ranks_above(a, b) & (a->indices ^ b->indices);
    vec lower = minimum(a->distances, b->distances);
    b->distances = maximum(a->distances, b->distances);
    a->distances = lower;
    a->indices ^= change;
    b->indices ^= change;
}

ALWAYS_INLINE bool any_rank_above(const ranks *a, const ranks *b)
{
    return lanes_of(ranks_above(a, b)) != 0;
}

#endif
#endif
