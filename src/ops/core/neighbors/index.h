/* The state behind Index: trees that outlive the call that built them. */
#ifndef INDEX_H
#define INDEX_H

#include "core/simd/variants.h"

/* Each pointer is from malloc, or NULL. */
struct stored_forest {
    void *forest, *columns, *nodes;
};

struct index {
    o3l_dtype dtype;
    int64_t shape[2], item_count;
    int64_t *splits;
    /* A copy of the points if they call for an exhaustive search, or NULL. Without it, the trees of
     * the index's dtype exist from the start. */
    void *rows;
    /* The trees in f32 and in f64, each added by the first query that needs it, and never changed.
     */
    struct stored_forest *_Atomic forests[2];
    void *_Atomic attachment; /* What registration adds on first use: one block from malloc. */
};

/* For `points` (N, D) and row splits, in the dtype of the points. On failure too, the index is the
 * caller's to destroy. */
int index_start(o3l_call *call, struct index *index, const o3l_array *points,
                const o3l_array *splits);
void index_destroy(void *index);
/* Writes the points in their first order. Those that are not finite may become NaN. */
int index_copy_points(o3l_call *call, const struct index *index, void *points);
/* A `struct forest` of that dtype, or NULL if the call has failed. Any thread may ask. */
const void *index_forest(o3l_call *call, struct index *index, o3l_dtype dtype);

/* Gives the rows that it keeps for an exhaustive search, in that dtype, or NULL if it keeps none.
 */
int index_rows(o3l_call *call, const struct index *index, o3l_dtype dtype, const void **rows);

/* `points` has `dims` columns, at least LEAST_DIMS. */
typedef int store_kernel(o3l_call *call, const struct index *index, const void *points,
                         int64_t dims, struct stored_forest *stored);
DECLARE_VARIANTS(store_kernel, store_forest);

typedef int unpack_kernel(o3l_call *call, const struct index *index, const void *forest,
                          void *points);
DECLARE_VARIANTS(unpack_kernel, unpack_forest);

#endif
