/* A radix sort. The axes are packed, from the first on, into as few 32-bit words as the box around
 * the cells allows; usually one. A record is such a word above the number of its voxel. */
#include <string.h>

#include "../ragged/counting_sort.h"
#include "grouping.h"

enum { MOST_DIGIT_BITS = 11, FEW_RECORDS = 32 };

struct box {
    int32_t low[MOST_DIMS], high[MOST_DIMS];
};

/* The voxels of one item. */
struct job {
    const int32_t *cells;
    int32_t *first, *ranks;
    int dims;
    int64_t start, count;
    uint64_t *records, *spare;
    struct box *boxes;           /* of each piece, and then of all in the first */
    uint32_t weights[MOST_DIMS]; /* of the axes in the current word */
    bool has_records;
    struct counting_sort sort;
};

static inline struct box box_of(const struct job *job, int64_t begin, int64_t end, int dims)
{
    struct box box;
    for (int axis = 0; axis < MOST_DIMS; axis++) {
        box.low[axis] = INT32_MAX;
        box.high[axis] = INT32_MIN;
    }
    for (int64_t i = begin; i < end; i++)
        for (int axis = 0; axis < dims; axis++) {
            int32_t cell = job->cells[(int64_t)job->first[i] * dims + axis];
            box.low[axis] = cell < box.low[axis] ? cell : box.low[axis];
            box.high[axis] = cell > box.high[axis] ? cell : box.high[axis];
        }
    return box;
}

static int measure_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    job->boxes[begin / POINTS_A_TASK] =
        job->dims == 3 ? box_of(job, begin, end, 3) : box_of(job, begin, end, job->dims);
    return O3L_OK;
}

static int measure(o3l_call *call, struct job *job)
{
    int64_t pieces = (job->count - 1) / POINTS_A_TASK + 1;
    struct box *boxes = job->boxes = o3l_scratch(call, pieces, sizeof *boxes);
    if (!boxes || o3l_parallel_for(call, job->count, POINTS_A_TASK, measure_piece, job))
        return O3L_FAILED;
    for (int64_t piece = 1; piece < pieces; piece++)
        for (int axis = 0; axis < job->dims; axis++) {
            if (boxes[piece].low[axis] < boxes->low[axis])
                boxes->low[axis] = boxes[piece].low[axis];
            if (boxes[piece].high[axis] > boxes->high[axis])
                boxes->high[axis] = boxes[piece].high[axis];
        }
    return O3L_OK;
}

static inline void pack_each(const struct job job, int64_t begin, int64_t end, int dims)
{
    uint32_t corner = 0;
    for (int axis = 0; axis < dims; axis++)
        corner += (uint32_t)job.boxes->low[axis] * job.weights[axis];
    for (int64_t i = begin; i < end; i++) {
        uint32_t voxel = (uint32_t)(job.has_records ? job.records[i] : (uint64_t)i), word = -corner;
        for (int axis = 0; axis < dims; axis++)
            word +=
                (uint32_t)job.cells[(int64_t)job.first[voxel] * dims + axis] * job.weights[axis];
        job.records[i] = (uint64_t)word << 32 | voxel;
    }
}

static int pack_words(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    if (job->dims == 3)
        pack_each(*job, begin, end, 3);
    else
        pack_each(*job, begin, end, job->dims);
    return O3L_OK;
}

static int place_records(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job job = *(const struct job *)context;
    int64_t *cursors = cursors_at(&job.sort, begin);
    for (int64_t i = begin; i < end; i++) {
        uint64_t record = job.records[i];
        job.spare[cursors[record >> job.sort.shift & job.sort.mask]++] = record;
    }
    return O3L_OK;
}

static void insertion_sort(uint64_t *records, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        uint64_t record = records[i];
        int64_t place = i;
        for (; place > 0 && records[place - 1] >> 32 > record >> 32; place--)
            records[place] = records[place - 1];
        records[place] = record;
    }
}

