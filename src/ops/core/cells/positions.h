/* The position that stands for a voxel. */
#ifndef POSITIONS_H
#define POSITIONS_H

#include "grouping.h"

/* The members of the voxels must be listed. */
struct voxel_points {
    const struct grouping *grouping;
    const struct grid *grid;
    const void *points;
    void *results; /* a row for each voxel */
};

typedef int voxel_task(o3l_call *call, void *voxel_points, int64_t begin, int64_t end);

/* In 3-D: the mean of the members, which is never outside their box. Picked by the grid's dtype. */
DECLARE_VARIANTS(voxel_task, mean_positions);

/* On a grid at the origin: in 3-D the centre of the cell; as int32 the first member nearest it.
 * Picked by the grid's precision. */
DECLARE_VARIANTS(voxel_task, cell_centers);
DECLARE_VARIANTS(voxel_task, nearest_members);

/* Fails if `results` is NULL, so that an allocation can be passed straight in. */
static inline int for_each_voxel(o3l_call *call, voxel_task *task, struct voxel_points voxels,
                                 void *results)
{
    voxels.results = results;
    return results ? for_each_segment(call, &voxels.grouping->voxels, POINTS_PER_TASK / 2, task,
                                      &voxels)
                   : O3L_FAILED;
}

#endif
