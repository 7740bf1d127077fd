/* The nearest points by L2 where a tree rules out too little, as among learned features. The result
 * is the tree's, bit for bit. */
#ifndef EXHAUSTIVE_H
#define EXHAUSTIVE_H

#include "search.h"

enum { EXHAUSTIVE_MOST_K = 120, EXHAUSTIVE_LEAST_QUERIES = 8, EXHAUSTIVE_MOST_DIMS = 1 << 14 };

/* Whether a search could use it, given points that call for it. */
static inline bool allows_exhaustive(const struct search *search)
{
    return search->metric == L2 && search->k >= 1 && search->k <= EXHAUSTIVE_MOST_K &&
           search->queries->shape[0] >= EXHAUSTIVE_LEAST_QUERIES * search->item_count;
}

/* Judges from a sample of the largest item whether these (N, D) points call for it. */
typedef int sample_kernel(o3l_call *call, const o3l_array *points, const int64_t *splits,
                          int64_t item_count, bool *needs_exhaustive);
DECLARE_VARIANTS(sample_kernel, sample_dimension);

/* As find_nearest, but it reads the rows of `points`, and keeps coincident points. */
DECLARE_VARIANTS(search_kernel, find_exhaustively);

#endif
