#include "segments.h"

#include <stdatomic.h>
#include <string.h>

#include "row_work.h"

enum { MAX_HEAVY = 8, COPY_BYTES = 1 << 21, ROWS_AHEAD = 32 };

int64_t row_holding(const int64_t *splits, int64_t count, int64_t place)
{
    int64_t row = 0;
    for (int64_t above = count; above - row > 1;) {
        int64_t middle = row + (above - row) / 2;
        *(splits[middle] <= place ? &row : &above) = middle;
    }
    return row;
}

int64_t *copy_row_splits(o3l_call *call, const o3l_array *splits, int64_t total)
{
    const int64_t *given = splits->data;
    int64_t count = splits->size - 1, *copy = o3l_scratch(call, count + 1, sizeof *copy);
    if (!copy)
        return NULL;
    int64_t split = copy[0] = 0;
    for (int64_t i = 1; i <= count; i++) {
        copy[i] = split = i < count ? clamped(given[i], split, total) : total;
        if (poll_now_and_then(call, i))
            return NULL;
    }
    return copy;
}

int segments_of_splits(o3l_call *call, struct segments *segments, const o3l_array *splits,
                       int64_t total)
{
    *segments = (struct segments){splits->size - 1, copy_row_splits(call, splits, total), NULL};
    return segments->splits ? O3L_OK : O3L_FAILED;
}

struct loop {
    struct row_work rows;
    o3l_task task;
    void *context;
    int64_t heavy_from, heavy[MAX_HEAVY];
    atomic_int heavy_count;
};

static int run_light_segments(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct loop *loop = context;
    const int64_t *splits = loop->rows.splits;
    begin = first_row_from(&loop->rows, begin);
    end = first_row_from(&loop->rows, end);
    /* A heavy segment is longer than a piece, so it is the last that starts in one. */
    if (begin < end && splits[end] - splits[end - 1] > loop->heavy_from)
        loop->heavy[loop->heavy_count++] = --end;
    return begin < end ? loop->task(call, loop->context, begin, end) : O3L_OK;
}

int for_each_segment(o3l_call *call, const struct segments *segments, int64_t grain, o3l_task task,
                     void *context)
{
    struct row_work rows = {segments->splits, segments->count, INT64_MAX, 1};
    int64_t work = work_before(&rows, rows.row_count);
    if (work <= grain)
        return task(call, context, 0, segments->count);
    struct loop loop = {rows, task, context, work / MAX_HEAVY + 4 * grain, {0}, 0};
    if (o3l_parallel_for(call, work, grain, run_light_segments, &loop) != O3L_OK)
        return O3L_FAILED;
    for (int i = 0; i < loop.heavy_count; i++)
        if (task(call, context, loop.heavy[i], loop.heavy[i] + 1) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

int serial_for(o3l_call *call, int64_t count, int64_t grain, o3l_task task, void *context)
{
    for (int64_t begin = 0; begin < count; begin += grain)
        if ((begin && o3l_poll(call)) || task(call, context, begin, smaller(begin + grain, count)))
            return O3L_FAILED;
    return O3L_OK;
}

struct copy {
    void *to;
    const void *from;
    const int32_t *chosen;
    int64_t row_bytes;
};

static inline void copy_each(struct copy copy, int64_t begin, int64_t end, int64_t bytes)
{
    const char *from = copy.from;
    for (int64_t i = begin; i < end; i++) {
        __builtin_prefetch(from + copy.chosen[smaller(i + ROWS_AHEAD, end - 1)] * bytes);
        memcpy((char *)copy.to + i * bytes, from + copy.chosen[i] * bytes, (size_t)bytes);
    }
}

static int copy_chosen(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct copy *copy = context;
    if (copy->row_bytes == 4)
        copy_each(*copy, begin, end, 4);
    else if (copy->row_bytes == 8)
        copy_each(*copy, begin, end, 8);
    else if (copy->row_bytes == 12)
        copy_each(*copy, begin, end, 12);
    else if (copy->row_bytes == 16)
        copy_each(*copy, begin, end, 16);
    else
        copy_each(*copy, begin, end, copy->row_bytes);
    return O3L_OK;
}

int output_chosen_rows(o3l_call *call, int result, const o3l_array *array, const int32_t *chosen,
                       int64_t rows)
{
    int64_t shape[O3L_MAX_RANK];
    memcpy(shape, array->shape, (size_t)array->rank * sizeof *shape);
    shape[0] = rows;
    o3l_array *output = o3l_output(call, result, array->dtype, array->rank, shape);
    if (!output || !output->size)
        return output ? O3L_OK : O3L_FAILED;
    int64_t row_bytes = output->size / rows * o3l_item_bytes(array->dtype);
    return o3l_parallel_for(call, rows, COPY_BYTES / row_bytes, copy_chosen,
                            &(struct copy){output->data, array->data, chosen, row_bytes});
}

static int widen(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct copy *copy = context;
    const int32_t *from = copy->from;
    int64_t *to = copy->to;
    for (int64_t i = begin; i < end; i++)
        to[i] = from[i];
    return O3L_OK;
}

int widen_indices(o3l_call *call, int64_t *to, const int32_t *from, int64_t count)
{
    return o3l_parallel_for(call, count, COPY_BYTES / sizeof *to, widen,
                            &(struct copy){.to = to, .from = from});
}
