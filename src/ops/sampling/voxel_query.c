#include "voxel_query.h"

#include "core/integers.h"

enum { CENTERS_PER_TASK = 512, ENTRIES_PER_TASK = 1 << 18 };

O3L_NAMES(voxel_query, (points, grid, centers, cells, reach, radius, k), (out));

static int voxel_query(o3l_call *call)
{
    struct voxel_query_args args = voxel_query_args(call);
    int64_t shape[] = {args.centers->array->shape[0], args.k->integer};
    o3l_array *rows = o3l_output(call, O3L_RESULT(voxel_query, out), O3L_I32, 2, shape);
    if (!rows || !rows->size)
        return rows ? O3L_OK : O3L_FAILED;
    float radius = (float)args.radius->real;
    struct voxel_query query = {.points = args.points->array->data,
                                .centers = args.centers->array->data,
                                .point_count = args.points->array->shape[0],
                                .cells = args.cells->array->data,
                                .grid = args.grid->array,
                                .limit = radius * radius,
                                .k = shape[1],
                                .rows = rows->data};
    /* The shape of an empty grid bounds nothing. */
    for (int axis = 0; axis < 3; axis++)
        query.reach[axis] = query.grid->size ? args.reach->items[axis]->integer : -1;
    return o3l_parallel_for(call, shape[0],
                            smaller(ENTRIES_PER_TASK / query.k + 1, CENTERS_PER_TASK),
                            PICK_F32_VARIANT(query_voxels, call), &query);
}

const o3l_op voxel_query_op = {
    .signature =
        "open3dlike::voxel_query(Tensor points, Tensor grid, Tensor centers, Tensor cells, "
        "int[3] reach, float radius, int k) -> Tensor",
    .contract = "points: f32[N, 3]\n"
                "grid: i32[B, Z, Y, X] < N\n"
                "centers: f32[M, 3]\n"
                "cells: i32[M, 4]\n"
                "reach: in [0, 2147483648)\n"
                "radius: >= 0\n"
                "k: >= 0\n"
                "require N < 2147483648\n"
                "-> out: i32[M, k]\n"
                "internal\n",
    .doc = "Group points around each centre by the voxels next to its own, as Voxel R-CNN does.\n"
           "\n"
           "The voxels are visited in the order of the grid. A row has the first k of their points "
           "that are within the radius, and spare places repeat the first. An empty row is -1 and "
           "then zeros.\n"
           "@param points A point for each occupied voxel.\n"
           "@param grid The row of `points` in each voxel, or -1; by item, z, y and x.\n"
           "@param centers The positions to search around.\n"
           "@param cells The item, z, y and x of each centre. They may lie outside the grid.\n"
           "@param reach How many voxels to visit on either side along z, y and x.\n"
           "@param radius A point at this distance is inside.\n"
           "@param k The length of a row.\n"
           "@return out Rows of `points`.\n"
           "@example\n"
           ">>> import numpy as np\n"
           ">>> from open3dlike import ops\n"
           ">>> points, grid = np.float32([[2, 0, 0], [0, 0, 0]]), [[[[1, -1, 0]]]]\n"
           ">>> ops._internal.voxel_query(points, grid, points[:1], [[0, 0, 0, 2]], 2, 2, 3)\n"
           "array([[1, 0, 1]], dtype=int32)\n",
    .run = voxel_query,
    .names = voxel_query_names,
};
