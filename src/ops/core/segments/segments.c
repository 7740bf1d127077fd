#include "segments.h"

#include <stdatomic.h>
#include <string.h>

#include "row_work.h"

enum {
    MAX_HEAVY = 8,
    MANY_INDICES = 1 << 20,
    COPY_BYTES = 1 << 20,
    ROWS_AHEAD = 32,
    SPLITS_PER_TASK = 1 << 16
};

/* An array in pieces of SPLITS_PER_TASK. */
struct split_scan {
    const int64_t *given;
    int64_t *values, *piece_starts;
};

static int total_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct split_scan *scan = context;
    int64_t total = 0;
    for (int64_t i = begin; i < end; i++)
        total += scan->values[i];
    scan->piece_starts[begin / SPLITS_PER_TASK + 1] = total;
    return O3L_OK;
}

static int scan_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct split_scan scan = *(const struct split_scan *)context;
    for (int64_t i = begin, total = scan.piece_starts[begin / SPLITS_PER_TASK]; i < end; i++)
        scan.values[i] = total += scan.values[i];
    return O3L_OK;
}

int prefix_sum(o3l_call *call, int64_t *splits, int64_t count)
{
    struct split_scan scan = {.values = splits + 1, .piece_starts = splits};
    splits[0] = 0;
    if (count <= SPLITS_PER_TASK)
        return scan_piece(call, &scan, 0, count);
    int64_t mark = o3l_mark(call), pieces = pieces_of(count, SPLITS_PER_TASK);
    if (!(scan.piece_starts = o3l_scratch(call, pieces, sizeof(int64_t))) ||
        o3l_parallel_for(call, (pieces - 1) * SPLITS_PER_TASK, SPLITS_PER_TASK, total_piece,
                         &scan) ||
        prefix_sum(call, scan.piece_starts, pieces - 1) ||
        o3l_parallel_for(call, count, SPLITS_PER_TASK, scan_piece, &scan))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

static int copy_ascending(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct split_scan scan = *(const struct split_scan *)context;
    int64_t split = scan.piece_starts[begin / SPLITS_PER_TASK];
    const int64_t most = scan.piece_starts[begin / SPLITS_PER_TASK + 1];
    scan.values[begin] = split;
    for (int64_t i = begin + 1; i < end; i++)
        scan.values[i] = split = larger(split, smaller(scan.given[i], most));
    return O3L_OK;
}

int64_t *copy_row_splits(o3l_call *call, const o3l_array *splits, int64_t total)
{
    int64_t count = splits->size - 1, pieces = pieces_of(count, SPLITS_PER_TASK);
    int64_t *copy = o3l_scratch(call, count + 1 + pieces + 1, sizeof *copy);
    if (!copy)
        return NULL;
    struct split_scan scan = {splits->data, copy, copy + count + 1};
    copy[count] = scan.piece_starts[pieces] = count ? total : 0;
    scan.piece_starts[0] = 0;
    for (int64_t piece = 1; piece < pieces; piece++)
        scan.piece_starts[piece] =
            clamped(scan.given[piece * SPLITS_PER_TASK], scan.piece_starts[piece - 1], total);
    if (pieces == 1) {
        copy_ascending(call, &scan, 0, count);
        return copy;
    }
    return o3l_parallel_for(call, count, SPLITS_PER_TASK, copy_ascending, &scan) ? NULL : copy;
}

int segments_of_splits(o3l_call *call, struct segments *segments, const o3l_array *splits,
                       int64_t total)
{
    *segments = (struct segments){splits->size - 1, copy_row_splits(call, splits, total), NULL};
    return segments->splits ? O3L_OK : O3L_FAILED;
}

struct segment_loop {
    struct row_work rows;
    o3l_task task;
    void *context;
    int64_t heavy_from, heavy[MAX_HEAVY];
    atomic_int heavy_count;
};

static int run_light_segments(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct segment_loop *loop = context;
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
    struct segment_loop loop = {rows, task, context, work / MAX_HEAVY + 4 * grain, {0}, 0};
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

struct row_copy {
    void *to;
    const void *from;
    const int32_t *chosen;
    int64_t row_bytes;
};

static inline void copy_each(struct row_copy copy, int64_t begin, int64_t end, int64_t bytes)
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
    const struct row_copy *copy = context;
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

o3l_array *output_rows_like(o3l_call *call, int result, o3l_dtype dtype, const o3l_array *model,
                            int64_t rows)
{
    int64_t shape[O3L_MAX_RANK];
    memcpy(shape, model->shape, (size_t)model->rank * sizeof *shape);
    shape[0] = rows;
    return o3l_output(call, result, dtype, model->rank, shape);
}

static int copy_in_order(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct row_copy *copy = context;
    memcpy((char *)copy->to + begin, (const char *)copy->from + begin, (size_t)(end - begin));
    return O3L_OK;
}

void *copy_to_scratch(o3l_call *call, const void *data, int64_t bytes)
{
    struct row_copy copy = {.to = o3l_scratch(call, bytes, 1), .from = data};
    return !copy.to || o3l_parallel_for(call, bytes, COPY_BYTES, copy_in_order, &copy) ? NULL
                                                                                       : copy.to;
}

int output_splits(o3l_call *call, int result, const int64_t *splits, int64_t count)
{
    o3l_array *output = o3l_output_1d(call, result, O3L_I64, count + 1);
    if (!output)
        return O3L_FAILED;
    return o3l_parallel_for(call, output->size * (int64_t)sizeof *splits, COPY_BYTES, copy_in_order,
                            &(struct row_copy){.to = output->data, .from = splits});
}

int output_chosen_rows(o3l_call *call, int result, const o3l_array *array, const int32_t *chosen,
                       int64_t rows)
{
    o3l_array *output = output_rows_like(call, result, array->dtype, array, rows);
    if (!output || !output->size)
        return output ? O3L_OK : O3L_FAILED;
    int64_t row_bytes = output->size / rows * o3l_item_bytes(array->dtype);
    return o3l_parallel_for(call, rows, COPY_BYTES / row_bytes, copy_chosen,
                            &(struct row_copy){output->data, array->data, chosen, row_bytes});
}

static int widen(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct row_copy *copy = context;
    const int32_t *from = copy->from;
    int64_t *to = copy->to;
    for (int64_t i = begin; i < end; i++)
        to[i] = from[i];
    return O3L_OK;
}

int widen_indices(o3l_call *call, int64_t *to, const int32_t *from, int64_t count)
{
    return o3l_parallel_for(call, count,
                            COPY_BYTES / (int64_t)sizeof *to / (count > MANY_INDICES ? 4 : 1),
                            widen, &(struct row_copy){.to = to, .from = from});
}
