/* A record is a word above the index of its point. The axes, and after them the batch item, are
 * packed into as few words as the box around the cells allows. That is nearly always one. */
#include <string.h>

#include "core/sort/radix_sort.h"
#include "grouping.h"

struct job {
    struct grouping *grouping;
    bool drops_outside, many_words;
    struct records records;
    struct cell_box *boxes; /* of each piece, and then of all in the first */
    int64_t *piece_splits;  /* of records, and later of voxels */
    uint64_t weights[MAX_DIMS + 1], corner;
};

/* Turns the count of each piece, at the place after its own, into splits. Returns the total. */
static int64_t add_up_pieces(int64_t *splits, int64_t count)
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
    const struct job *job = context;
    int64_t piece = begin / POINTS_PER_TASK;
    int dims = job->grouping->dims;
    int64_t inside = PICK_VARIANT(measure_cells, call, O3L_F32)(
        job->grouping->cells + begin * dims, dims, end - begin, &job->boxes[piece]);
    job->piece_splits[piece + 1] = job->drops_outside ? inside : end - begin;
    return O3L_OK;
}

static int measure(o3l_call *call, struct job *job, int64_t count)
{
    struct cell_box *boxes = job->boxes;
    if (o3l_parallel_for(call, count, POINTS_PER_TASK, measure_piece, job) != O3L_OK)
        return O3L_FAILED;
    for (int64_t piece = 1; piece < pieces_of(count, POINTS_PER_TASK); piece++)
        for (int axis = 0; axis < job->grouping->dims; axis++) {
            if (boxes[piece].low[axis] < boxes->low[axis])
                boxes->low[axis] = boxes[piece].low[axis];
            if (boxes[piece].high[axis] > boxes->high[axis])
                boxes->high[axis] = boxes[piece].high[axis];
        }
    job->records.count = add_up_pieces(job->piece_splits, count);
    return O3L_OK;
}

/* Takes as many axes as fit, from `axis` on, and returns the next. */
static int choose_word(struct job *job, int axis)
{
    int dims = job->grouping->dims, shift = job->records.low;
    uint64_t range = 1;
    memset(job->weights, 0, sizeof job->weights);
    for (job->corner = 0; axis <= dims; axis++) {
        int64_t low = axis < dims ? job->boxes->low[axis] : 0;
        int64_t high = axis < dims ? job->boxes->high[axis] : job->grouping->items.count - 1;
        uint64_t extent = (uint64_t)(high - low + 1);
        if (extent > ((uint64_t)1 << (64 - shift)) / range)
            break;
        job->weights[axis] = range << shift;
        job->corner += (uint64_t)low * job->weights[axis];
        range *= extent;
    }
    job->records.high = shift + bits_for(range);
    return axis;
}

