#include "search.h"

#include "core/integers.h"
#include "core/result_size.h"

enum { ROWS_PER_TASK = 1 << 15 };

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

static int allocate_in_scratch(o3l_call *call, struct search *search, int64_t total)
{
    int64_t item = o3l_item_bytes(search->index_dtype);
    struct result_size size = {.entry_bytes = item + search->final_entry_bytes};
    if (result_size_add(call, &size, total) != O3L_OK ||
        !(search->indices = o3l_scratch(call, 1, sizeof *search->indices)))
        return O3L_FAILED;
    *search->indices = (o3l_array){
        .data = o3l_scratch(call, total, item), .size = total, .dtype = search->index_dtype};
    return search->indices->data ? O3L_OK : O3L_FAILED;
}

int allocate_rows(o3l_call *call, struct search *search)
{
    int64_t total = search->row_splits[search->queries->shape[0]];
    if (search->final_entry_bytes)
        return allocate_in_scratch(call, search, total);
    search->indices = o3l_output_1d(call, search->indices_result, search->index_dtype, total);
    search->distances = o3l_output_1d(call, search->distances_result, search->points->dtype,
                                      search->return_distances ? total : 0);
    return search->indices && search->distances ? O3L_OK : O3L_FAILED;
}

int allocate_nearest(o3l_call *call, struct search *search)
{
    for (int64_t item = 0; item < search->item_count; item++) {
        const int64_t *queries = search->query_splits + item, *points = search->point_splits + item;
        if (set_lengths(call, search->row_splits + 1 + queries[0], queries[1] - queries[0],
                        smaller(points[1] - points[0], search->k)) != O3L_OK)
            return O3L_FAILED;
    }
    return prefix_sum(call, search->row_splits, search->queries->shape[0]) ||
           allocate_rows(call, search);
}

int allocate_padded(o3l_call *call, struct search *search, int indices_result, int distances_result)
{
    int64_t shape[] = {search->queries->shape[0], search->k};
    search->index_dtype = O3L_I64;
    search->return_distances = true;
    search->indices = o3l_output(call, indices_result, O3L_I64, 2, shape);
    search->distances = o3l_output(call, distances_result, search->points->dtype, 2, shape);
    return search->indices && search->distances ? O3L_OK : O3L_FAILED;
}
