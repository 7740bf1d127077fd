/* The k nearest points within a radius, in no order, for a search of points among themselves. Where
 * the radius holds not far more than k, selecting them costs much less than keeping sorted lists.
 */
#ifndef CAPPED_ROWS_H
#define CAPPED_ROWS_H

#include "core/neighbors/trees.h"

/* A vector may be read past the end of both arrays. */
struct capped_row {
    int64_t query, count;
    const lane_int *indices;
    const real *distances; /* squared */
};

struct capped_visitor {
    /* If not NULL, a squared radius within the search's for each point, `limit_step` apart. It is
     * read before that point is visited. */
    const real *limits;
    int64_t limit_step;
    void (*visit)(void *context, struct capped_row row);
    void *context;
};

int VARIANT(visit_capped_rows)(o3l_call *call, const struct trees *trees, struct run run,
                               const struct capped_visitor *visitor);

#endif
