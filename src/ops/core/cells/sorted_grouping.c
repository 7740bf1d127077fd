/* A record is a word above the index of its point. The axes, and after them the batch item, are
 * packed into as few words as the box around the cells allows. That is nearly always one. */
#include <string.h>

#include "core/sort/radix_sort.h"
#include "sorted_grouping.h"

struct cell_sort {
    struct grouping *grouping;
    bool drops_outside, many_words;
    struct records records;
    struct cell_box *boxes; /* of each piece, and then of all in the first */
    int64_t *piece_splits;  /* of records, and later of voxels */
    uint64_t weights[MAX_DIMS + 1], corner;
};

/* Turns the count of each piece, at the place after its own, into splits. Returns the total. */
static int64_t sum_pieces(int64_t *splits, int64_t count)
{
    splits[0] = 0;
    for (int64_t piece = 0; piece < pieces_of(count, POINTS_PER_TASK); piece++)
        splits[piece + 1] += splits[piece];
    return splits[pieces_of(count, POINTS_PER_TASK)];
}

/* How many bits the numbers below `range` need. */
static int bits_for(uint64_t range)
{
    return range > 1 ? 64 - __builtin_clzll(range - 1) : 0;
}

static int measure_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct cell_sort *sort = context;
    int64_t piece = begin / POINTS_PER_TASK;
    int dims = sort->grouping->dims;
    int64_t inside = PICK_F32_VARIANT(measure_cells, call)(sort->grouping->cells + begin * dims,
                                                           dims, end - begin, sort->drops_outside,
                                                           &sort->boxes[piece]);
    sort->piece_splits[piece + 1] = sort->drops_outside ? inside : end - begin;
    return O3L_OK;
}

static int measure(o3l_call *call, struct cell_sort *sort, int64_t count)
{
    struct cell_box *boxes = sort->boxes;
    if (o3l_parallel_for(call, count, POINTS_PER_TASK, measure_piece, sort) != O3L_OK)
        return O3L_FAILED;
    for (int64_t piece = 1; piece < pieces_of(count, POINTS_PER_TASK); piece++)
        for (int axis = 0; axis < sort->grouping->dims; axis++) {
            if (boxes[piece].low[axis] < boxes->low[axis])
                boxes->low[axis] = boxes[piece].low[axis];
            if (boxes[piece].high[axis] > boxes->high[axis])
                boxes->high[axis] = boxes[piece].high[axis];
        }
    sort->records.count = sum_pieces(sort->piece_splits, count);
    return O3L_OK;
}

/* Takes as many axes as fit, from `axis` on, and returns the next. */
static int choose_word(struct cell_sort *sort, int axis)
{
    int dims = sort->grouping->dims, shift = sort->records.low;
    uint64_t range = 1;
    memset(sort->weights, 0, sizeof sort->weights);
    for (sort->corner = 0; axis <= dims; axis++) {
        int64_t low = axis < dims ? sort->boxes->low[axis] : 0;
        int64_t high = axis < dims ? sort->boxes->high[axis] : sort->grouping->items.count - 1;
        uint64_t extent = (uint64_t)(high - low + 1);
        if (extent > ((uint64_t)1 << (64 - shift)) / range)
            break;
        sort->weights[axis] = range << shift;
        sort->corner += (uint64_t)low * sort->weights[axis];
        range *= extent;
    }
    sort->records.high = shift + bits_for(range);
    return axis;
}

static inline void pack_each(const struct cell_sort sort, int64_t begin, int64_t end, int dims)
{
    const struct segments items = sort.grouping->items;
    const int32_t *cells = sort.grouping->cells, outside = sort.drops_outside ? INT32_MIN : 0;
    uint64_t *record = sort.records.items + sort.piece_splits[begin / POINTS_PER_TASK];
    const uint64_t *stop = sort.records.items + sort.piece_splits[begin / POINTS_PER_TASK + 1];
    for (int64_t i = begin, item = o3l_row_of(items.splits, items.count, i); record < stop;
         item++) {
        uint64_t base = (uint64_t)item * sort.weights[dims] - sort.corner;
        for (int64_t last = smaller(items.splits[item + 1], end); i < last && record < stop; i++) {
            uint64_t word = base;
            int32_t signs = 0;
            for (int axis = 0; axis < dims; axis++) {
                word += (uint64_t)cells[i * dims + axis] * sort.weights[axis];
                signs |= cells[i * dims + axis];
            }
            *record = word + (uint64_t)i;
            record += !(signs & outside);
        }
    }
}

static int pack_first_word(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cell_sort *sort = context;
    if (sort->grouping->dims == 3)
        pack_each(*sort, begin, end, 3);
    else
        pack_each(*sort, begin, end, sort->grouping->dims);
    return O3L_OK;
}

static inline int64_t point_at(const struct records *records, int64_t place)
{
    return (int64_t)(records->items[place] & (((uint64_t)1 << records->low) - 1));
}

