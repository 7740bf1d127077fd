/* What Open3D's three searches share. */
#ifndef OPEN3D_SEARCH_H
#define OPEN3D_SEARCH_H

#include "core/neighbors/search.h"

/* Reads the arguments that all searches share, and allocates row_splits. `options` is the place of
 * index_dtype, which metric, ignore_query_point and return_distances follow. */
int search_start(o3l_call *call, struct search *search, int options);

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
