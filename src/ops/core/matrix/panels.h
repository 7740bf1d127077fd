/* Packing the right side of matrix_block.h. A panel has `width` vectors for each of `depth` steps,
 * and holds `columns` <= width * LANES columns of a matrix. The lanes past those are zero. */
#ifndef PANELS_H
#define PANELS_H

#include "core/integers.h"
#include "core/simd/transpose.h"

/* From matrix[step * stride + column]. */
ALWAYS_INLINE void pack_panel(vec *panel, int64_t width, const real *matrix, int64_t stride,
                              int64_t depth, int64_t columns)
{
    int64_t whole = columns / LANES;
    for (int64_t step = 0; step < depth; step++, panel += width, matrix += stride) {
        for (int64_t v = 0; v < whole; v++)
            panel[v] = load(matrix + v * LANES);
        for (int64_t v = whole; v < width; v++)
            panel[v] =
                v * LANES < columns ? load_first(matrix + v * LANES, columns % LANES) : splat(0);
    }
}

ALWAYS_INLINE void pack_square(vec *panel, int64_t width, const real *matrix, int64_t stride,
                               int64_t steps, int64_t columns)
{
    vec square[LANES];
    UNROLLED_FOR (int64_t i = 0; i < LANES; i++)
        square[i] = i >= columns     ? splat(0)
                    : steps == LANES ? load(matrix + i * stride)
                                     : load_first(matrix + i * stride, steps);
    transpose(square);
    UNROLLED_FOR (int64_t i = 0; i < LANES; i++)
        if (i < steps)
            panel[i * width] = square[i];
}

/* From matrix[column * stride + step], as when each column is a point with `depth` coordinates. */
ALWAYS_INLINE void pack_panel_transposed(vec *panel, int64_t width, const real *matrix,
                                         int64_t stride, int64_t depth, int64_t columns)
{
    for (int64_t v = 0; v < width; v++) {
        int64_t lanes = clamped(columns - v * LANES, 0, LANES), step = 0;
        const real *from = lanes ? matrix + v * LANES * stride : matrix;
        for (; lanes == LANES && step + LANES <= depth; step += LANES)
            pack_square(panel + step * width + v, width, from + step, stride, LANES, LANES);
        for (; step < depth; step += LANES)
            pack_square(panel + step * width + v, width, from + step, stride,
                        smaller(depth - step, LANES), lanes);
    }
}

#endif
