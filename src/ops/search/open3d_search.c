#include "open3d_search.h"

enum { POINTS, QUERIES, POINTS_ROW_SPLITS = 3, QUERIES_ROW_SPLITS };
enum { NEIGHBORS_INDEX, NEIGHBORS_ROW_SPLITS, NEIGHBORS_DISTANCE };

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
    search->indices_result = NEIGHBORS_INDEX;
    search->distances_result = NEIGHBORS_DISTANCE;
    search->row_splits = row_splits->data;
    return O3L_OK;
}
