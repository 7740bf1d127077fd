#include "open3d_search.h"

enum { K = 2, INDEX_DTYPE = 5 };

static int knn_search(o3l_call *call)
{
    struct search search = {.k = call->args[K]->integer};
    if (search_start(call, &search, INDEX_DTYPE) != O3L_OK)
        return O3L_FAILED;
    for (int64_t item = 0; item < search.item_count; item++) {
        const int64_t *queries = search.query_splits + item, *points = search.point_splits + item;
        if (set_lengths(call, search.row_splits + 1 + queries[0], queries[1] - queries[0],
                        points[1] - points[0]) != O3L_OK)
            return O3L_FAILED;
    }
    if (sum_lengths(call, &search, search.k) != O3L_OK || allocate_rows(call, &search) != O3L_OK)
        return O3L_FAILED;
    if (!search.indices->size)
        return O3L_OK;
    return PICK_VARIANT(find_nearest, call, search.points->dtype)(call, &search);
}

const o3l_op knn_search_op = {
    .signature = "open3dlike::knn_search(Tensor points, Tensor queries, int k, " SEARCH_SPLITS
                 ", " SEARCH_OPTIONS ") -> " SEARCH_RESULTS,
    .contract = "T: f32 | f64\n"
                "points: T[N, 3] finite\n"
                "queries: T[Q, 3] finite\n"
                "k: >= 1\n"
                "metric: 'L1' | 'L2'\n" SEARCH_CONTRACT,
    .doc = "Find the k nearest points of each query.\n"
           "\n"
           "A row has k neighbours, or all points of the item if those are fewer. It is sorted by "
           "distance, and ties go to the lower index. Where all rows are full, reshape the results "
           "to (Q, k).\n"
           "@param k How many neighbours to find.\n"
           "@param metric The sum of absolute differences, or of squared differences.\n"
           "@param ignore_query_point Drop, from the k found, each point that has the query's "
           "coordinates. Nothing takes its place.\n" SEARCH_DOC "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [3, 0, 0]]\n"
           ">>> found = ops.knn_search(points, [[2.5, 0, 0]], k=2, return_distances=True)\n"
           ">>> found.neighbors_index\n"
           "array([2, 1], dtype=int32)\n"
           ">>> found.neighbors_distance\n"
           "array([0.25, 2.25])\n",
    .run = knn_search,
};
