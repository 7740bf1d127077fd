#include "search.h"

enum { POINTS, QUERIES, POINTS_ROW_SPLITS = 3, QUERIES_ROW_SPLITS };
enum { POLL_ROWS = 1 << 18 };

const int64_t *copy_splits(o3l_call *call, const o3l_array *splits, int64_t total)
{
    const int64_t *given = splits->data;
    int64_t *copy = o3l_scratch(call, splits->size, sizeof *copy), previous = 0;
    for (int64_t i = 0; copy && i < splits->size; i++) {
        int64_t split = i == splits->size - 1 ? total : i ? given[i] : 0;
        copy[i] = previous = split < previous ? previous : split > total ? total : split;
    }
    return copy;
}

int search_start(o3l_call *call, struct search *search, int options)
{
    const o3l_value *const *args = call->args;
    search->points = args[POINTS]->array;
    search->queries = args[QUERIES]->array;
    search->item_count = args[POINTS_ROW_SPLITS]->array->size - 1;
    search->index_dtype = args[options]->dtype;
    search->metric = (enum metric)args[options + 1]->choice;
    search->ignore_query_point = args[options + 2]->integer;
    search->return_distances = args[options + 3]->integer;

    int64_t query_count = search->queries->shape[0];
    search->point_splits =
        copy_splits(call, args[POINTS_ROW_SPLITS]->array, search->points->shape[0]);
    search->query_splits = copy_splits(call, args[QUERIES_ROW_SPLITS]->array, query_count);
    o3l_array *row_splits = o3l_output_1d(call, NEIGHBORS_ROW_SPLITS, O3L_I64, query_count + 1);
    if (!search->point_splits || !search->query_splits || !row_splits)
        return O3L_FAILED;
    search->row_splits = row_splits->data;
    return O3L_OK;
}

int set_lengths(o3l_call *call, int64_t *lengths, int64_t count, int64_t length)
{
    for (int64_t i = 0; i < count;) {
        for (int64_t stop = count - i < POLL_ROWS ? count : i + POLL_ROWS; i < stop; i++)
            lengths[i] = length;
        if (count > POLL_ROWS / 256 && o3l_poll(call) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int sum_lengths(o3l_call *call, struct search *search, int64_t most)
{
    int64_t *splits = search->row_splits, count = search->queries->shape[0], total = splits[0] = 0;
    for (int64_t i = 1; i <= count; i++) {
        splits[i] = total += splits[i] < most ? splits[i] : most;
        if (i % POLL_ROWS == 0 && o3l_poll(call) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int search_allocate(o3l_call *call, struct search *search)
{
    int64_t total = search->row_splits[search->queries->shape[0]];
    search->indices = o3l_output_1d(call, NEIGHBORS_INDEX, search->index_dtype, total);
    search->distances = o3l_output_1d(call, NEIGHBORS_DISTANCE, search->points->dtype,
                                      search->return_distances ? total : 0);
    return search->indices && search->distances ? O3L_OK : O3L_FAILED;
}
