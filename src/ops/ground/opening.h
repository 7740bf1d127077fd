/* Morphological openings of a sparse grid, by squares of several radii. */
#ifndef OPENING_H
#define OPENING_H

#include "cell_grid.h"
#include "core/simd/variants.h"

enum { MAX_RADIUS = 12 };

struct opening {
    const struct cell_grid *grid;
    const float *levels;
    int first_radius, last_radius;
    /* Gets each cell once, on any thread, with its opened level for each radius, `step` apart. That
     * may lie above the cell's own level. */
    void (*visit)(void *context, int64_t cell, const float *opened, int64_t step);
    void *context;
};

/* Only the f32 variants are defined. */
typedef int opening_kernel(o3l_call *call, const struct opening *opening);
opening_kernel VARIANTS_OF(open_grid, f32);

#endif
