#include <float.h>
#include <math.h>
#include <string.h>

#include "core/arrays.h"
#include "core/cells/grouping.h"

enum { POINTS, ROW_SPLITS, VOXEL_SIZE, RANGE_MIN, RANGE_MAX, MAX_POINTS, MAX_VOXELS };
enum { COORDS, POINT_INDICES, POINT_ROW_SPLITS, BATCH_SPLITS };

struct job {
    struct grouping grouping;
    const int64_t *row_splits;
    int64_t *indices;
};

static int set_range(o3l_call *call, struct grid *grid)
{
    double largest = grid->dtype == O3L_F32 ? FLT_MAX : DBL_MAX;
    for (int axis = 0; axis < grid->dims; axis++) {
        double low = real_at(call->args[RANGE_MIN]->array, axis);
        double high = real_at(call->args[RANGE_MAX]->array, axis);
        if (!(high >= low))
            return o3l_fail(call, O3L_BAD_VALUE,
                            "points_range_max must be >= points_range_min, got %.9g against %.9g "
                            "at [%d]",
                            high, low, axis);
        grid->origin[axis] = low;
        grid->limit[axis] = fmin(high, largest); /* An infinite point is in no range. */
    }
    return O3L_OK;
}

static int copy_first_members(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    const struct segments voxels = job->grouping.voxels;
    for (int64_t voxel = row_holding(job->row_splits, voxels.count, begin); begin < end; voxel++) {
        int64_t skipped = voxels.splits[voxel] - job->row_splits[voxel];
        for (int64_t stop = smaller(job->row_splits[voxel + 1], end); begin < stop; begin++)
            job->indices[begin] = voxels.members[begin + skipped];
    }
    return O3L_OK;
}

static int output_members(o3l_call *call, struct job *job, int64_t limit)
{
    const struct segments voxels = job->grouping.voxels;
    o3l_array *row_splits = o3l_output_1d(call, POINT_ROW_SPLITS, O3L_I64, voxels.count + 1);
    if (!row_splits)
        return O3L_FAILED;
    int64_t *splits = row_splits->data, total = splits[0] = 0;
    for (int64_t voxel = 0; voxel < voxels.count; voxel++) {
        splits[voxel + 1] = total +=
            smaller(voxels.splits[voxel + 1] - voxels.splits[voxel], limit);
        if (poll_now_and_then(call, voxel))
            return O3L_FAILED;
    }
    o3l_array *indices = o3l_output_1d(call, POINT_INDICES, O3L_I64, total);
    if (!indices)
        return O3L_FAILED;
    job->row_splits = splits;
    job->indices = indices->data;
    if (total == voxels.splits[voxels.count])
        return widen_indices(call, job->indices, voxels.members, total);
    return o3l_parallel_for(call, total, POINTS_PER_TASK, copy_first_members, job);
}

static int voxelize(o3l_call *call)
{
    const o3l_array *points = call->args[POINTS]->array;
    struct grid grid = {points->dtype, (int)points->shape[1], .bounded = true,
                        .points_name = "points", .size_name = "voxel_size"};
    struct job job = {0};
    struct grouping *grouping = &job.grouping;
    if (set_cell_size(call, &grid, call->args[VOXEL_SIZE]) || set_range(call, &grid) ||
        segments_of_splits(call, &grouping->items, call->args[ROW_SPLITS]->array,
                           points->shape[0]) ||
        assign_cells(call, grouping, &grid, points) || sort_into_voxels(call, grouping, true) ||
        keep_first_voxels(call, grouping, call->args[MAX_VOXELS]->integer))
        return O3L_FAILED;

    o3l_array cells = {grouping->cells, points->shape, .rank = 2, .dtype = O3L_I32};
    o3l_array *batch_splits = o3l_output_1d(call, BATCH_SPLITS, O3L_I64, grouping->items.count + 1);
    if (!batch_splits ||
        output_chosen_rows(call, COORDS, &cells, grouping->first, grouping->voxels.count))
        return O3L_FAILED;
    memcpy(batch_splits->data, grouping->item_splits, batch_splits->size * sizeof(int64_t));
    return output_members(call, &job, call->args[MAX_POINTS]->integer);
}

const o3l_op voxelize_op = {
    .signature = "open3dlike::voxelize(Tensor points, Tensor? row_splits, Tensor voxel_size, "
                 "Tensor points_range_min, Tensor points_range_max, "
                 "int max_points_per_voxel=9223372036854775807, "
                 "int max_voxels=9223372036854775807) -> (Tensor voxel_coords, Tensor "
                 "voxel_point_indices, Tensor voxel_point_row_splits, Tensor voxel_batch_splits)",
    .contract = "T: f32 | f64\n"
                "points: T[N, D]\n"
                "row_splits: splits[B] of N\n"
                "voxel_size: T[D] setting finite > 0\n"
                "points_range_min: T[D] setting finite\n"
                "points_range_max: T[D] setting\n"
                "max_points_per_voxel: >= 0\n"
                "max_voxels: >= 0\n"
                "require D >= 1 and D <= 8\n"
                "require B < 2147483648\n" GROUPING_LIMIT "-> voxel_coords: i32[*M, D] >= 0\n"
                "-> voxel_point_indices: i64[*P] in [0, N)\n"
                "-> voxel_point_row_splits: splits[M] of P\n"
                "-> voxel_batch_splits: splits[B] of M\n",
    .doc = "List the occupied cells of a bounded grid, and the points in each.\n"
           "\n"
           "The cell of a point is floor((p - min) * (1 / voxel_size)). Points out of range, and "
           "those that are not finite, are dropped. Both ends of the range count, so a point at "
           "the maximum may get a voxel of its own. Voxels are ordered by batch item and then by "
           "cell, with the last axis most significant.\n"
           "@param points The coordinates, on 1 to 8 axes.\n"
           "@param row_splits Where each batch item starts and ends. None is one item.\n"
           "@param voxel_size The side of a cell on each axis.\n"
           "@param points_range_min The lowest corner of the grid.\n"
           "@param points_range_max The highest corner. It may be infinite.\n"
           "@param max_points_per_voxel A voxel keeps this many points, those of lowest index.\n"
           "@param max_voxels An item keeps this many voxels, the first in the order above.\n"
           "@return voxel_coords The cell of each voxel.\n"
           "@return voxel_point_indices The points of each voxel, ascending.\n"
           "@return voxel_point_row_splits Where each voxel's points start and end.\n"
           "@return voxel_batch_splits Where each item's voxels start and end.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0.5, 1.5], [1.5, 0.5], [0.7, 1.1], [9.0, 0.0]]\n"
           ">>> voxels = ops.voxelize(points, None, [1, 1], [0, 0], [2, 2])\n"
           ">>> voxels.voxel_coords\n"
           "array([[1, 0],\n"
           "       [0, 1]], dtype=int32)\n"
           ">>> voxels.voxel_point_indices, voxels.voxel_point_row_splits\n"
           "(array([1, 0, 2]), array([0, 1, 3]))\n",
    .run = voxelize,
};
