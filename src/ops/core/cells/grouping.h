/* The voxel grouping that all voxel ops share: which points have the same cell. Its time and
 * memory depend on the number of points, and not on the size of the grid. */
#ifndef GROUPING_H
#define GROUPING_H

#include "grid.h"

/* For contracts. Points are counted in int32. */
#define GROUPING_LIMIT "require N < 2147483648\n"

struct grouping {
    /* Given: */
    int dims;
    int32_t *cells;        /* `dims` for each point */
    struct segments items; /* of points; no voxel spans two */
    bool wide;             /* Half of `dims` are the high words: see find_wide_cells. */
    bool skips_outside;    /* group_points gives the voxel -1 to a point with an OUTSIDE cell. */
    bool counts_members;   /* group_points sets `sizes`. */

    /* Set by group_points: */
    int32_t *voxel_of;      /* for each point */
    int32_t *first;         /* for each voxel, its lowest point */
    int32_t *sizes;         /* for each voxel, how many points it has */
    int64_t *item_splits;   /* of voxels */
    struct segments voxels; /* only their count, until list_voxel_members */
};

static inline int64_t point_count_of(const struct grouping *grouping)
{
    return grouping->items.splits[grouping->items.count];
}

static inline int64_t cell_at(const struct grouping *grouping, int64_t point, int axis)
{
    const int32_t *word = grouping->cells + point * grouping->dims + axis;
    return grouping->wide ? word[0] + word[grouping->dims / 2] * ((int64_t)1 << WIDE_SHIFT) : *word;
}

/* Sets `dims`, `cells` and `wide`. */
int assign_cells(o3l_call *call, struct grouping *grouping, const struct grid *grid,
                 const o3l_array *points);

/* The same for a grid that may be wide, with a second array's cells after those of the points. */
int assign_cells_of_both(o3l_call *call, struct grouping *grouping, const struct grid *grid,
                         const o3l_array *points, const o3l_array *more, const char *more_name);

/* Numbers the voxels in the order of their first points. */
int group_points(o3l_call *call, struct grouping *grouping);

/* Sets the splits and the members of `voxels`. Members ascend. */
int list_voxel_members(o3l_call *call, struct grouping *grouping);

/* Instead of those two: orders the voxels of each item by cell, with the last axis most
 * significant, and lists their members. Sets no `voxel_of`. May leave out the points with a
 * negative cell. There must be fewer than 2^31 items. */
int sort_into_voxels(o3l_call *call, struct grouping *grouping, bool drops_outside);

/* Drops all but the first `limit` voxels of each item from the lists. Spoils `voxel_of`. */
int keep_first_voxels(o3l_call *call, struct grouping *grouping, int64_t limit);

#endif
