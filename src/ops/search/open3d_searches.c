/* Open3D's three searches. */
#include "core/neighbors/output.h"

/* The arguments and results that the three have in common. */
struct shared {
    o3l_argument points, queries, points_row_splits, queries_row_splits;
    o3l_argument index_dtype, ignore_query_point, return_distances;
    int indices_result, row_splits_result, distances_result;
};

#define SHARED(op, args)                                                                           \
    (struct shared)                                                                                \
    {                                                                                              \
        (args).points, (args).queries, (args).points_row_splits, (args).queries_row_splits,        \
            (args).index_dtype, (args).ignore_query_point, (args).return_distances,                \
            O3L_RESULT(op, neighbors_index), O3L_RESULT(op, neighbors_row_splits),                 \
            O3L_RESULT(op, neighbors_distance)                                                     \
    }

static int search_rows(o3l_call *call, struct shared given, struct search_request request,
                       struct search_output output)
{
    struct search search;
    struct search_arguments clouds = {.points = given.points->array,
                                      .point_splits = given.points_row_splits->array,
                                      .queries = given.queries->array,
                                      .query_splits = given.queries_row_splits->array};
    request.drop_coincident = given.ignore_query_point->integer;
    output.index_dtype = given.index_dtype->dtype;
    output.distance_dtype = clouds.points->dtype;
    output.has_distances = given.return_distances->integer;
    output.indices_result = given.indices_result;
    output.distances_result = given.distances_result;
    return start_search(call, &search, clouds, request) ||
           start_ragged_output(call, &output, &search, given.row_splits_result) ||
           find_neighbors(call, &search, &output);
}

#define SEARCH_CONTRACT                                                                            \
    "points_row_splits: splits[B] of N\n"                                                          \
    "queries_row_splits: splits[B] of Q\n"                                                         \
    "index_dtype: i32 | i64\n"                                                                     \
    "require N < 2147483648 and Q < 2147483648\n"                                                  \
    "-> neighbors_index: index_dtype[*E] in [0, N)\n"                                              \
    "-> neighbors_row_splits: splits[Q] of E\n"                                                    \
    "-> neighbors_distance: T[E] if return_distances else [0]\n"                                   \
    "gradient points, queries: distances_grad(indices=neighbors_index, "                           \
    "gradient=grad(neighbors_distance), splits=neighbors_row_splits)\n"
#define SEARCH_DOC                                                                                 \
    "@param points The points to search among.\n"                                                  \
    "@param queries The positions to search around.\n"                                             \
    "@param points_row_splits Divides the points into batch items. None is one item.\n"            \
    "@param queries_row_splits The same for the queries. A query sees only its item's points.\n"   \
    "@param index_dtype The dtype of `neighbors_index`.\n"                                         \
    "@param return_distances Whether to fill `neighbors_distance`.\n"                              \
    "@return neighbors_index The neighbours of all queries, row after row, as rows of `points`.\n" \
    "@return neighbors_row_splits Query i owns the entries from splits[i] up to splits[i + 1].\n"  \
    "@return neighbors_distance The distance of each neighbour. L2 distances are squared.\n"
#define RADIUS_DOC                                                                                 \
    "The order within a row is not by distance, but it is the same on every run. A point or "      \
    "query with a NaN or infinite coordinate has no neighbours and is nobody's.\n"                 \
    "@param ignore_query_point Leave out each point that has the query's "                         \
    "coordinates.\n" SEARCH_DOC

O3L_NAMES(knn_search,
          (points, queries, k, points_row_splits, queries_row_splits, index_dtype, metric,
           ignore_query_point, return_distances),
          (neighbors_index, neighbors_row_splits, neighbors_distance));

static int knn_search(o3l_call *call)
{
    struct knn_search_args args = knn_search_args(call);
    /* The contract lets only finite points in, so no row will be short. */
    return search_rows(call, SHARED(knn_search, args),
                       nearest_request((enum metric)args.metric->choice, args.k->integer),
                       (struct search_output){.may_pad = true});
}

const o3l_op knn_search_op = {
    .signature = "open3dlike::knn_search(Tensor points, Tensor queries, int k, "
                 "Tensor? points_row_splits=None, Tensor? queries_row_splits=None, "
                 "ScalarType index_dtype=int32, str metric='L2', bool ignore_query_point=False, "
                 "bool return_distances=False) -> "
                 "(Tensor neighbors_index, Tensor neighbors_row_splits, Tensor neighbors_distance)",
    .contract = "T: f32 | f64\n"
                "points: T[N, 3] finite\n"
                "queries: T[Q, 3] finite\n"
                "k: >= 1\n"
                "metric: 'L1' | 'L2'\n" SEARCH_CONTRACT "bound E <= Q * min(k, N)\n",
    .doc = "Find the k nearest points of each query.\n"
           "\n"
           "A row has k neighbours, or all points of the item if those are fewer. It is sorted by "
           "distance, and ties go to the lower index. Where all rows are full, reshape the results "
           "to (Q, k).\n"
           "@param k How many neighbours to find.\n"
           "@param metric The sum of absolute differences, or of squared differences.\n"
           "@param ignore_query_point Drop, from the k found, each point that has the query's "
           "coordinates. Nothing takes its place.\n" SEARCH_DOC "@see Index, neighbor_graph\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [3, 0, 0]]\n"
           ">>> found = ops.knn_search(points, [[2.5, 0, 0]], k=2, return_distances=True)\n"
           ">>> found.neighbors_index\n"
           "array([2, 1], dtype=int32)\n"
           ">>> found.neighbors_distance\n"
           "array([0.25, 2.25])\n",
    .run = knn_search,
    .names = knn_search_names,
    .choices = {metric_choices},
};