static int pack_later_word(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cell_sort sort = *(const struct cell_sort *)context;
    const struct grouping grouping = *sort.grouping;
    for (int64_t place = begin; place < end; place++) {
        int64_t i = point_at(&sort.records, place);
        uint64_t item = (uint64_t)o3l_row_of(grouping.items.splits, grouping.items.count, i);
        uint64_t word = item * sort.weights[grouping.dims] - sort.corner;
        for (int axis = 0; axis < grouping.dims; axis++)
            word += (uint64_t)grouping.cells[i * grouping.dims + axis] * sort.weights[axis];
        sort.records.items[place] = word + (uint64_t)i;
    }
    return O3L_OK;
}

/* The spare records become flags: whether a voxel starts at that place. */
static int find_starts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cell_sort *sort = context;
    const struct records records = sort->records;
    const int32_t *cells = sort->grouping->cells;
    int32_t *members = sort->grouping->voxels.members;
    int64_t dims = sort->grouping->dims, count = 0;
    uint8_t *starts = (uint8_t *)records.spare;
    uint64_t previous = begin ? records.items[begin - 1] : ~records.items[0];
    for (int64_t place = begin; place < end; place++) {
        uint64_t record = records.items[place];
        members[place] = (int32_t)point_at(&records, place);
        count += starts[place] = (record ^ previous) >> records.low != 0;
        previous = record;
    }
    for (int64_t place = begin; sort->many_words && place < end; place++)
        if (!starts[place])
            count += starts[place] =
                memcmp(cells + point_at(&records, place) * dims,
                       cells + point_at(&records, place - 1) * dims, dims * sizeof *cells) != 0;
    sort->piece_splits[begin / POINTS_PER_TASK + 1] = count;
    return O3L_OK;
}

static int list_voxels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call, (void)end;
    const struct cell_sort *sort = context;
    const struct grouping grouping = *sort->grouping;
    const uint8_t *starts = (const uint8_t *)sort->records.spare;
    const int64_t *voxels = sort->piece_splits + begin / POINTS_PER_TASK;
    for (int64_t voxel = voxels[0], stop = voxels[1], place = begin; voxel < stop; place++) {
        grouping.voxels.splits[voxel] = place;
        grouping.first[voxel] = grouping.voxels.members[place];
        voxel += starts[place];
    }
    return O3L_OK;
}

static void split_items(struct grouping *grouping)
{
    for (int64_t item = 0, low = 0; item <= grouping->items.count; item++) {
        int64_t start = grouping->items.splits[item];
        int64_t most = item ? start - grouping->items.splits[item - 1] : 0;
        for (int64_t high = smaller(low + most, grouping->voxels.count); low < high;) {
            int64_t middle = low + (high - low) / 2;
            if (grouping->first[middle] < start)
                low = middle + 1;
            else
                high = middle;
        }
        grouping->item_splits[item] = low;
    }
}

static int sort_points(o3l_call *call, struct cell_sort *sort, int64_t count)
{
    for (int axis = 0; sort->records.count && axis <= sort->grouping->dims;) {
        sort->many_words = axis > 0;
        axis = choose_word(sort, axis);
        if (o3l_parallel_for(call, sort->many_words ? sort->records.count : count, POINTS_PER_TASK,
                             sort->many_words ? pack_later_word : pack_first_word, sort) ||
            radix_sort(call, &sort->records))
            return O3L_FAILED;
    }
    return O3L_OK;
}

int sort_into_voxels(o3l_call *call, struct grouping *grouping, bool drops_outside)
{
    int64_t count = point_count_of(grouping);
    struct cell_sort sort = {grouping, drops_outside, .records.low = bits_for((uint64_t)count + 2)};
    if (!(sort.boxes = o3l_scratch(call, pieces_of(count, POINTS_PER_TASK), sizeof *sort.boxes)) ||
        !(sort.piece_splits =
              o3l_scratch(call, pieces_of(count, POINTS_PER_TASK) + 1, sizeof(int64_t))) ||
        !(grouping->item_splits = o3l_scratch(call, grouping->items.count + 1, sizeof(int64_t))) ||
        measure(call, &sort, count))
        return O3L_FAILED;
    int64_t kept = sort.records.count;
    if (!(sort.records.items = o3l_scratch(call, kept + 1, sizeof(uint64_t))) ||
        !(sort.records.spare = o3l_scratch(call, kept + 1, sizeof(uint64_t))) ||
        !(grouping->voxels.members = o3l_scratch(call, kept, sizeof(int32_t))) ||
        sort_points(call, &sort, count) ||
        o3l_parallel_for(call, kept, POINTS_PER_TASK, find_starts, &sort))
        return O3L_FAILED;
    grouping->voxels.count = sum_pieces(sort.piece_splits, kept);
    grouping->voxels.splits = (int64_t *)sort.records.items; /* no longer needed as records */
    grouping->voxels.splits[grouping->voxels.count] = kept;
    if (!(grouping->first = o3l_scratch(call, grouping->voxels.count, sizeof(int32_t))) ||
        o3l_parallel_for(call, kept, POINTS_PER_TASK, list_voxels, &sort))
        return O3L_FAILED;
    split_items(grouping);
    return O3L_OK;
}
