/* A convolution with one cell, in which each row is its own only source: a dense matrix product.
 * Unlike a BLAS, it gives the same bits for any number of threads. */
#ifndef POINTWISE_H
#define POINTWISE_H

#include "core/simd/variants.h"
#include <stdbool.h>

/* result[rows][outs] = features[rows][ins] @ matrix. No size is 0. */
struct dense_product {
    int64_t rows, ins, outs;
    const void *features, *matrix;
    bool transposed; /* The matrix is stored as [outs][ins]. */
    void *result;
};

typedef int dense_product_kernel(o3l_call *call, const struct dense_product *product);
DECLARE_VARIANTS(dense_product_kernel, multiply_dense);

#endif
