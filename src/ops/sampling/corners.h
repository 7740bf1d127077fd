/* The eight corners of the grid cell around a point. For *.simd.c files. */
#ifndef CORNERS_H
#define CORNERS_H

#include "core/simd/simd.h"

enum { STRIP = 256 };

/* For up to STRIP points. The axes of `coords` lie `step` apart, and the corners of the results
 * `result_step`. The loops are simple enough for the compiler to vectorise. */
void VARIANT(corners_of_strip)(const real *coords, int64_t step, int64_t count, int32_t side,
                               int32_t *indices, real *weights, int64_t result_step);

#endif
