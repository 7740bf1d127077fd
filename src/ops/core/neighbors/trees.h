/* The trees of a search. The queries get one too, only for its order: queries that follow each
 * other in it are close, so they can share a walk through the tree of the points. */
#ifndef TREES_H
#define TREES_H

#include "core/simd/arithmetic.h"
#include "core/tree/distance.h"
#include "search.h"

#define UNIT_ROUNDOFF ((real)(REAL_BYTES == 4 ? 0x1p-24 : 0x1p-53))

enum { LEAF_SIZE = 32 }; /* of a plain tree, which has no blocks */

struct trees {
    const struct search *search;
    struct forest points, queries;
    struct span *piles; /* Long runs of queries with one place and one radius, in order. */
    int64_t pile_count;
    real limit; /* of all queries, unless they have radii of their own */
};

/* Queries of one item, by their positions in the queries' forest. */
struct run {
    const struct node *root, *query_root; /* Neither is empty. */
    int64_t begin, end, item;
};

typedef int run_task(o3l_call *call, void *context, struct run run);

/* Whether the queries are the points, and so can share their trees. */
bool VARIANT(is_self_search)(const struct search *search);

/* In three dimensions they have blocks, where that pays. */
int VARIANT(trees_build)(o3l_call *call, struct trees *trees, const struct search *search);

/* Its two halves. */
int VARIANT(build_point_trees)(o3l_call *call, struct trees *trees, const struct search *search);
int VARIANT(build_query_trees)(o3l_call *call, struct trees *trees);

/* For a search among the points themselves. The leaves have up to LEAF_SIZE points. */
int VARIANT(build_plain_trees)(o3l_call *call, struct trees *trees, const struct search *search);

/* In parallel, in runs of up to `grain`, over all queries that are finite and have points. */
int VARIANT(for_each_run)(o3l_call *call, const struct trees *trees, int64_t grain, run_task *task,
                          void *context);

typedef void copy_task(void *context, int64_t from_query, int64_t to_query);

/* The same, but of each pile only the first query is sure to be in a run. Afterwards `copy` gives
 * its results to the others, so identical queries cost one search. */
int VARIANT(for_each_distinct_run)(o3l_call *call, const struct trees *trees, int64_t grain,
                                   run_task *task, copy_task *copy, void *context);

typedef void query_task(void *context, int64_t query);

/* In parallel, over the queries that are in no run: not finite, or of an item without points. */
int VARIANT(for_each_unsearched)(o3l_call *call, const struct trees *trees, query_task *task,
                                 void *context);

/* The greatest square whose root is within the radius, so that a distance that one search returns
 * is inside when it is the radius of another. */
ALWAYS_INLINE vec squared_limits(vec radii)
{
    vec square = radii * radii, next = (vec)((uvec)square + 1);
    return choose(square_root(next) <= radii, next,
                  (vec)((ivec)square + (square_root(square) > radii)));
}

/* The greatest distance that counts, as the metric measures it. Negative if there is none. */
ALWAYS_INLINE vec limits_of_radii(const struct search *search, vec radii)
{
    vec limits = search->request.take_roots     ? squared_limits(radii)
                 : search->request.metric == L2 ? radii * radii
                                                : radii;
    if (!search->request.exclude_boundary)
        return limits;
    /* Below x is at most the float before x. */
    return choose(limits > 0, (vec)((uvec)limits - 1), splat(-1));
}

ALWAYS_INLINE real limit_of_radius(const struct search *search)
{
    const struct search_request *request = &search->request;
    return has_radius(request) ? limits_of_radii(search, splat((real)request->radius))[0]
                               : INFINITY;
}

/* For up to LANES queries. */
ALWAYS_INLINE vec limits_of(const struct trees *trees, const lane_int *queries, int64_t count)
{
    const real *given = trees->search->request.radii;
    if (!given)
        return splat(trees->limit);
    vec radii = {0};
    for (int lane = 0; lane < count; lane++)
        radii[lane] = given[queries[lane]];
    return limits_of_radii(trees->search, radii);
}

ALWAYS_INLINE bool is_finite_row(const real *row, int64_t dims)
{
    lane_int non_finite = 0;
    for (int64_t axis = 0; axis < dims; axis++)
        non_finite |= row[axis] * 0 != 0;
    return !non_finite;
}

ALWAYS_INLINE bool is_finite_query(const struct search *search, int64_t query)
{
    int64_t dims = search->layout.dims;
    return is_finite_row((const real *)search->layout.queries.values + query * dims, dims);
}

#endif
