/* The first points of a dense grid of voxels that are near each centre. */
#ifndef VOXEL_QUERY_H
#define VOXEL_QUERY_H

#include "core/simd/variants.h"

struct voxel_query {
    const float *points, *centers;
    int64_t point_count;
    const int32_t *cells; /* item, z, y and x of each centre */
    const o3l_array *grid;
    int64_t reach[3]; /* z, y and x */
    float limit;      /* the greatest squared distance that counts */
    int64_t k;        /* above 0 */
    int32_t *rows;
};

/* A task over the centres, with a struct voxel_query as its context. */
typedef int voxel_query_task(o3l_call *call, void *context, int64_t begin, int64_t end);
voxel_query_task VARIANTS_OF(query_voxels, f32);

#endif
