/* The state behind Index: trees that outlive the call that built them. */
#ifndef INDEX_H
#define INDEX_H

#include "core/neighbors/search.h"

/* Points with fewer axes get more, of zeros, and so the three-dimensional kernels. */
enum { LEAST_DIMS = 3 };

/* Each pointer is from malloc, or NULL. */
struct index {
    o3l_dtype dtype;
    int64_t shape[2], item_count;
    int64_t *splits;
    void *forest, *columns, *nodes;
};

/* Sets the last three pointers. `points` has at least LEAST_DIMS columns. */
typedef int build_kernel(o3l_call *call, struct index *index, const o3l_array *points);
DECLARE_VARIANTS(build_kernel, build_index);

typedef int unpack_kernel(o3l_call *call, const struct index *index, void *points);
DECLARE_VARIANTS(unpack_kernel, unpack_index);

/* Fills rows of k entries, and pads them. */
DECLARE_VARIANTS(search_kernel, find_padded);
/* Fills row_splits, allocates, and fills the rows with up to k each, nearest first. */
DECLARE_VARIANTS(search_kernel, find_sorted);
/* Sets one count a query, in `indices`. */
DECLARE_VARIANTS(search_kernel, find_counts);

#endif
