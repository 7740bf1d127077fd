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

/* Moves the window over the pairs of `row` from `begin` to `end`, and a few rows more. */
void VARIANT(weigh_pairs)(const struct convolution *convolution, int64_t row, int64_t begin,
                          int64_t end, struct window *window);

#endif
