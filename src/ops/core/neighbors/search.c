#include "search.h"

#include "coordinates.h"
#include "core/integers.h"
#include "index.h"

static const int64_t *read_splits(o3l_call *call, const o3l_array *splits, int64_t count)
{
    int64_t whole[] = {0, count};
    return copy_row_splits(call, splits ? splits : &(o3l_array){.data = whole, .size = 2}, count);
}

static int read_rows(o3l_call *call, struct search_rows *rows, const o3l_array *given,
                     const o3l_array *splits, struct conversion conversion)
{
    rows->count = given->size / conversion.dims;
    rows->splits = read_splits(call, splits, rows->count);
    return !rows->splits || read_coordinates(call, &rows->values, given, conversion);
}

int start_search(o3l_call *call, struct search *search, struct search_arguments given,
                 struct search_request request)
{
    struct index *index = given.index;
    struct conversion conversion = {.dims = index ? index->shape[1]
                                                  : given.points->shape[given.points->rank - 1],
                                    .dtype = index ? index->dtype : given.points->dtype,
                                    .unit_length = given.unit_length};
    if (given.queries && given.queries->size && given.queries->dtype == O3L_F64)
        conversion.dtype = O3L_F64;
    struct search_layout *layout = &search->layout;
    search->request = request;
    *layout = (struct search_layout){
        .index = index, .dims = larger(conversion.dims, LEAST_DIMS), .dtype = conversion.dtype};
    if (index) {
        layout->points = (struct search_rows){NULL, index->shape[0], index->splits};
        layout->item_count = index->item_count;
    } else {
        if (read_rows(call, &layout->points, given.points, given.point_splits, conversion))
            return O3L_FAILED;
        layout->item_count = given.point_splits ? given.point_splits->size - 1 : 1;
    }
    if (given.queries)
        return read_rows(call, &layout->queries, given.queries, given.query_splits, conversion);
    layout->queries = layout->points;
    return O3L_OK;
}

int64_t largest_item(const struct search_layout *layout)
{
    const int64_t *splits = layout->points.splits;
    int64_t largest = 0;
    for (int64_t item = 0; item < layout->item_count; item++)
        largest = larger(largest, splits[item + 1] - splits[item]);
    return largest;
}