/* Stable. The words are below `range`. */
static int sort_by_word(o3l_call *call, struct job *job, uint64_t range)
{
    if (job->count <= FEW_RECORDS || range == 1) {
        insertion_sort(job->records, job->count);
        return O3L_OK;
    }
    int bits = 64 - __builtin_clzll(range - 1);
    int widest = (int)smaller(MOST_DIGIT_BITS, 64 - __builtin_clzll((uint64_t)job->count));
    int passes = (bits + widest - 1) / widest, digit = (bits + passes - 1) / passes;
    int64_t splits[(1 << MOST_DIGIT_BITS) + 1], buckets = (int64_t)1 << digit;
    for (int shift = 0; shift < bits; shift += digit) {
        job->sort = (struct counting_sort){job->records, job->count,  buckets,         true,
                                           32 + shift,   buckets - 1, .splits = splits};
        if (count_keys(call, &job->sort) || for_each_chunk(call, &job->sort, place_records, job))
            return O3L_FAILED;
        uint64_t *sorted = job->spare;
        job->spare = job->records;
        job->records = sorted;
    }
    return O3L_OK;
}

/* The new first points go to the spare records, since the old ones are still being read. */
static int note_ranks(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job job = *(const struct job *)context;
    for (int64_t i = begin; i < end; i++) {
        uint32_t voxel = (uint32_t)job.records[i];
        job.ranks[voxel] = (int32_t)(job.start + i);
        ((int32_t *)job.spare)[i] = job.first[voxel];
    }
    return O3L_OK;
}

static int sort_item(o3l_call *call, struct job *job)
{
    job->records = o3l_scratch(call, job->count, sizeof *job->records);
    job->spare = o3l_scratch(call, job->count, sizeof *job->spare);
    if (!job->records || !job->spare || measure(call, job))
        return O3L_FAILED;
    for (int axis = 0; axis < job->dims; job->has_records = true) {
        uint64_t range = 1;
        memset(job->weights, 0, sizeof job->weights);
        for (; axis < job->dims; axis++) {
            uint64_t extent =
                (uint64_t)((int64_t)job->boxes->high[axis] - job->boxes->low[axis]) + 1;
            if (extent > ((uint64_t)1 << 32) / range)
                break;
            job->weights[axis] = (uint32_t)range;
            range *= extent;
        }
        if (o3l_parallel_for(call, job->count, POINTS_A_TASK, pack_words, job) ||
            sort_by_word(call, job, range))
            return O3L_FAILED;
    }
    if (o3l_parallel_for(call, job->count, POINTS_A_TASK, note_ranks, job) != O3L_OK)
        return O3L_FAILED;
    memcpy(job->first, job->spare, job->count * sizeof *job->first);
    return O3L_OK;
}

struct batch {
    const struct grouping *grouping;
    int32_t *ranks;
};

static int sort_items(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct batch *batch = context;
    const struct grouping *grouping = batch->grouping;
    for (int64_t item = begin; item < end; item++) {
        int64_t start = grouping->item_splits[item], mark = o3l_mark(call);
        struct job job = {grouping->cells,
                          grouping->first + start,
                          batch->ranks + start,
                          grouping->dims,
                          start,
                          .count = grouping->item_splits[item + 1] - start};
        if (job.count && sort_item(call, &job) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

static int renumber(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct batch *batch = context;
    int32_t *voxel_of = batch->grouping->voxel_of;
    for (int64_t i = begin; i < end; i++)
        voxel_of[i] = batch->ranks[voxel_of[i]];
    return O3L_OK;
}

int sort_voxels(o3l_call *call, struct grouping *grouping)
{
    int64_t mark = o3l_mark(call);
    struct batch batch = {grouping, o3l_scratch(call, grouping->voxels.count, sizeof(int32_t))};
    struct segments items = {grouping->items.count, grouping->item_splits, NULL};
    if (!batch.ranks || for_each_segment(call, &items, POINTS_A_TASK / 2, sort_items, &batch) ||
        o3l_parallel_for(call, point_count_of(grouping), POINTS_A_TASK, renumber, &batch))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}
