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

/* In 3-D: the mean of the members, which is never outside their box. */
DECLARE_VARIANTS(voxel_task, mean_positions);

/* On a grid at the origin: in 3-D the centre of the cell; as int32 the first member nearest it. */
DECLARE_VARIANTS(voxel_task, cell_centers);
DECLARE_VARIANTS(voxel_task, nearest_members);

static inline int for_each_voxel(o3l_call *call, voxel_task *task, struct voxel_points job,
                                 void *results)
{
    job.results = results;
    return results ? for_each_segment(call, &job.grouping->voxels, POINTS_PER_TASK / 2, task, &job)
                   : O3L_FAILED;
}

#endif
