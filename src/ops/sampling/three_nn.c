#include <float.h>

#include "core/neighbors/search.h"
#include "dense.h"

O3L_NAMES(three_nn, (query_pts, data_pts), (dist, idx));

enum { K = 3, ROWS_PER_TASK = 1 << 16 };

static int start_rows(o3l_call *call, void *row_splits, int64_t begin, int64_t end)
{
    (void)call;
    for (int64_t row = begin; row < end; row++)
        ((int64_t *)row_splits)[row] = row * K;
    return O3L_OK;
}

/* The search counts from the start of the batch, and leaves spare places unset. */
static int finish_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct search *search = context;
    const o3l_array *distances = search->distances;
    int32_t *indices = search->indices->data;
    int64_t count = search->point_splits[1];
    for (int64_t row = begin; row < end; row++) {
        int32_t origin = (int32_t)((uint32_t)row / (uint32_t)search->query_splits[1] * count);
        for (int64_t i = 0, place = row * K; i < K; i++, place++) {
            indices[place] = i < count ? indices[place] - origin : 0;
            if (i >= count && distances->dtype == O3L_F32)
                ((float *)distances->data)[place] = FLT_MAX;
            else if (i >= count)
                ((double *)distances->data)[place] = FLT_MAX;
        }
    }
    return O3L_OK;
}

static int three_nn(o3l_call *call)
{
    struct three_nn_args args = three_nn_args(call);
    const o3l_array *query_pts = args.query_pts->array, *data_pts = args.data_pts->array;
    o3l_dtype dtype = query_pts->dtype;
    o3l_array *distances = o3l_output(call, O3L_RESULT(three_nn, dist), dtype, 3, query_pts->shape);
    o3l_array *indices = o3l_output(call, O3L_RESULT(three_nn, idx), O3L_I32, 3, query_pts->shape);
    if (!distances || !indices)
        return O3L_FAILED;
    if (!query_pts->size)
        return O3L_OK;
    struct joined points, queries;
    if (join_items(call, &points, data_pts) != O3L_OK ||
        join_items(call, &queries, query_pts) != O3L_OK)
        return O3L_FAILED;
    int64_t rows = queries.shape[0];
    struct search search = {.points = &points.rows,
                            .queries = &queries.rows,
                            .item_count = query_pts->shape[0],
                            .point_splits = points.splits,
                            .query_splits = queries.splits,
                            .metric = L2,
                            .index_dtype = O3L_I32,
                            .return_distances = true,
                            .k = K,
                            .row_splits = o3l_scratch(call, rows + 1, sizeof(int64_t)),
                            .indices = indices,
                            .distances = distances};
    if (!search.row_splits ||
        o3l_parallel_for(call, rows + 1, ROWS_PER_TASK, start_rows, search.row_splits) != O3L_OK ||
        (data_pts->size && PICK_VARIANT(find_nearest, call, dtype)(call, &search) != O3L_OK))
        return O3L_FAILED;
    if (search.item_count == 1 && points.shape[0] >= K)
        return O3L_OK;
    return o3l_parallel_for(call, rows, ROWS_PER_TASK, finish_rows, &search);
}

const o3l_op three_nn_op = {
    .signature =
        "open3dlike::three_nn(Tensor query_pts, Tensor data_pts) -> (Tensor dist, Tensor idx)",
    .contract = "T: f32 | f64\n"
                "query_pts: T[B, Q, 3] finite\n"
                "data_pts: T[B, M, 3] finite\n"
                "require B * Q < 2147483648 and B * M < 2147483648\n"
                "-> dist: T[B, Q, 3]\n"
                "-> idx: i32[B, Q, 3]\n",
    .doc = "Find the three nearest data points of each query.\n"
           "\n"
           "The nearest comes first, and ties go to the lower index. With fewer than three data "
           "points, spare places hold index 0 and the largest finite float32.\n"
           "@param query_pts A batch of positions to search around.\n"
           "@param data_pts The clouds to search among.\n"
           "@return dist Squared distances.\n"
           "@return idx Indices within each cloud.\n"
           "@see three_interpolate, Index.knn\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> data = [[[0, 0, 0], [1, 0, 0], [3, 0, 0], [7, 0, 0]]]\n"
           ">>> ops.three_nn([[[4, 0, 0]]], data).idx\n"
           "array([[[2, 1, 3]]], dtype=int32)\n",
    .run = three_nn,
    .names = three_nn_names,
};