static inline void pack_each(const struct job job, int64_t begin, int64_t end, int dims)
{
    const struct segments items = job.grouping->items;
    const int32_t *cells = job.grouping->cells, outside = job.drops_outside ? INT32_MIN : 0;
    uint64_t *record = job.records.items + job.piece_splits[begin / POINTS_PER_TASK];
    const uint64_t *stop = job.records.items + job.piece_splits[begin / POINTS_PER_TASK + 1];
    for (int64_t i = begin, item = row_holding(items.splits, items.count, i); record < stop;
         item++) {
        uint64_t base = (uint64_t)item * job.weights[dims] - job.corner;
        for (int64_t last = smaller(items.splits[item + 1], end); i < last && record < stop; i++) {
            uint64_t word = base;
            int32_t signs = 0;
            for (int axis = 0; axis < dims; axis++) {
                word += (uint64_t)cells[i * dims + axis] * job.weights[axis];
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
    const struct job *job = context;
    if (job->grouping->dims == 3)
        pack_each(*job, begin, end, 3);
    else
        pack_each(*job, begin, end, job->grouping->dims);
    return O3L_OK;
}

static inline int64_t point_at(const struct records *records, int64_t place)
{
    return (int64_t)(records->items[place] & (((uint64_t)1 << records->low) - 1));
}

static int pack_later_word(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job job = *(const struct job *)context;
    const struct grouping grouping = *job.grouping;
    for (int64_t place = begin; place < end; place++) {
        int64_t i = point_at(&job.records, place);
        uint64_t item = (uint64_t)row_holding(grouping.items.splits, grouping.items.count, i);
        uint64_t word = item * job.weights[grouping.dims] - job.corner;
        for (int axis = 0; axis < grouping.dims; axis++)
            word += (uint64_t)grouping.cells[i * grouping.dims + axis] * job.weights[axis];
        job.records.items[place] = word + (uint64_t)i;
    }
    return O3L_OK;
}

/* The spare records become flags: whether a voxel starts at that place. */
static int find_starts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    const struct records records = job->records;
    const int32_t *cells = job->grouping->cells;
    int32_t *members = job->grouping->voxels.members;
    int64_t dims = job->grouping->dims, count = 0;
    uint8_t *starts = (uint8_t *)records.spare;
    uint64_t previous = begin ? records.items[begin - 1] : ~records.items[0];
    for (int64_t place = begin; place < end; place++) {
        uint64_t record = records.items[place];
        members[place] = (int32_t)point_at(&records, place);
        count += starts[place] = (record ^ previous) >> records.low != 0;
        previous = record;
    }
    for (int64_t place = begin; job->many_words && place < end; place++)
        if (!starts[place])
            count += starts[place] =
                memcmp(cells + point_at(&records, place) * dims,
                       cells + point_at(&records, place - 1) * dims, dims * sizeof *cells) != 0;
    job->piece_splits[begin / POINTS_PER_TASK + 1] = count;
    return O3L_OK;
}

static int note_voxels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call, (void)end;
    const struct job *job = context;
    const struct grouping grouping = *job->grouping;
    const uint8_t *starts = (const uint8_t *)job->records.spare;
    const int64_t *voxels = job->piece_splits + begin / POINTS_PER_TASK;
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

static int sort_points(o3l_call *call, struct job *job, int64_t count)
{
    for (int axis = 0; job->records.count && axis <= job->grouping->dims;) {
        job->many_words = axis > 0;
        axis = choose_word(job, axis);
        if (o3l_parallel_for(call, job->many_words ? job->records.count : count, POINTS_PER_TASK,
                             job->many_words ? pack_later_word : pack_first_word, job) ||
            radix_sort(call, &job->records))
            return O3L_FAILED;
    }
    return O3L_OK;
}

int sort_into_voxels(o3l_call *call, struct grouping *grouping, bool drops_outside)
{
    int64_t count = point_count_of(grouping);
    struct job job = {grouping, drops_outside, .records.low = bits_for((uint64_t)count + 2)};
    if (!(job.boxes = o3l_scratch(call, pieces_of(count, POINTS_PER_TASK), sizeof *job.boxes)) ||
        !(job.piece_splits =
              o3l_scratch(call, pieces_of(count, POINTS_PER_TASK) + 1, sizeof(int64_t))) ||
        !(grouping->item_splits = o3l_scratch(call, grouping->items.count + 1, sizeof(int64_t))) ||
        measure(call, &job, count))
        return O3L_FAILED;
    int64_t kept = job.records.count;
    if (!(job.records.items = o3l_scratch(call, kept + 1, sizeof(uint64_t))) ||
        !(job.records.spare = o3l_scratch(call, kept + 1, sizeof(uint64_t))) ||
        !(grouping->voxels.members = o3l_scratch(call, kept, sizeof(int32_t))) ||
        sort_points(call, &job, count) ||
        o3l_parallel_for(call, kept, POINTS_PER_TASK, find_starts, &job))
        return O3L_FAILED;
    grouping->voxels.count = add_up_pieces(job.piece_splits, kept);
    grouping->voxels.splits = (int64_t *)job.records.items; /* They have served. */
    grouping->voxels.splits[grouping->voxels.count] = kept;
    if (!(grouping->first = o3l_scratch(call, grouping->voxels.count, sizeof(int32_t))) ||
        o3l_parallel_for(call, kept, POINTS_PER_TASK, note_voxels, &job))
        return O3L_FAILED;
    split_items(grouping);
    return O3L_OK;
}
