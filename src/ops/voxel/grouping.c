#include "grouping.h"

#include <string.h>

#include "../ragged/counting_sort.h"

int place_points(o3l_call *call, struct grouping *grouping, const struct grid *grid,
                 const o3l_array *points)
{
    grouping->dims = grid->dims;
    if (!(grouping->cells = o3l_scratch(call, points->size, sizeof *grouping->cells)))
        return O3L_FAILED;
    return find_cells(call, grid, points->data, grouping->cells, 0, points->shape[0]);
}

struct numbering {
    int32_t *leaders, *first;
    int32_t *voxels_before; /* for each point */
    int64_t *piece_splits;  /* of voxels */
};

static int count_leaders(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct numbering *job = context;
    int32_t count = 0;
    for (int32_t i = (int32_t)begin; i < (int32_t)end; i++)
        count += job->leaders[i] == i;
    job->piece_splits[begin / POINTS_A_TASK + 1] = count;
    return O3L_OK;
}

static int number_leaders(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct numbering job = *(const struct numbering *)context;
    int64_t voxel = job.piece_splits[begin / POINTS_A_TASK], i = begin;
    /* Each point writes, and only a leader moves on: so stop before the next piece's place. */
    for (int64_t stop = job.piece_splits[begin / POINTS_A_TASK + 1]; voxel < stop; i++) {
        job.voxels_before[i] = (int32_t)voxel;
        job.first[voxel] = (int32_t)i;
        voxel += job.leaders[i] == i;
    }
    for (; i < end; i++)
        job.voxels_before[i] = (int32_t)voxel;
    return O3L_OK;
}

static int follow_leaders(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct numbering job = *(const struct numbering *)context;
    for (int64_t i = begin; i < end; i++)
        job.leaders[i] = job.voxels_before[job.leaders[i]];
    return O3L_OK;
}

int group_points(o3l_call *call, struct grouping *grouping)
{
    int64_t count = point_count_of(grouping), pieces = pieces_of(count);
    struct numbering job = {.leaders = find_leaders(call, grouping)};
    if (!job.leaders || !(job.piece_splits = o3l_scratch(call, pieces + 1, sizeof(int64_t))) ||
        o3l_parallel_for(call, count, POINTS_A_TASK, count_leaders, &job))
        return O3L_FAILED;
    int64_t voxel_count = grouping->voxels.count = add_up_pieces(job.piece_splits, count);

    grouping->voxel_of = job.leaders;
    grouping->first = job.first = o3l_scratch(call, voxel_count, sizeof(int32_t));
    grouping->item_splits = o3l_scratch(call, grouping->items.count + 1, sizeof(int64_t));
    int64_t mark = o3l_mark(call);
    job.voxels_before = o3l_scratch(call, count, sizeof(int32_t));
    if (!job.first || !grouping->item_splits || !job.voxels_before ||
        o3l_parallel_for(call, count, POINTS_A_TASK, number_leaders, &job) ||
        o3l_parallel_for(call, count, POINTS_A_TASK, follow_leaders, &job))
        return O3L_FAILED;
    for (int64_t item = 0; item <= grouping->items.count; item++) {
        int64_t start = grouping->items.splits[item];
        grouping->item_splits[item] = start < count ? job.voxels_before[start] : voxel_count;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

int list_voxel_members(o3l_call *call, struct grouping *grouping)
{
    return list_members(call, &grouping->voxels, grouping->voxel_of, point_count_of(grouping));
}

int keep_first_voxels(o3l_call *call, struct grouping *grouping, int64_t limit)
{
    struct segments *voxels = &grouping->voxels;
    if (limit >= voxels->count)
        return O3L_OK;
    int64_t kept = 0, kept_members = 0, start = 0;
    for (int64_t item = 0; item < grouping->items.count; item++) {
        int64_t stop = grouping->item_splits[item + 1], count = smaller(stop - start, limit);
        int64_t from = voxels->splits[start], length = voxels->splits[start + count] - from;
        if (kept < start) {
            memmove(voxels->members + kept_members, voxels->members + from,
                    length * sizeof(int32_t));
            memmove(grouping->first + kept, grouping->first + start, count * sizeof(int32_t));
            for (int64_t i = 1; i <= count; i++)
                voxels->splits[kept + i] = voxels->splits[start + i] - from + kept_members;
        }
        grouping->item_splits[item + 1] = kept += count;
        kept_members += length;
        start = stop;
        if (o3l_poll(call))
            return O3L_FAILED;
    }
    voxels->count = kept;
    return O3L_OK;
}
