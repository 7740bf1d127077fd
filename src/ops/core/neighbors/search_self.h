/* For ops that search each batch item among its own points. */
#ifndef SEARCH_SELF_H
#define SEARCH_SELF_H

#include "core/nan_policy.h"
#include "core/neighbors/search.h"

#define ROW_SPLITS_DOC                                                                             \
    "@param row_splits Divides the points into batch items, which are kept apart. None is one "    \
    "item.\n"

/* A Euclidean search of each item among its own points. */
static inline int search_self(o3l_call *call, struct search *search, const o3l_array *points,
                              const o3l_array *row_splits, double radius)
{
    const int64_t *splits = copy_row_splits(call, row_splits, points->shape[0]);
    *search = (struct search){
        .points = points,
        .queries = points,
        .item_count = row_splits->size - 1,
        .point_splits = splits,
        .query_splits = splits,
        .metric = L2,
        .radius = radius,
        .include_boundary = true,
        .euclidean = true,
    };
    return splits ? O3L_OK : O3L_FAILED;
}

#endif
