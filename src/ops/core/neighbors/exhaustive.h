/* The nearest points by L2 where a tree rules out too little, as among learned features. The result
 * is the tree's, bit for bit. */
#ifndef EXHAUSTIVE_H
#define EXHAUSTIVE_H

#include "search.h"

enum { EXHAUSTIVE_MOST_K = 120, EXHAUSTIVE_LEAST_QUERIES = 8, EXHAUSTIVE_MOST_DIMS = 1 << 14 };

/* Judges from a sample of the largest item whether these rows of points call for it. */
typedef int sample_kernel(o3l_call *call, const void *points, int64_t dims, const int64_t *splits,
                          int64_t item_count, bool *needs_exhaustive);
DECLARE_VARIANTS(sample_kernel, sample_dimension);

#endif
