/* The kernels of sort_into_voxels. */
#ifndef SORTED_GROUPING_H
#define SORTED_GROUPING_H

#include "grouping.h"

struct cell_box {
    int32_t low[MAX_DIMS], high[MAX_DIMS];
};

/* Sets a box around the cells, or around those that are not negative. Returns how many points have
 * no negative cell. */
typedef int64_t measure_kernel(const int32_t *cells, int dims, int64_t count, bool drops_outside,
                               struct cell_box *box);
DECLARE_VARIANTS(measure_kernel, measure_cells);

#endif
