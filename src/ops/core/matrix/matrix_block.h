/* The one matrix product: a block of sums that stays in registers. Its left side is read in place
 * through a pointer for each row. Its right side is packed: `width` vectors for each step, as
 * panels.h makes them. Each sum adds its products in the order of the steps, starting from zero. */
#ifndef MATRIX_BLOCK_H
#define MATRIX_BLOCK_H

#include "core/simd/arithmetic.h"

/* A full block is 6 rows by 4 vectors with 32 registers, and 6 by 2 with 16. That leaves one
 * register for each vector of a step, one for the left factor, and one for a product that is not
 * fused. Narrower blocks have 8 rows, which is enough independent sums to hide the latency. */
enum { MAX_BLOCK_WIDTH = VECTOR_REGISTERS >= 32 ? 4 : 2, MAX_BLOCK_HEIGHT = 8 };

ALWAYS_INLINE int full_height(int width)
{
    return width == MAX_BLOCK_WIDTH ? 6 : MAX_BLOCK_HEIGHT;
}

/* What row r of the block multiplies at step s. */
enum left_side {
    BY_ROWS,    /* left[r][s], in every lane */
    BY_COLUMNS, /* left[s][column + r], in every lane */
    BY_LANES,   /* the s-th vector of left[r], so each lane holds a part of a dot product */
};

ALWAYS_INLINE void clear_block(int height, int width, vec sums[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH])
{
    UNROLLED_FOR (int r = 0; r < height; r++)
        UNROLLED_FOR (int v = 0; v < width; v++)
            sums[r][v] = splat(0);
}

ALWAYS_INLINE void multiply_step(enum left_side side, int height, int width,
                                 const real *const *left, int64_t column, int64_t step,
                                 int64_t lanes, const vec *right,
                                 vec sums[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH])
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
                                  const vec *right, vec sums[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH])
{
    clear_block(height, width, sums);
    int64_t steps = side == BY_LANES ? depth / LANES : depth;
    for (int64_t step = 0; step < steps; step++)
        multiply_step(side, height, width, left, column, step, LANES, right, sums);
    if (side == BY_LANES && depth % LANES)
        multiply_step(side, height, width, left, column, steps, depth % LANES, right, sums);
}

/* Calls function(width, ...) with the width as a constant. */
#define WITH_CONSTANT_WIDTH(width, function, ...)                                                  \
    do {                                                                                           \
        if ((width) == MAX_BLOCK_WIDTH)                                                            \
            function(MAX_BLOCK_WIDTH, __VA_ARGS__);                                                \
        else if (MAX_BLOCK_WIDTH > 2 && (width) == 3)                                              \
            function(MAX_BLOCK_WIDTH - 1, __VA_ARGS__);                                            \
        else if (MAX_BLOCK_WIDTH > 2 && (width) == 2)                                              \
            function(2, __VA_ARGS__);                                                              \
        else                                                                                       \
            function(1, __VA_ARGS__);                                                              \
    } while (0)

#endif
