/* The radius search, for those who want something else of it than its rows. */
#ifndef WITHIN_ROWS_H
#define WITHIN_ROWS_H

#include "core/tree/within.h"
#include "trees.h"
#include "write_rows.h"

enum { WITHIN_GRAIN = 512 };

/* Sets the count of each query, up to `enough`. */
int VARIANT(count_within)(o3l_call *call, const struct trees *trees, int64_t enough,
                          int64_t *counts);

/* Sets the row splits for rows of up to k points within the radius, and allocates. */
int VARIANT(allocate_within)(o3l_call *call, const struct trees *trees,
                             struct search_output *output);

/* Queries come in groups of up to GROUP_SIZE, and their rows in pieces. */
struct within_visitor {
    void (*add)(void *context, int member, const lane_int *indices, int64_t count);
    void (*finish)(void *context, const lane_int *queries, int member_count);
    void *context;
};

/* In three dimensions. */
int VARIANT(visit_within)(o3l_call *call, const struct trees *trees, struct run run,
                          const struct within_visitor *visitor);

/* In more dimensions. Sets the counts, or without them fills the output. */
int VARIANT(wide_within)(o3l_call *call, const struct trees *trees, struct run run, int64_t enough,
                         int64_t *counts, const struct search_output *output);

/* For those who take the groups of a three-dimensional run themselves. */
ALWAYS_INLINE void start_run(struct within *within, o3l_call *call, const struct trees *trees,
                             struct run run)
{
    const struct search_request *request = &trees->search->request;
    VARIANT(start_within)(within, call, &trees->points, run.root, request->metric,
                          request->drop_coincident);
}

/* Moves `span`, which starts empty, to the next group that begins in the run. False after the last.
 */
ALWAYS_INLINE bool next_group(struct within *within, struct run run, struct span *span)
{
    const struct node *leaf = span->count ? within->shared.query_leaf : NULL;
    for (int64_t first = leaf ? span->begin + span->count : run.begin; first < run.end;) {
        if (!leaf || first == leaf->begin + leaf->count) {
            leaf = leaf_at(run.query_root, first);
            start_leaf(&within->shared, leaf);
        }
        int64_t offset = (first - leaf->begin) % GROUP_SIZE;
        int64_t end = smaller(first - offset + GROUP_SIZE, leaf->begin + leaf->count);
        *span = (struct span){(int32_t)first, (int32_t)(end - first)};
        if (!offset)
            return true;
        first = end;
    }
    return false;
}

#endif
