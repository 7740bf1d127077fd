#include <string.h>

#include "core/cells/positions.h"
#include "core/random.h"

enum { POINTS, VOXEL_SIZE, ROW_SPLITS, PICK, SEED };
enum { INDICES, INVERSE, COUNTS, COORDS, VOXEL_ROW_SPLITS };
enum { FIRST, CENTER, RANDOM };

struct job {
    struct grouping grouping;
    int32_t *picked;
    int64_t *indices, *inverse, *counts, *coords;
};

/* The draw depends on the cell and not on its number, so the other items do not change it. */
static int pick_at_random(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const struct grouping grouping = job->grouping;
    uint64_t seed = mix_bits((uint64_t)call->args[SEED]->integer);
    for (int64_t voxel = begin; voxel < end; voxel++) {
        const int32_t *cell = grouping.cells + (int64_t)grouping.first[voxel] * grouping.dims;
        uint64_t draw = seed;
        for (int axis = 0; axis < grouping.dims; axis++)
            draw = mix_bits(draw ^ (uint32_t)cell[axis]);
        int64_t start = grouping.voxels.splits[voxel];
        uint64_t count = (uint64_t)(grouping.voxels.splits[voxel + 1] - start);
        job->picked[voxel] = grouping.voxels.members[start + (int64_t)((draw >> 32) * count >> 32)];
    }
    return O3L_OK;
}

static int pick_members(o3l_call *call, struct job *job, const struct grid *grid)
{
    struct grouping *grouping = &job->grouping;
    job->picked = grouping->first;
    if (call->args[PICK]->choice == FIRST)
        return O3L_OK;
    if (list_voxel_members(call, grouping) ||
        !(job->picked = o3l_scratch(call, grouping->voxels.count, sizeof *job->picked)))
        return O3L_FAILED;
    if (call->args[PICK]->choice == RANDOM)
        return o3l_parallel_for(call, grouping->voxels.count, POINTS_PER_TASK, pick_at_random, job);
    struct voxel_points points = {grouping, grid, call->args[POINTS]->array->data, NULL};
    return for_each_voxel(call, PICK_VARIANT(nearest_members, call, grid->dtype), points,
                          job->picked);
}

static inline void write_each(const struct job job, int64_t begin, int64_t end, int64_t dims)
{
    for (int64_t voxel = begin; voxel < end; voxel++) {
        int64_t point = job.indices[voxel] = job.picked[voxel];
        for (int64_t axis = 0; axis < dims; axis++)
            job.coords[voxel * dims + axis] = job.grouping.cells[point * dims + axis];
    }
    memset(job.counts + begin, 0, (end - begin) * sizeof *job.counts);
}

static int write_voxels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    if (job->grouping.dims == 3)
        write_each(*job, begin, end, 3);
    else
        write_each(*job, begin, end, job->grouping.dims);
    return O3L_OK;
}

static int write_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job job = *(const struct job *)context;
    for (int64_t i = begin; i < end; i++)
        job.counts[job.inverse[i] = job.grouping.voxel_of[i]]++;
    return O3L_OK;
}

static int write_items(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const int64_t *splits = job->grouping.items.splits;
    for (int64_t i = splits[begin]; i < splits[end]; i += POINTS_PER_TASK)
        if (write_points(call, context, i, smaller(i + POINTS_PER_TASK, splits[end])) ||
            o3l_poll(call))
            return O3L_FAILED;
    return O3L_OK;
}

static int voxel_sample(o3l_call *call)
{
    const o3l_array *points = call->args[POINTS]->array;
    struct grid grid = {points->dtype, (int)points->shape[1], .points_name = "points",
                        .size_name = "voxel_size"};
    struct job job = {0};
    struct grouping *grouping = &job.grouping;
    if (set_cell_size(call, &grid, call->args[VOXEL_SIZE]) ||
        segments_of_splits(call, &grouping->items, call->args[ROW_SPLITS]->array,
                           points->shape[0]) ||
        assign_cells(call, grouping, &grid, points) || group_points(call, grouping) ||
        pick_members(call, &job, &grid))
        return O3L_FAILED;

    int64_t count = grouping->voxels.count;
    o3l_array *indices = o3l_output_1d(call, INDICES, O3L_I64, count);
    o3l_array *inverse = o3l_output_1d(call, INVERSE, O3L_I64, points->shape[0]);
    o3l_array *counts = o3l_output_1d(call, COUNTS, O3L_I64, count);
    o3l_array *coords = o3l_output(call, COORDS, O3L_I64, 2, (int64_t[]){count, grid.dims});
    o3l_array *splits = o3l_output_1d(call, VOXEL_ROW_SPLITS, O3L_I64, grouping->items.count + 1);
    if (!indices || !inverse || !counts || !coords || !splits)
        return O3L_FAILED;
    memcpy(splits->data, grouping->item_splits, splits->size * sizeof(int64_t));
    job.indices = indices->data;
    job.inverse = inverse->data;
    job.counts = counts->data;
    job.coords = coords->data;
    if (o3l_parallel_for(call, count, POINTS_PER_TASK, write_voxels, &job) != O3L_OK)
        return O3L_FAILED;
    return for_each_segment(call, &grouping->items, POINTS_PER_TASK, write_items, &job);
}

const o3l_op voxel_sample_op = {
    .signature = "open3dlike::voxel_sample(Tensor points, Tensor voxel_size, Tensor? "
                 "row_splits=None, str pick='first', int seed=0) -> (Tensor indices, Tensor "
                 "inverse, Tensor counts, Tensor coords, Tensor row_splits)",
    .contract = "T: f32 | f64\n"
                "points: T[N, D] finite\n"
                "voxel_size: T[] | [D] setting finite > 0\n"
                "row_splits: splits[B] of N\n"
                "pick: 'first' | 'center' | 'random'\n"
                "require D >= 1 and D <= 8\n" GROUPING_LIMIT "-> indices: i64[*M] in [0, N)\n"
                "-> inverse: i64[N] in [0, M)\n"
                "-> counts: i64[M] >= 1\n"
                "-> coords: i64[M, D]\n"
                "-> row_splits: splits[B] of M\n",
    .doc = "Keep one real point of each grid cell, and tell each point its voxel.\n"
           "\n"
           "The cell of a point is floor(p * (1 / voxel_size)). Voxels come in the order of their "
           "first points. `labels[inverse]` carries a result for each voxel back to all points.\n"
           "@param points The coordinates, on 1 to 8 axes.\n"
           "@param voxel_size The side of a cell: a number, or one for each axis.\n"
           "@param row_splits Where each batch item starts and ends. None is one item.\n"
           "@param pick The point of lowest index, the first that is nearest the cell's centre, or "
           "any with equal chance.\n"
           "@param seed Fixes the random picks.\n"
           "@return indices The point that each voxel keeps.\n"
           "@return inverse The voxel of each point.\n"
           "@return counts How many points each voxel has.\n"
           "@return coords The cell of each voxel.\n"
           "@return row_splits Where each item's voxels start and end.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[2.1, 0, 0], [-0.5, 0, 0], [2.4, 0, 0]]\n"
           ">>> voxels = ops.voxel_sample(points, 1.0, pick='center')\n"
           ">>> voxels.indices, voxels.inverse, voxels.counts\n"
           "(array([2, 1]), array([0, 1, 0]), array([2, 1]))\n",
    .run = voxel_sample,
};
