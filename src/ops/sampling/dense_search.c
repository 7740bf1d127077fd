#include "sampling.h"

static const int64_t *even_splits(o3l_call *call, int64_t items, int64_t length)
{
    int64_t *splits = o3l_scratch(call, items + 1, sizeof *splits);
    for (int64_t i = 0; splits && i <= items; i++)
        splits[i] = i * length;
    return splits;
}

static void join_items(o3l_array *joined, int64_t shape[2], const o3l_array *batch)
{
    shape[0] = batch->shape[0] * batch->shape[1];
    shape[1] = batch->shape[2];
    *joined = *batch;
    joined->rank = 2;
    joined->shape = shape;
}

int dense_search_start(o3l_call *call, struct dense_search *dense, const o3l_array *points,
                       const o3l_array *queries)
{
    int64_t items = points->shape[0];
    join_items(&dense->points, dense->point_shape, points);
    join_items(&dense->queries, dense->query_shape, queries);
    dense->points_an_item = points->shape[1];
    dense->queries_an_item = queries->shape[1];
    dense->search = (struct search){
        .points = &dense->points,
        .queries = &dense->queries,
        .item_count = items,
        .point_splits = even_splits(call, items, dense->points_an_item),
        .query_splits = even_splits(call, items, dense->queries_an_item),
        .metric = L2,
        .index_dtype = O3L_I32,
    };
    return dense->search.point_splits && dense->search.query_splits ? O3L_OK : O3L_FAILED;
}
