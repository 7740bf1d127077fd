/* Furthest-point sampling of a ragged batch, in any dimension. */
#ifndef FURTHEST_H
#define FURTHEST_H

#include <stdbool.h>

#include "core/simd/variants.h"

/* Rows that are not finite are never picked. Indices count within an item. */
struct sampling {
    const void *points;
    int64_t dims, item_count;
    const int64_t *point_splits;
    const int64_t *pick_splits; /* The room of each item in `picks` and `distances`. */
    const int64_t *starts;      /* The first pick of each item, or NULL for 0. */
    int32_t *picks;

    /* If NULL, an item whose distinct positions run out fills its room with zeros. Otherwise it
     * goes on with its duplicates, and this gets the number of its picks. */
    int64_t *pick_counts;
    void *distances;     /* With pick_counts: of each pick from the earlier ones. */
    double min_distance; /* With pick_counts: no pick is this close. May be negative. */
};

typedef int sampling_kernel(o3l_call *call, const struct sampling *sampling);
DECLARE_VARIANTS(sampling_kernel, pick_furthest);

#endif
