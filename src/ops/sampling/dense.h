/* A batch of equally large clouds, as the ragged batch that the searches take. */
#ifndef DENSE_H
#define DENSE_H

#include "core/even_splits.h"

struct joined {
    o3l_array rows; /* (B * N, D) */
    int64_t shape[2];
    const int64_t *splits;
};

static inline int join_items(o3l_call *call, struct joined *joined, const o3l_array *batch)
{
    joined->shape[0] = batch->shape[0] * batch->shape[1];
    joined->shape[1] = batch->shape[2];
    joined->rows = *batch;
    joined->rows.rank = 2;
    joined->rows.shape = joined->shape;
    joined->splits = even_splits(call, batch->shape[0], batch->shape[1]);
    return joined->splits ? O3L_OK : O3L_FAILED;
}

#endif
