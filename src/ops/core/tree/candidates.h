/* The k nearest of the points that are offered to one query, for any k. They pile up unsorted, and
 * are thinned out whenever there are many. Few are then ranked by comparing all pairs. More take a
 * bucket sort, in linear time unless their distances crowd together. */
#ifndef CANDIDATES_H
#define CANDIDATES_H

#include <open3dlike/op.h>

#include "core/integers.h"
#include "core/simd/arithmetic.h"

/* The index of a place that no point has taken. */
enum { NO_INDEX = INT32_MAX };

struct neighbor {
    real distance;
    int32_t index;
};

ALWAYS_INLINE bool precedes(struct neighbor a, struct neighbor b)
{
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.index < b.index));
}

/* It serves one query after another. A vector may be appended while `count` is under `capacity`. */
struct candidates {
    o3l_call *call;
    int64_t work; /* for o3l_poll_after */
    int64_t k, count, capacity;
    struct neighbor bound; /* A point that does not precede this is of no use. */
    real *distances;
    lane_int *indices;
    struct neighbor *sorted, *spare;
    int32_t *buckets;
};

/* In scratch memory, with k at least 1. */
int VARIANT(candidates_allocate)(o3l_call *call, struct candidates *candidates, int64_t k);

ALWAYS_INLINE void start_candidates(struct candidates *candidates, real limit)
{
    candidates->count = 0;
    candidates->bound = (struct neighbor){limit, NO_INDEX};
}

enum { LEAST_SLACK = 8 };

/* Drops most that are beyond the k nearest, and tightens the bound. */
int VARIANT(thin_out)(struct candidates *candidates);

ALWAYS_INLINE int thin_out_if_due(struct candidates *candidates)
{
    bool is_due = candidates->count > candidates->k + larger(candidates->k / 2, LEAST_SLACK);
    return is_due ? VARIANT(thin_out)(candidates) : O3L_OK;
}

/* Keeps the k nearest, in order. */
int VARIANT(keep_nearest)(struct candidates *candidates);

ALWAYS_INLINE void take_roots(struct candidates *candidates)
{
    for (int64_t i = 0; i < candidates->count; i += LANES)
        store(candidates->distances + i, square_root(load(candidates->distances + i)));
}

#endif
