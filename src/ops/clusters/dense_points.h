/* For *.simd.c files. */
#ifndef DENSE_POINTS_H
#define DENSE_POINTS_H

#include "leaves.h"

/* Flags, by position, the points that have `min_points` within their radius. */
int VARIANT(find_dense_points)(o3l_call *call, const struct trees *trees, int64_t min_points,
                               bool *is_dense);

#endif
