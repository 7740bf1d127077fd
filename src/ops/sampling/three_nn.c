#include <float.h>

#include "core/even_splits.h"
#include "core/neighbors/output.h"

O3L_NAMES(three_nn, (query_pts, data_pts), (dist, idx));

enum { K = 3, ROWS_PER_TASK = 1 << 16 };

struct found {
    const o3l_array *indices, *distances;
    int64_t point_count, query_count; /* of each item */
};

/* The search counts from the start of the batch, and pads with -1 and inf. */
static int finish_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct found *found = context;
    const o3l_array *distances = found->distances;
    int32_t *indices = found->indices->data;
    int64_t count = found->point_count;
    for (int64_t row = begin; row < end; row++) {
        int32_t origin = (int32_t)((uint32_t)row / (uint32_t)found->query_count * count);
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
    int64_t items = query_pts->shape[0];
    struct found found = {indices, distances, data_pts->shape[1], query_pts->shape[1]};
    o3l_array point_splits = {.data = (void *)even_splits(call, items, found.point_count),
                              .size = items + 1};
    o3l_array query_splits = {.data = (void *)even_splits(call, items, found.query_count),
                              .size = items + 1};
    struct search_arguments given = {.points = data_pts,
                                     .point_splits = &point_splits,
                                     .queries = query_pts,
                                     .query_splits = &query_splits};
    struct search search;
    struct search_output output = {.form = PADDED_ROWS,
                                   .indices = indices,
                                   .distances = distances,
                                   .index_dtype = O3L_I32,
                                   .distance_dtype = dtype,
                                   .has_distances = true};
    if (!point_splits.data || !query_splits.data ||
        start_search(call, &search, given, nearest_request(L2, K)) ||
        find_neighbors(call, &search, &output))
        return O3L_FAILED;
    if (items == 1 && found.point_count >= K)
        return O3L_OK;
    return o3l_parallel_for(call, items * found.query_count, ROWS_PER_TASK, finish_rows, &found);
}

const o3l_op three_nn_op = {
    .signature =
        "open3dlike::three_nn(Tensor query_pts, Tensor data_pts) -> (Tensor dist, Tensor idx)",
    .contract = "T: f32 | f64\n"
                "query_pts: T[B, Q, 3] finite\n"
                "data_pts: T[B, M, 3] finite\n"
                "require B * Q < 2147483648 and B * M < 2147483648\n"
                "-> dist: T[B, Q, 3]\n"
                "-> idx: i32[B, Q, 3]\n"
                "gradient data_pts, query_pts: distances_grad(points=data_pts, queries=query_pts, "
                "indices=idx, gradient=grad(dist), metric='L2', items=B)\n",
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
