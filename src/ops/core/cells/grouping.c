#include "grouping.h"

#include <string.h>

#include "cell_sort.h"
#include "core/sort/counting_sort.h"
#include "numbering.h"
#include "representatives.h"

int assign_cells_of_both(o3l_call *call, struct grouping *grouping, const struct grid *grid,
                         const o3l_array *points, const o3l_array *more, const char *more_name)
{
    int64_t count = points->shape[0], more_count = more ? more->shape[0] : 0, mark = o3l_mark(call);
    int64_t words = (count + more_count) * grid->dims;
    bool fit;
    grouping->dims = grid->dims;
    if (!(grouping->cells = o3l_scratch(call, words, sizeof(int32_t))) ||
        try_to_find_cells(call, grid, points->data, grouping->cells, count, &fit) ||
        (more && fit &&
         try_to_find_cells(call, grid, more->data, grouping->cells + points->size, more_count,
                           &fit)))
        return O3L_FAILED;
    grouping->wide = !fit;
    if (fit)
        return O3L_OK;

    o3l_release(call, mark);
    grouping->dims = 2 * grid->dims;
    if (!(grouping->cells = o3l_scratch(call, 2 * words, sizeof(int32_t))) ||
        find_wide_cells(call, grid, points->data, grouping->cells, count))
        return O3L_FAILED;
    if (!more)
        return O3L_OK;
    struct grid renamed = *grid;
    renamed.points_name = more_name;
    return find_wide_cells(call, &renamed, more->data, grouping->cells + 2 * points->size,
                           more_count);
}

int assign_cells(o3l_call *call, struct grouping *grouping, const struct grid *grid,
                 const o3l_array *points)
{
    if (grid->may_be_wide)
        return assign_cells_of_both(call, grouping, grid, points, NULL, NULL);
    grouping->dims = grid->dims;
    if (!(grouping->cells = o3l_scratch(call, points->size, sizeof(int32_t))))
        return O3L_FAILED;
    return find_cells(call, grid, points->data, grouping->cells, 0, points->shape[0]);
}

static int split_items(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct numbering *numbering = context;
    const struct grouping grouping = *numbering->grouping;
    for (int64_t item = begin; item < end; item++) {
        int64_t start = grouping.items.splits[item];
        grouping.item_splits[item] = start < point_count_of(&grouping)
                                         ? rank_of(numbering->words, (uint32_t)start)
                                         : grouping.voxels.count;
    }
    return O3L_OK;
}

int group_points(o3l_call *call, struct grouping *grouping)
{
    const struct segments *items = &grouping->items;
    int64_t count = point_count_of(grouping), pieces = pieces_of(count, POINTS_PER_PIECE);
    grouping->voxel_of = (grouping->counts_members ? count_equal_rows : find_representatives)(
        call, grouping->cells, grouping->dims, items);
    struct numbering numbering = {
        grouping, o3l_scratch(call, pieces_of(count, POINTS_PER_WORD), sizeof(struct rank_word)),
        o3l_scratch(call, pieces + 1, sizeof(int64_t))};
    if (!grouping->voxel_of || !numbering.words || !numbering.piece_splits ||
        for_each_piece(call, count, PICK_F32_VARIANT(mark_representatives, call), &numbering) ||
        prefix_sum(call, numbering.piece_splits, pieces))
        return O3L_FAILED;

    int64_t voxels = grouping->voxels.count = numbering.piece_splits[pieces];
    if (!(grouping->first = o3l_scratch(call, voxels, sizeof(int32_t))) ||
        (grouping->counts_members &&
         !(grouping->sizes = o3l_scratch(call, voxels, sizeof(int32_t)))) ||
        !(grouping->item_splits = o3l_scratch(call, items->count + 1, sizeof(int64_t))) ||
        for_each_piece(call, count, PICK_F32_VARIANT(list_representatives, call), &numbering) ||
        for_each_piece(call, count, PICK_F32_VARIANT(rank_representatives, call), &numbering))
        return O3L_FAILED;
    return for_each_piece(call, items->count + 1, split_items, &numbering);
}

int list_voxel_members(o3l_call *call, struct grouping *grouping)
{
    return list_members(call, &grouping->voxels, grouping->voxel_of, point_count_of(grouping));
}

struct sorted_members {
    struct records records;
    struct grouping *grouping;
};

static int copy_members(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct sorted_members sorted = *(const struct sorted_members *)context;
    int32_t *members = sorted.grouping->voxels.members;
    for (int64_t place = begin; place < end; place++)
        members[place] = (int32_t)point_at(&sorted.records, place);
    return O3L_OK;
}

static int copy_first_members(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct grouping grouping = *(const struct grouping *)context;
    for (int64_t voxel = begin; voxel < end; voxel++)
        grouping.first[voxel] = grouping.voxels.members[grouping.voxels.splits[voxel]];
    return O3L_OK;
}

int sort_into_voxels(o3l_call *call, struct grouping *grouping, bool drops_outside)
{
    struct cell_sort sort = {grouping->dims, grouping->items, drops_outside,
                             .cells = grouping->cells};
    if (sort_by_cell(call, &sort) != O3L_OK)
        return O3L_FAILED;
    struct segments *voxels = &grouping->voxels;
    *voxels = (struct segments){sort.voxel_count, (int64_t *)sort.records.spare,
                                o3l_scratch(call, sort.records.count, sizeof(int32_t))};
    if (!voxels->members ||
        !(grouping->item_splits = split_into_voxels(call, &sort, voxels->splits)) ||
        for_each_piece(call, sort.records.count, copy_members,
                       &(struct sorted_members){sort.records, grouping}))
        return O3L_FAILED;
    grouping->first = (int32_t *)sort.records.items; /* no longer needed as records */
    return for_each_piece(call, voxels->count, copy_first_members, grouping);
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
