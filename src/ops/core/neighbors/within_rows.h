/* The radius search, for those who want something else of it than its rows. */
#ifndef WITHIN_ROWS_H
#define WITHIN_ROWS_H

#include "trees.h"
#include "write_rows.h"

enum { WITHIN_GRAIN = 256 };

/* Sets the count of each query, up to `enough`. */
int VARIANT(count_within)(o3l_call *call, const struct trees *trees, int64_t enough,
                          int64_t *counts);

/* Sets the row splits for rows of up to k points within the radius, and allocates. */
int VARIANT(allocate_within)(o3l_call *call, const struct trees *trees,
                             struct search_output *output);

/* Queries come in groups of up to LEAF_SIZE, and their rows in pieces. */
struct within_visitor {
    void (*add)(void *context, int member, const lane_int *indices, int64_t count);
    void (*finish)(void *context, const lane_int *queries, int member_count);
    void *context;
};

/* In three dimensions. */
int VARIANT(visit_within)(o3l_call *call, const struct trees *trees, struct run run,
                          const struct within_visitor *visitor);

/* In more dimensions, for L1 and L2. Sets the counts, or without them fills the output. */
int VARIANT(wide_within)(o3l_call *call, const struct trees *trees, struct run run, int64_t enough,
                         int64_t *counts, const struct search_output *output);

#endif
