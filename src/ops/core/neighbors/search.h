/* A neighbour search over a batch of clouds, as an op describes it to the kernels. */
#ifndef SEARCH_H
#define SEARCH_H

#include <stdbool.h>

#include "core/segments/segments.h"
#include "core/simd/variants.h"
#include "core/tree/metric.h"

struct search {
    const o3l_array *points, *queries; /* (N, D) and (Q, D), of one dtype, with D at least 3 */
    const void *forest;                /* The trees of the points, if they exist already. */
    int64_t item_count;
    const int64_t *point_splits, *query_splits; /* Valid, and safe from other threads. */
    enum metric metric;
    int64_t k;

    const void *radii; /* One for each query, or NULL for `radius`. */
    double radius;
    bool include_boundary;
    /* With L2: distances are not squared, and the radii limit the nearest points too. */
    bool euclidean;
    bool ignore_query_point;

    /* For the kernels that write rows. */
    o3l_dtype index_dtype;
    bool return_distances, normalize_distances;
    int indices_result, distances_result; /* The results that allocate_rows makes. */
    int64_t *row_splits;
    o3l_array *indices, *distances;
};

/* Row splits for a search, or NULL if the call has failed. */
static inline const int64_t *copy_splits(o3l_call *call, const o3l_array *splits, int64_t total)
{
    struct segments items;
    return segments_of_splits(call, &items, splits, total) == O3L_OK ? items.splits : NULL;
}

/* Sets `count` row lengths to one value. */
int set_lengths(o3l_call *call, int64_t *lengths, int64_t count, int64_t length);
/* Turns the lengths from row_splits[1] on into splits, each cut to `most`. */
int sum_lengths(o3l_call *call, struct search *search, int64_t most);
/* Allocates indices and distances for the rows of row_splits. */
int allocate_rows(o3l_call *call, struct search *search);

typedef int search_kernel(o3l_call *call, struct search *search);
/* Fills rows of the lengths that row_splits has, and drops coincident points if asked. */
DECLARE_VARIANTS(search_kernel, find_nearest);
/* Fills row_splits, allocates, and fills the rows. */
DECLARE_VARIANTS(search_kernel, find_within);

#endif
