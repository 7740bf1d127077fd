#include "grouping.h"

#include <string.h>

#include "core/sort/counting_sort.h"
#include "representatives.h"

int assign_cells(o3l_call *call, struct grouping *grouping, const struct grid *grid,
                 const o3l_array *points)
{
    grouping->dims = grid->dims;
    if (!(grouping->cells = o3l_scratch(call, points->size, sizeof *grouping->cells)))
        return O3L_FAILED;
    return find_cells(call, grid, points->data, grouping->cells, 0, points->shape[0]);
}

/* Turns leaders into voxels in place: a leader comes before its followers. */
static int64_t number_voxels(int32_t *voxel_of, int32_t *first, int64_t begin, int64_t end,
                             int64_t count)
{
    for (int64_t i = begin; i < end; i++) {
        int64_t leader = voxel_of[i];
        first[count] = (int32_t)i;
        voxel_of[i] = (int32_t)count;
        voxel_of[i] = voxel_of[leader];
        count += leader == i;
    }
    return count;
}

int group_points(o3l_call *call, struct grouping *grouping)
{
    const struct segments items = grouping->items;
    if (!(grouping->voxel_of =
              find_representatives(call, grouping->cells, grouping->dims, &items)) ||
        !(grouping->first = o3l_scratch(call, point_count_of(grouping), sizeof(int32_t))) ||
        !(grouping->item_splits = o3l_scratch(call, items.count + 1, sizeof(int64_t))))
        return O3L_FAILED;
    int64_t count = grouping->item_splits[0] = 0;
    for (int64_t item = 0, point = 0; item < items.count; item++) {
        while (point < items.splits[item + 1]) {
            int64_t stop = smaller(items.splits[item + 1], (point | (POINTS_PER_TASK - 1)) + 1);
            count = number_voxels(grouping->voxel_of, grouping->first, point, stop, count);
            point = stop;
            if (point % POINTS_PER_TASK == 0 && o3l_poll(call))
                return O3L_FAILED;
        }
        grouping->item_splits[item + 1] = count;
    }
    grouping->voxels.count = count;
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
