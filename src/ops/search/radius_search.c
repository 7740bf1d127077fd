#include "open3d_search.h"

#define RADIUS_DOC                                                                                 \
    "The order within a row is not by distance, but it is the same on every run. A point or "      \
    "query with a NaN or infinite coordinate has no neighbours and is nobody's.\n"                 \
    "@param ignore_query_point Leave out each point that has the query's "                         \
    "coordinates.\n" SEARCH_DOC

static int search_within(o3l_call *call, struct search *search, int options)
{
    if (search_start(call, search, options) != O3L_OK)
        return O3L_FAILED;
    return PICK_VARIANT(find_within, call, search->points->dtype)(call, search);
}

static int radius_search(o3l_call *call)
{
    enum { RADII = 2, INDEX_DTYPE = 5, NORMALIZE_DISTANCES = 9 };
    struct search search = {.radii = call->args[RADII]->array->data,
                            .normalize_distances = call->args[NORMALIZE_DISTANCES]->integer};
    return search_within(call, &search, INDEX_DTYPE);
}

const o3l_op radius_search_op = {
    .signature =
        "open3dlike::radius_search(Tensor points, Tensor queries, Tensor radii, " SEARCH_SPLITS
        ", " SEARCH_OPTIONS ", bool normalize_distances=False) -> " SEARCH_RESULTS,
    .contract = "T: f32 | f64\n"
                "points: T[N, 3]\n"
                "queries: T[Q, 3]\n"
                "radii: T[Q] setting >= 0\n"
                "metric: 'L1' | 'L2'\n" SEARCH_CONTRACT,
    .doc = "Find all points closer to each query than that query's own radius.\n"
           "\n"
           "A point exactly on the radius is left out. " RADIUS_DOC
           "@param radii The radius of each query, not squared. It may be infinite.\n"
           "@param metric The sum of absolute differences, or the Euclidean distance.\n"
           "@param normalize_distances Divide each distance by the radius, squared for L2.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [3, 0, 0]]\n"
           ">>> found = ops.radius_search(points, [[0, 0, 0], [2, 0, 0]], radii=[1, 1.5])\n"
           ">>> found.neighbors_index\n"
           "array([0, 1, 2], dtype=int32)\n"
           ">>> found.neighbors_row_splits\n"
           "array([0, 1, 3])\n",
    .run = radius_search,
};

static int fixed_radius_search(o3l_call *call)
{
    enum { RADIUS = 2, INDEX_DTYPE = 8 };
    struct search search = {.radius = call->args[RADIUS]->real, .include_boundary = true};
    return search_within(call, &search, INDEX_DTYPE);
}

const o3l_op fixed_radius_search_op = {
    .signature =
        "open3dlike::fixed_radius_search(Tensor points, Tensor queries, float "
        "radius, " SEARCH_SPLITS ", Tensor? hash_table_splits=None, Tensor? hash_table_index=None, "
        "Tensor? hash_table_cell_splits=None, " SEARCH_OPTIONS ") -> " SEARCH_RESULTS,
    .contract = "T: f32 | f64\n"
                "points: T[N, 3]\n"
                "queries: T[Q, 3]\n"
                "radius: T >= 0\n"
                "hash_table_splits: i32 | i64 [_]\n"
                "hash_table_index: i32 | i64 [_]\n"
                "hash_table_cell_splits: i32 | i64 [_]\n"
                "metric: 'L1' | 'L2' | 'Linf'\n" SEARCH_CONTRACT,
    .doc = "Find all points within one radius of each query.\n"
           "\n"
           "A point exactly on the radius is included. " RADIUS_DOC
           "@param radius Not squared. It may be infinite.\n"
           "@param hash_table_splits Ignored: the search needs no table.\n"
           "@param hash_table_index Ignored.\n"
           "@param hash_table_cell_splits Ignored.\n"
           "@param metric The sum of absolute differences, the Euclidean distance, or the largest "
           "absolute difference.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [3, 0, 0]]\n"
           ">>> found = ops.fixed_radius_search(points, points, radius=1)\n"
           ">>> found.neighbors_index\n"
           "array([0, 1, 0, 1, 2], dtype=int32)\n"
           ">>> found.neighbors_row_splits\n"
           "array([0, 2, 4, 5])\n",
    .run = fixed_radius_search,
};
