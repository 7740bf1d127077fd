/* The terrain under a cloud. The lowest point of each cell stands for it. Cells that are pits or
 * objects are taken out, and every cell gets a plane through the nearest that remain. Only cells
 * with points are stored. */
#ifndef GROUND_H
#define GROUND_H

#include "core/cells/grouping.h"

struct ground {
    const void *points;
    void *heights;
    struct segments items;
    double cell_size, max_object_size, max_slope;
};

typedef int heights_kernel(o3l_call *call, void *ground, int64_t first_item, int64_t end_item);
DECLARE_VARIANTS(heights_kernel, find_heights);

/* Cell numbers stay below this, so that a window's reach can be added to them. */
enum { MAX_CELL = 1 << 29 };

struct ground_filter {
    int64_t count;
    const int32_t *cells; /* x and y of each */
    const float *levels;  /* The lowest z in units of the cell size, or infinity to be ignored. */
    int64_t max_radius;   /* of a window, in cells */
    float max_slope;
    bool *is_ground; /* The result. */
};

/* Only the f32 variants are defined. */
typedef int ground_filter_kernel(o3l_call *call, const struct ground_filter *filter);
ground_filter_kernel VARIANTS_OF(filter_ground, f32);

#endif