O3L_NAMES(radius_search,
          (points, queries, radii, points_row_splits, queries_row_splits, index_dtype, metric,
           ignore_query_point, return_distances, normalize_distances),
          (neighbors_index, neighbors_row_splits, neighbors_distance));

static int radius_search(o3l_call *call)
{
    struct radius_search_args args = radius_search_args(call);
    struct search_request request = within_request((enum metric)args.metric->choice, INFINITY);
    request.radii = args.radii->array->data;
    request.exclude_boundary = true;
    return search_rows(
        call, SHARED(radius_search, args), request,
        (struct search_output){.normalize_distances = args.normalize_distances->integer});
}

const o3l_op radius_search_op = {
    .signature = "open3dlike::radius_search(Tensor points, Tensor queries, Tensor radii, "
                 "Tensor? points_row_splits=None, Tensor? queries_row_splits=None, "
                 "ScalarType index_dtype=int32, str metric='L2', bool ignore_query_point=False, "
                 "bool return_distances=False, bool normalize_distances=False) -> "
                 "(Tensor neighbors_index, Tensor neighbors_row_splits, Tensor neighbors_distance)",
    .contract = "T: f32 | f64\n"
                "points: T[N, 3]\n"
                "queries: T[Q, 3]\n"
                "radii: T[Q] setting >= 0\n"
                "metric: 'L1' | 'L2'\n" SEARCH_CONTRACT
                "gradient radii: radii_grad(distances=neighbors_distance, "
                "gradient=grad(neighbors_distance), splits=neighbors_row_splits)\n",
    .doc = "Find all points closer to each query than that query's own radius.\n"
           "\n"
           "A point exactly on the radius is left out. " RADIUS_DOC
           "@param radii The radius of each query, not squared. It may be infinite.\n"
           "@param metric The sum of absolute differences, or the Euclidean distance.\n"
           "@param normalize_distances Divide each distance by the radius, squared for L2.\n"
           "@see Index, neighbor_graph\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [3, 0, 0]]\n"
           ">>> found = ops.radius_search(points, [[0, 0, 0], [2, 0, 0]], radii=[1, 1.5])\n"
           ">>> found.neighbors_index\n"
           "array([0, 1, 2], dtype=int32)\n"
           ">>> found.neighbors_row_splits\n"
           "array([0, 1, 3])\n",
    .run = radius_search,
    .names = radius_search_names,
    .choices = {metric_choices},
};

O3L_NAMES(fixed_radius_search,
          (points, queries, radius, points_row_splits, queries_row_splits, hash_table_splits,
           hash_table_index, hash_table_cell_splits, index_dtype, metric, ignore_query_point,
           return_distances, sort),
          (neighbors_index, neighbors_row_splits, neighbors_distance));

static int fixed_radius_search(o3l_call *call)
{
    struct fixed_radius_search_args args = fixed_radius_search_args(call);
    struct search_request request =
        within_request((enum metric)args.metric->choice, args.radius->real);
    request.is_sorted = args.sort->integer;
    return search_rows(call, SHARED(fixed_radius_search, args), request, (struct search_output){0});
}

const o3l_op fixed_radius_search_op = {
    .signature = "open3dlike::fixed_radius_search(Tensor points, Tensor queries, float radius, "
                 "Tensor? points_row_splits=None, Tensor? queries_row_splits=None, "
                 "Tensor? hash_table_splits=None, Tensor? hash_table_index=None, "
                 "Tensor? hash_table_cell_splits=None, "
                 "ScalarType index_dtype=int32, str metric='L2', bool ignore_query_point=False, "
                 "bool return_distances=False, *, bool sort=False) -> "
                 "(Tensor neighbors_index, Tensor neighbors_row_splits, Tensor neighbors_distance)",
    .contract =
        "T: f32 | f64\n"
        "points: T[N, 3]\n"
        "queries: T[Q, 3]\n"
        "radius: T >= 0\n"
        "hash_table_splits: i32 | i64 [_]\n"
        "hash_table_index: i32 | i64 [_]\n"
        "hash_table_cell_splits: i32 | i64 [_]\n"
        "metric: 'L1' | 'L2' | 'Linf'\n" SEARCH_CONTRACT "constant neighbors_distance in radius\n",
    .doc = "Find all points within one radius of each query.\n"
           "\n"
           "A point exactly on the radius is included. " RADIUS_DOC
           "@param radius Not squared. It may be infinite.\n"
           "@param hash_table_splits Ignored: the search needs no table.\n"
           "@param hash_table_index Ignored.\n"
           "@param hash_table_cell_splits Ignored.\n"
           "@param metric The sum of absolute differences, the Euclidean distance, or the largest "
           "absolute difference.\n"
           "@param sort Order each row by distance after all, with ties by lower index.\n"
           "@see Index, neighbor_graph\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [3, 0, 0]]\n"
           ">>> found = ops.fixed_radius_search(points, points, radius=1)\n"
           ">>> found.neighbors_index\n"
           "array([0, 1, 0, 1, 2], dtype=int32)\n"
           ">>> found.neighbors_row_splits\n"
           "array([0, 2, 4, 5])\n",
    .run = fixed_radius_search,
    .names = fixed_radius_search_names,
    .choices = {metric_choices},
};
