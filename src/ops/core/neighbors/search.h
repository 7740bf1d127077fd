/* A neighbour search over a batch of clouds, as an op describes it to the kernels. */
#ifndef SEARCH_H
#define SEARCH_H

#include <stdbool.h>

#include "core/segments/segments.h"
#include "core/simd/variants.h"
#include "core/tree/metric.h"

struct search {
    const o3l_array *points, *queries; /* (N, D) and (Q, D), with D at least 3 */
    /* The trees of the points, if they exist already. Then they have the dtype of the queries,
     * and `points` only gives a shape, and the dtype of the distances. */
    const void *forest;
    int64_t item_count;
    const int64_t *point_splits, *query_splits; /* Valid, and safe from other threads. */
    enum metric metric;
    int64_t k;

    const void *radii; /* One for each query, or NULL for `radius`. */
    double radius;
    bool include_boundary;
    bool has_radius; /* The radii limit a search for the nearest too. */
    bool euclidean;  /* With L2: distances are not squared, and has_radius is implied. */
    bool ignore_query_point;

    /* For the kernels that write rows. */
    o3l_dtype index_dtype;
    bool return_distances, normalize_distances;
    int indices_result, distances_result; /* The results that allocate_rows makes. */
    /* If not 0, allocate_rows takes scratch memory for the indices instead, and checks that a
     * result of this many bytes an entry would fit. */
    int64_t final_entry_bytes;
    int64_t *row_splits;
    o3l_array *indices, *distances;
};

/* Sets `count` row lengths to one value. */
int set_lengths(o3l_call *call, int64_t *lengths, int64_t count, int64_t length);
/* Allocates indices and distances for the rows of row_splits. */
int allocate_rows(o3l_call *call, struct search *search);

/* Sets row_splits for rows of k, or of all points of a smaller item, and allocates. */
int allocate_nearest(o3l_call *call, struct search *search);
/* Allocates those two results as (Q, k), the indices in i64. */
int allocate_padded(o3l_call *call, struct search *search, int indices_result,
                    int distances_result);

typedef int search_kernel(o3l_call *call, struct search *search);
/* Fills the rows of allocate_nearest or allocate_padded, and drops coincident points if asked.
 * Short rows end in -1 and inf; in a Euclidean search, a query that is not finite gets NaN. */
DECLARE_VARIANTS(search_kernel, find_nearest);
/* Fills row_splits, allocates, and fills the rows. */
DECLARE_VARIANTS(search_kernel, find_within);

#endif
