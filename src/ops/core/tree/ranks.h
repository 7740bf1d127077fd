/* Pairs of a distance and an index, ordered by distance and then index, one pair in each lane.
 * Distances are not negative; a positive NaN stands for no point, and ranks last.
 *
 * A vector of distances becomes RANK_PARTS vectors of whole ranks, or one of short ranks, in which
 * a number under 2^SLOT_BITS replaces the last bits of the distance.
 *
 * A rank of 8 bytes is built as the bits of a positive double, since then one minimum and one
 * maximum order two ranks. A bias keeps it from being subnormal. */
#ifndef RANKS_H
#define RANKS_H

#include "nearest.h"

typedef uint64_t rank_bits __attribute__((vector_size(VEC_BYTES)));
#define RANK_BIAS (UINT64_C(1) << 52)

enum { SLOT_BITS = 9, SLOT_MASK = (1 << SLOT_BITS) - 1 };

#if REAL_BYTES == 4

/* The distance is the upper half, and the index the lower. Part 0 holds the even lanes. */
typedef struct {
    dvec key;
} ranks;
enum { RANK_PARTS = 2, HAS_SHORT_RANKS = HAS_UINT32_MINIMUM };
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

/* An unsigned integer, which has a use for the sign's bit. */
ALWAYS_INLINE ranks make_short_ranks(vec distances, ivec slots)
{
    return (ranks){(dvec)(((uvec)distances << 1 & ~(lane_uint)SLOT_MASK) | (uvec)slots)};
}

/* The greatest distance that a short rank may stand for, or NaN. */
ALWAYS_INLINE vec rough_distances(const ranks *rank)
{
    return (vec)(((uvec)rank->key | SLOT_MASK) >> 1);
}

ALWAYS_INLINE void copy_ranks(ranks *to, const ranks *from, bool is_short)
{
    (void)is_short;
    to->key = from->key;
}

/* Leaves the lower ranks in `a` and the higher in `b`. */
ALWAYS_INLINE void order_ranks(ranks *a, ranks *b, bool is_short)
{
    dvec x = a->key, y = b->key;
    a->key = is_short ? (dvec)minimum_uint32((uvec)x, (uvec)y) : minimum_double(x, y);
    b->key = is_short ? (dvec)maximum_uint32((uvec)x, (uvec)y) : maximum_double(x, y);
}

ALWAYS_INLINE ivec ranks_above(const ranks *a, const ranks *b, bool is_short)
{
    return is_short ? (uvec)a->key > (uvec)b->key : (ivec)(a->key > b->key);
}

#else

/* A whole pair takes two vectors, and seven operations to order. A short rank takes only `key`. */
typedef struct {
    dvec key;
    ivec indices;
} ranks;
enum { RANK_PARTS = 1, HAS_SHORT_RANKS = true };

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

ALWAYS_INLINE ranks make_short_ranks(vec distances, ivec slots)
{
    return (ranks){
        .key = (dvec)(((uvec)distances >> 1 & ~(lane_uint)SLOT_MASK) + ((uvec)slots + RANK_BIAS))};
}

ALWAYS_INLINE vec rough_distances(const ranks *rank)
{
    return (vec)((((uvec)rank->key - RANK_BIAS) | SLOT_MASK) << 1 | 1);
}

/* The bits of distances sort as integers, and a higher index adds one, which decides a tie. */
ALWAYS_INLINE ivec ranks_above(const ranks *a, const ranks *b, bool is_short)
{
    return is_short ? a->key > b->key
                    : above((ivec)a->key - above(a->indices, b->indices), (ivec)b->key);
}

/* GCC copies a whole struct in 16-byte pieces, and a wider load of those stalls. */
ALWAYS_INLINE void copy_ranks(ranks *to, const ranks *from, bool is_short)
{
    to->key = from->key;
    if (!is_short)
        to->indices = from->indices;
}

ALWAYS_INLINE void order_ranks(ranks *a, ranks *b, bool is_short)
{
    if (!is_short) {
        ivec change = ranks_above(a, b, false) & (a->indices ^ b->indices);
        a->indices ^= change;
        b->indices ^= change;
    }
    dvec lower = minimum_double(a->key, b->key);
    b->key = maximum_double(a->key, b->key);
    a->key = lower;
}

#endif
#endif
