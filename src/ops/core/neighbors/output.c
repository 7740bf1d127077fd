#include "output.h"

#include "core/integers.h"
#include "core/result_size.h"

enum { ROWS_PER_TASK = 1 << 15 };

int start_padded_output(o3l_call *call, struct search_output *output, const struct search *search,
                        o3l_dtype distance_dtype, int indices_result, int distances_result)
{
    int64_t shape[] = {search->layout.queries.count, search->request.k};
    *output = (struct search_output){.form = PADDED_ROWS,
                                     .index_dtype = O3L_I64,
                                     .distance_dtype = distance_dtype,
                                     .has_distances = true};
    output->indices = o3l_output(call, indices_result, O3L_I64, 2, shape);
    output->distances = o3l_output(call, distances_result, distance_dtype, 2, shape);
    return output->indices && output->distances ? O3L_OK : O3L_FAILED;
}

int start_ragged_output(o3l_call *call, struct search_output *output, const struct search *search,
                        int row_splits_result)
{
    o3l_array *splits =
        o3l_output_1d(call, row_splits_result, O3L_I64, search->layout.queries.count + 1);
    if (!splits)
        return O3L_FAILED;
    output->form = RAGGED_ROWS;
    output->row_splits = splits->data;
    return O3L_OK;
}

struct lengths {
    int64_t *values;
    int64_t length;
};

static int set_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct lengths lengths = *(struct lengths *)context;
    for (int64_t i = begin; i < end; i++)
        lengths.values[i] = lengths.length;
    return O3L_OK;
}

int set_lengths(o3l_call *call, int64_t *lengths, int64_t count, int64_t length)
{
    return o3l_parallel_for(call, count, ROWS_PER_TASK, set_piece,
                            &(struct lengths){lengths, length});
}

int64_t entry_bytes(const struct search_output *output)
{
    return o3l_item_bytes(output->index_dtype) + output->later_entry_bytes +
           (output->has_distances ? o3l_item_bytes(output->distance_dtype) : 0);
}

static int allocate_in_scratch(o3l_call *call, struct search_output *output, int64_t total)
{
    struct result_size size = {.entry_bytes = entry_bytes(output)};
    if (result_size_add(call, &size, total) != O3L_OK ||
        !(output->indices = o3l_scratch(call, 1, sizeof *output->indices)))
        return O3L_FAILED;
    *output->indices =
        (o3l_array){.data = o3l_scratch(call, total, o3l_item_bytes(output->index_dtype)),
                    .size = total,
                    .dtype = output->index_dtype};
    return output->indices->data ? O3L_OK : O3L_FAILED;
}

int allocate_rows(o3l_call *call, struct search_output *output, int64_t query_count)
{
    if (prefix_sum(call, output->row_splits, query_count) != O3L_OK)
        return O3L_FAILED;
    int64_t total = output->row_splits[query_count];
    if (output->in_scratch)
        return allocate_in_scratch(call, output, total);
    output->indices = o3l_output_1d(call, output->indices_result, output->index_dtype, total);
    if (output->distances_result < 0)
        return output->indices ? O3L_OK : O3L_FAILED;
    output->distances = o3l_output_1d(call, output->distances_result, output->distance_dtype,
                                      output->has_distances ? total : 0);
    return output->indices && output->distances ? O3L_OK : O3L_FAILED;
}

int allocate_full_rows(o3l_call *call, struct search_output *output, const struct search *search)
{
    const struct search_layout *layout = &search->layout;
    for (int64_t item = 0; item < layout->item_count; item++) {
        const int64_t *queries = layout->queries.splits + item;
        const int64_t *points = layout->points.splits + item;
        if (set_lengths(call, output->row_splits + 1 + queries[0], queries[1] - queries[0],
                        smaller(points[1] - points[0], search->request.k)) != O3L_OK)
            return O3L_FAILED;
    }
    return allocate_rows(call, output, layout->queries.count);
}
