/* The one matrix product: a block of sums that stays in registers. Its left side is read in place
 * through a pointer for each row. Its right side is packed: `width` vectors for each step. */
#ifndef MATRIX_BLOCK_H
#define MATRIX_BLOCK_H

#include "core/simd/arithmetic.h"

/* AVX-512 has 32 registers, and the others 16. */
enum { WIDEST = VEC_BYTES == 64 ? 4 : 2, TALLEST = 8 };

ALWAYS_INLINE int full_height(int width)
{
    return width == WIDEST ? 6 : TALLEST;
}

/* What row r of the block multiplies at step s. */
enum left_side {
    BY_ROWS,    /* left[r][s], in every lane */
    BY_COLUMNS, /* left[s][column + r], in every lane */
    BY_LANES,   /* the s-th vector of left[r], so each lane holds a part of a dot product */
};

ALWAYS_INLINE void multiply_step(enum left_side side, int height, int width,
                                 const real *const *left, int64_t column, int64_t step,
                                 int64_t lanes, const vec *right, vec sums[TALLEST][WIDEST])
{
    UNROLLED_FOR (int r = 0; r < height; r++) {
        vec factor = side == BY_ROWS      ? splat(left[r][step])
                     : side == BY_COLUMNS ? splat(left[step][column + r])
                     : lanes == LANES     ? load(left[r] + step * LANES)
                                          : load_first(left[r] + step * LANES, lanes);
        UNROLLED_FOR (int v = 0; v < width; v++)
            sums[r][v] = multiply_add(factor, right[step * width + v], sums[r][v]);
    }
}

/* `side`, `height` and `width` must be constants. */
ALWAYS_INLINE void multiply_block(enum left_side side, int height, int width,
                                  const real *const *left, int64_t column, int64_t depth,
                                  const vec *right, vec sums[TALLEST][WIDEST])
{
    UNROLLED_FOR (int r = 0; r < height; r++)
        UNROLLED_FOR (int v = 0; v < width; v++)
            sums[r][v] = splat(0);
    int64_t steps = side == BY_LANES ? depth / LANES : depth;
    for (int64_t step = 0; step < steps; step++)
        multiply_step(side, height, width, left, column, step, LANES, right, sums);
    if (side == BY_LANES && depth % LANES)
        multiply_step(side, height, width, left, column, steps, depth % LANES, right, sums);
}

/* Calls function(width, ...) with the width as a constant. */
#define WITH_CONSTANT_WIDTH(width, function, ...)                                                  \
    do {                                                                                           \
        if ((width) == WIDEST)                                                                     \
            function(WIDEST, __VA_ARGS__);                                                         \
        else if (WIDEST > 2 && (width) == 3)                                                       \
            function(WIDEST - 1, __VA_ARGS__);                                                     \
        else if (WIDEST > 2 && (width) == 2)                                                       \
            function(2, __VA_ARGS__);                                                              \
        else                                                                                       \
            function(1, __VA_ARGS__);                                                              \
    } while (0)

#endif
