/* What the ops on dense batches of clouds hand to their kernels. */
#ifndef SAMPLING_H
#define SAMPLING_H

#include "core/neighbors/search.h"

/* For `points` (B, N, 3) with N > 0, fills `picks` (B, S) with S > 0. */
typedef int pick_kernel(o3l_call *call, const o3l_array *points, o3l_array *picks);
DECLARE_VARIANTS(pick_kernel, pick_furthest);

/* A batch of equally large items, as the ragged batch that the searches take. */
struct dense_search {
    struct search search;
    o3l_array points, queries;
    int64_t point_shape[2], query_shape[2];
    int64_t points_an_item, queries_an_item;
};

/* For `points` (B, N, 3) and `queries` (B, Q, 3) with B > 0. The metric is L2. */
int dense_search_start(o3l_call *call, struct dense_search *dense, const o3l_array *points,
                       const o3l_array *queries);

/* Fills search.indices, which has search.k > 0 for each query, for items that have points. */
typedef int ball_kernel(o3l_call *call, const struct dense_search *dense);
DECLARE_VARIANTS(ball_kernel, fill_balls);

#endif
