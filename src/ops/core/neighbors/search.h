/* What the search ops hand to their kernels. */
#ifndef SEARCH_H
#define SEARCH_H

#include <stdbool.h>

#include "core/simd/variants.h"
#include "core/tree/metric.h"

enum { NEIGHBORS_INDEX, NEIGHBORS_ROW_SPLITS, NEIGHBORS_DISTANCE };

struct search {
    const o3l_array *points, *queries;
    const void *forest; /* The trees of the points, if they exist already. */
    int64_t item_count;
    const int64_t *point_splits, *query_splits;
    enum metric metric;
    o3l_dtype index_dtype;
    bool ignore_query_point, return_distances;

    int64_t k;

    const void *radii; /* One for each query, or NULL for `radius`. */
    double radius;
    bool include_boundary, normalize_distances;
    bool
        euclidean; /* With L2: distances are not squared, and the radii hold for the nearest too. */

    int64_t *row_splits;
    o3l_array *indices, *distances;
};

/* A copy that stays valid even if another thread writes to the caller's array, or NULL. */
const int64_t *copy_splits(o3l_call *call, const o3l_array *splits, int64_t total);

/* Reads the arguments that all searches share, and allocates row_splits. `options` is the place of
 * index_dtype, which metric, ignore_query_point and return_distances follow. */
int search_start(o3l_call *call, struct search *search, int options);
/* Sets `count` row lengths to one value. */
int set_lengths(o3l_call *call, int64_t *lengths, int64_t count, int64_t length);
/* Turns the lengths from row_splits[1] on into splits, each cut to `most`. */
int sum_lengths(o3l_call *call, struct search *search, int64_t most);
/* Allocates indices and distances for the rows of row_splits. */
int search_allocate(o3l_call *call, struct search *search);

typedef int search_kernel(o3l_call *call, struct search *search);
/* Fills rows of the lengths that row_splits has, and drops coincident points if asked. */
DECLARE_VARIANTS(search_kernel, find_nearest);
/* Fills row_splits, allocates, and fills the rows. */
DECLARE_VARIANTS(search_kernel, find_within);

/* The parts of their declarations that the searches share. */
#define SEARCH_SPLITS "Tensor? points_row_splits=None, Tensor? queries_row_splits=None"
#define SEARCH_OPTIONS                                                                             \
    "ScalarType index_dtype=int32, str metric='L2', bool ignore_query_point=False, "               \
    "bool return_distances=False"
#define SEARCH_RESULTS                                                                             \
    "(Tensor neighbors_index, Tensor neighbors_row_splits, Tensor neighbors_distance)"
#define SEARCH_CONTRACT                                                                            \
    "points_row_splits: splits[B] of N\n"                                                          \
    "queries_row_splits: splits[B] of Q\n"                                                         \
    "index_dtype: i32 | i64\n"                                                                     \
    "require N < 2147483648 and Q < 2147483648\n"                                                  \
    "-> neighbors_index: index_dtype[*E] in [0, N)\n"                                              \
    "-> neighbors_row_splits: splits[Q] of E\n"                                                    \
    "-> neighbors_distance: T[E] if return_distances else [0]\n"
#define SEARCH_DOC                                                                                 \
    "@param points The points to search among.\n"                                                  \
    "@param queries The positions to search around.\n"                                             \
    "@param points_row_splits Divides the points into batch items. None is one item.\n"            \
    "@param queries_row_splits The same for the queries. A query sees only its item's points.\n"   \
    "@param index_dtype The dtype of `neighbors_index`.\n"                                         \
    "@param return_distances Whether to fill `neighbors_distance`.\n"                              \
    "@return neighbors_index The neighbours of all queries, row after row, as rows of `points`.\n" \
    "@return neighbors_row_splits Query i owns the entries from splits[i] up to splits[i + 1].\n"  \
    "@return neighbors_distance The distance of each neighbour. L2 distances are squared.\n"

#endif
