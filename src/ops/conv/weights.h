/* Which filter cells each pair of a continuous convolution blends, and with what weights. */
#ifndef WEIGHTS_H
#define WEIGHTS_H

#include "convolution.h"
#include "core/simd/arithmetic.h"

/* Rows are cut into slots of at most this many pairs. That bounds the working memory, and keeps
 * each chain of roundings short. */
enum { PAIRS_PER_SLOT = 512 };

enum { CORNERS = 8, WINDOW_STRIDE = PAIRS_PER_SLOT + MOST_LANES };

/* The blends of the pairs from `begin` to `end`. Corner c is bit 0 of c cells on in x from the
 * lowest one, bit 1 in y and bit 2 in z. Nearest-neighbour interpolation has only corner 0. */
struct window {
    _Alignas(64) real weights[CORNERS][WINDOW_STRIDE]; /* with the pair's scale */
    lane_int lowest_cell[WINDOW_STRIDE];
    real displacements[3][WINDOW_STRIDE], extents[3][WINDOW_STRIDE];
    int64_t begin, end;
};

static inline int corner_count(const struct geometry *geometry)
{
    return geometry->interpolation == NEAREST_NEIGHBOR ? 1 : CORNERS;
}

/* How many cells on from the lowest corner this one is. Along a side of one cell it is the same. */
static inline int64_t corner_offset(const struct geometry *geometry, int corner)
{
    const int64_t *sides = geometry->sides;
    return (corner & 1 && sides[0] > 1 ? 1 : 0) + (corner & 2 && sides[1] > 1 ? sides[0] : 0) +
           (corner & 4 && sides[2] > 1 ? sides[0] * sides[1] : 0);
}

/* The derivatives of a number for each pair of a vector, on the axes x, y and z. */
struct slopes {
    vec by_source[3], by_extent[3], by_offset[3]; /* The one by the row's position is -by_source. */
};

/* For the pairs from `place` on in the window: the slopes of the sum of weight * product over the
 * corners, without the pairs' scales. Not for nearest-neighbour interpolation. */
void VARIANT(find_slopes)(const struct geometry *geometry, const struct window *window,
                          int64_t place, const vec products[CORNERS], struct slopes *slopes);

/* Moves the window over the pairs of `row` from `begin` to `end`, and a few rows more. */
void VARIANT(weigh_pairs)(const struct convolution *convolution, int64_t row, int64_t begin,
                          int64_t end, struct window *window);

#endif
