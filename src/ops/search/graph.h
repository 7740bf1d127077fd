/* Rows of neighbours, found in scratch memory, as the edges of a graph. */
#ifndef GRAPH_H
#define GRAPH_H

#include <stdbool.h>

#include "core/simd/variants.h"

struct graph_rows {
    int64_t query_count;
    const int32_t *indices; /* A row may end in -1s. */
    const int64_t *splits;  /* NULL if each row has `width` entries. */
    int64_t width;
    const int32_t *counts; /* If given, a row has only so many, and the rest is unset. */

    bool drop_same_index; /* Query i gets no edge from point i. */
    int64_t most;         /* edges for each query, after that */
    bool query_first;     /* Queries go in row 0 of the result, and not in row 1. */
};

static inline int64_t row_start(const struct graph_rows *rows, int64_t query)
{
    return rows->splits ? rows->splits[query] : query * rows->width;
}

/* Allocates and fills that result, i64 (2, E). The element width of the variant is of no account.
 */
typedef int edges_kernel(o3l_call *call, const struct graph_rows *rows, int result);
DECLARE_VARIANTS(edges_kernel, output_edges);

#endif
