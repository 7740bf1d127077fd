#ifndef EVEN_SPLITS_H
#define EVEN_SPLITS_H

#include <open3dlike/op.h>

/* The row splits of `rows` rows of one length, in scratch memory, or NULL. */
static inline int64_t *even_splits(o3l_call *call, int64_t rows, int64_t length)
{
    int64_t *splits = o3l_scratch(call, rows + 1, sizeof *splits);
    for (int64_t i = 0; splits && i <= rows; i++)
        splits[i] = i * length;
    return splits;
}

#endif
