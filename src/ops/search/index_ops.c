/* The ops behind open3dlike.Index, and nearest_neighbors, which is Index.knn in one call. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/arrays.h"
#include "core/nan_policy.h"
#include "core/neighbors/index.h"
#include "core/neighbors/output.h"
#include "core/norm.h"

enum { RADII_PER_TASK = 1 << 16 };

O3L_NAMES(index_build, (points, row_splits, nan_policy), (index));

static int index_build(o3l_call *call)
{
    struct index_build_args args = index_build_args(call);
    struct index *index = calloc(1, sizeof *index);
    if (!index)
        return o3l_fail(call, O3L_NO_MEMORY, "no memory for an index");
    return o3l_emit_handle(call, O3L_RESULT(index_build, index), index, index_destroy) ||
           index_start(call, index, args.points->array, args.row_splits->array);
}

#define INDEX_CONTRACT "T: f32 | f64\nindex: T[N, D, B]\ninternal\n"
#define INDEX_EXAMPLE                                                                              \
    "@example\n"                                                                                   \
    ">>> from open3dlike import ops\n"                                                             \
    ">>> index = ops._internal.index_build([[0, 0], [3, 4], [1, 0]])\n"

const o3l_op index_build_op = {
    .signature = "open3dlike::index_build(Tensor points, Tensor? row_splits=None, "
                 "str nan_policy='raise') -> Handle(Index) index",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, D] finite unless nan_policy == 'omit'\n"
                "row_splits: splits[B] of N\n"
                "require D >= 1 and D <= 1048576 and N < 2147483648\n"
                "-> index: T[N, D, B]\n"
                "internal\n",
    .doc =
        "Build a search index that holds a copy of the points.\n"
        "@param points The points to search among.\n"
        "@param row_splits Divides the points into batch items. None is one item.\n" NAN_POLICY_DOC
        "@return index What the other ops of an index take.\n" INDEX_EXAMPLE,
    .run = index_build,
    .names = index_build_names,
    .choices = {nan_policy_choices},
};

O3L_NAMES(index_points, (index), (points, row_splits));

static int index_points(o3l_call *call)
{
    const struct index *index = index_points_args(call).index->handle;
    o3l_array *points =
        o3l_output(call, O3L_RESULT(index_points, points), index->dtype, 2, index->shape);
    o3l_array *splits =
        o3l_output_1d(call, O3L_RESULT(index_points, row_splits), O3L_I64, index->item_count + 1);
    if (!points || !splits)
        return O3L_FAILED;
    memcpy(splits->data, index->splits, (size_t)splits->size * sizeof *index->splits);
    return index_copy_points(call, index, points->data);
}

const o3l_op index_points_op = {
    .signature =
        "open3dlike::index_points(Handle(Index) index) -> (Tensor points, Tensor row_splits)",
    .contract = INDEX_CONTRACT "-> points: T[N, D]\n"
                               "-> row_splits: splits[B] of N\n",
    .doc = "Give back what an index was built from.\n"
           "@param index From `index_build`.\n"
           "@return points In their first order. Rows that were left out are NaN.\n"
           "@return row_splits Divides the points into batch items.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_points(index).points[1]\n"
           "array([3., 4.])\n",
    .run = index_points,
    .names = index_points_names,
};

/* For queries with one axis, the contract knows no Q, so it neither compares the splits with that
 * nor makes them up. */
static int check_queries(o3l_call *call, const struct index *index, const o3l_array *queries,
                         const o3l_array *radius, const o3l_array *splits)
{
    int64_t dims = index->shape[1], count = queries->size / dims;
    if (queries->rank == 1 && queries->size && dims > 1 && queries->size != dims)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "queries has invalid shape [%" PRId64
                        "]; expected [Q, D] or [D], where D = %" PRId64,
                        queries->size, dims);
    if (radius && radius->rank && radius->size != count)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "radius has invalid shape [%" PRId64 "]; expected [] or [%" PRId64
                        "], one for each query",
                        radius->size, count);
    if (splits ? ((const int64_t *)splits->data)[index->item_count] == count
               : index->item_count == 1)
        return O3L_OK;
    return o3l_fail(call, O3L_BAD_VALUE,
                    "row_splits must be %" PRId64 " values that ascend from 0 to %" PRId64
                    ", the number of queries",
                    index->item_count + 1, count);
}

struct radii {
    const o3l_array *given;
    const struct search_layout *layout;
    void *converted;
};

/* An f32 index rounds the distances of f64 queries. So that each is still inside itself as a
 * radius, an f32 radius then stands for the greatest distance that rounds to it. */
static double radius_at(const struct radii *radii, int64_t i)
{
    double radius = real_at(radii->given, i);
    if (radii->given->dtype == O3L_F64 || radii->layout->index->dtype == radii->layout->dtype)
        return radius;
    double middle = (radius + nextafterf((float)radius, INFINITY)) / 2;
    return (float)middle == radius ? middle : nextafter(middle, 0);
}

static int convert_radii(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct radii *radii = context;
    for (int64_t i = begin; i < end; i++)
        if (radii->layout->dtype == O3L_F32)
            ((float *)radii->converted)[i] = (float)radius_at(radii, i);
        else
            ((double *)radii->converted)[i] = radius_at(radii, i);
    return O3L_OK;
}

static int read_radius(o3l_call *call, struct search *search, const o3l_array *radius)
{
    struct radii radii = {radius, &search->layout, NULL};
    int64_t count = search->layout.queries.count;
    if (!radius->rank) {
        search->request.radius = radius_at(&radii, 0);
        return O3L_OK;
    }
    search->request.radii = radii.converted =
        o3l_scratch(call, count, o3l_item_bytes(search->layout.dtype));
    return search->request.radii
               ? o3l_parallel_for(call, count, RADII_PER_TASK, convert_radii, &radii)
               : O3L_FAILED;
}

/* `radius` may be NULL. */
static int start_query(o3l_call *call, struct search *search, struct index *index,
                       const o3l_array *queries, const o3l_array *radius, const o3l_array *splits,
                       struct search_request request)
{
    struct search_arguments given = {.index = index, .queries = queries, .query_splits = splits};
    return check_queries(call, index, queries, radius, splits) ||
           start_search(call, search, given, request) ||
           (radius && read_radius(call, search, radius));
}

static int output_nearest(o3l_call *call, const struct search *search, o3l_dtype distance_dtype,
                          int indices_result, int distances_result)
{
    struct search_output output;
    if (start_padded_output(call, &output, search, distance_dtype, indices_result,
                            distances_result))
        return O3L_FAILED;
    output.marks_missing = true;
    return find_neighbors(call, search, &output);
}

static struct search_request index_request(o3l_argument metric, o3l_argument squared, int64_t k,
                                           double radius)
{
    struct search_request request = norm_request(metric, k, radius);
    if (squared->integer)
        request.take_roots = false;
    return request;
}

#define METRIC_OPTIONS "str metric='euclidean', bool squared=False"
#define METRIC_DOC                                                                                 \
    NORM_DOC                                                                                       \
    "@param squared Leave Euclidean distances squared, and hold them against the limit's "         \
    "square.\n"
#define QUERY_CONTRACT                                                                             \
    INDEX_CONTRACT NORM_CONTRACT                                                                   \
        "nan_policy: 'raise' | 'omit'\n"                                                           \
        "queries: f32 | f64 [Q, D] | [_] finite unless nan_policy == 'omit'\n"                     \
        "row_splits: splits[B] of Q\n"                                                             \
        "require Q < 2147483648\n"                                                                 \
        "linear_time\n"
#define QUERY_DOC                                                                                  \
    "@param index From `index_build`.\n"                                                           \
    "@param queries The positions to search around, or a single one.\n" NAN_POLICY_DOC             \
    "@param row_splits Divides the queries into the index's batch items.\n" METRIC_DOC
#define RADIUS_CONTRACT QUERY_CONTRACT "radius: f32 | f64 [] | [Q] >= 0\n"
#define RADIUS_DOC QUERY_DOC "@param radius One for all queries, or one for each.\n"

O3L_NAMES(index_knn, (index, queries, k, max_distance, row_splits, nan_policy, metric, squared),
          (indices, distances));

static int index_knn(o3l_call *call)
{
    struct index_knn_args args = index_knn_args(call);
    struct index *index = args.index->handle;
    struct search search;
    return start_query(call, &search, index, args.queries->array, NULL, args.row_splits->array,
                       index_request(args.metric, args.squared, args.k->integer,
                                     args.max_distance->real)) ||
           output_nearest(call, &search, index->dtype, O3L_RESULT(index_knn, indices),
                          O3L_RESULT(index_knn, distances));
}

const o3l_op index_knn_op = {
    .signature =
        "open3dlike::index_knn(Handle(Index) index, Tensor queries, int k, "
        "float max_distance=inf, Tensor? row_splits=None, str nan_policy='raise', " METRIC_OPTIONS
        ") -> (Tensor indices, Tensor distances)",
    .contract = QUERY_CONTRACT "k: >= 1\n"
                               "max_distance: >= 0\n"
                               "-> indices: i64[Q, k] in [-1, N)\n"
                               "-> distances: T[Q, k]\n",
    .doc = "Find the k nearest points of each query in an index.\n" QUERY_DOC
           "@param k How many neighbours to find.\n"
           "@param max_distance Leave out points that are further away.\n"
           "@return indices Nearest first, ties by lower index, padded with -1.\n"
           "@return distances Padded with inf.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_knn(index, [0, 0], 4).distances\n"
           "array([[ 0.,  1.,  5., inf]])\n",
    .run = index_knn,
    .names = index_knn_names,
    .choices = {nan_policy_choices, norm_choices},
};

O3L_NAMES(index_radius,
          (index, queries, radius, max_neighbors, sort, return_distances, row_splits, nan_policy,
           metric, squared),
          (indices, row_splits, distances));

static int index_radius(o3l_call *call)
{
    struct index_radius_args args = index_radius_args(call);
    struct index *index = args.index->handle;
    bool is_capped = args.max_neighbors->kind != O3L_KIND_NONE;
    struct search_request request = index_request(
        args.metric, args.squared, is_capped ? args.max_neighbors->integer : EVERY_POINT, INFINITY);
    request.is_sorted = is_capped || args.sort->integer;
    struct search search;
    struct search_output output = {.index_dtype = O3L_I64,
                                   .distance_dtype = index->dtype,
                                   .has_distances = args.return_distances->integer,
                                   .indices_result = O3L_RESULT(index_radius, indices),
                                   .distances_result = O3L_RESULT(index_radius, distances)};
    return start_query(call, &search, index, args.queries->array, args.radius->array,
                       args.row_splits->array, request) ||
           start_ragged_output(call, &output, &search, O3L_RESULT(index_radius, row_splits)) ||
           find_neighbors(call, &search, &output);
}

const o3l_op index_radius_op = {
    .signature = "open3dlike::index_radius(Handle(Index) index, Tensor queries, Tensor radius, "
                 "int? max_neighbors=None, bool sort=False, bool return_distances=False, "
                 "Tensor? row_splits=None, str nan_policy='raise', " METRIC_OPTIONS
                 ") -> (Tensor indices, Tensor row_splits, Tensor distances)",
    .contract = RADIUS_CONTRACT "max_neighbors: >= 0\n"
                                "-> indices: i64[*E] in [0, N)\n"
                                "-> row_splits: splits[Q] of E\n"
                                "-> distances: T[E] if return_distances else [0]\n"
                                "constant distances in radius\n"
                                "bound E <= Q * min(max_neighbors, N)\n",
    .doc = "Find the points of an index within a radius of each query, or on it.\n" RADIUS_DOC
           "@param max_neighbors Keep only this many of each row: the nearest.\n"
           "@param sort Whether rows must be nearest first, with ties by lower index.\n"
           "@param return_distances Whether to fill `distances`.\n"
           "@return indices The neighbours of all queries, row after row.\n"
           "@return row_splits Query i owns the entries from splits[i] up to splits[i + 1].\n"
           "@return distances One for each index.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_radius(index, [0, 0], 5, sort=True).indices\n"
           "array([0, 2, 1])\n",
    .run = index_radius,
    .names = index_radius_names,
    .choices = {nan_policy_choices, norm_choices},
};

O3L_NAMES(index_count, (index, queries, radius, row_splits, nan_policy, metric, squared), (out));

static int index_count(o3l_call *call)
{
    struct index_count_args args = index_count_args(call);
    struct search search;
    if (start_query(call, &search, args.index->handle, args.queries->array, args.radius->array,
                    args.row_splits->array,
                    index_request(args.metric, args.squared, EVERY_POINT, INFINITY)))
        return O3L_FAILED;
    o3l_array *counts =
        o3l_output_1d(call, O3L_RESULT(index_count, out), O3L_I64, search.layout.queries.count);
    return !counts ||
           find_neighbors(call, &search,
                          &(struct search_output){.form = ROW_LENGTHS, .lengths = counts->data});
}

const o3l_op index_count_op = {
    .signature = "open3dlike::index_count(Handle(Index) index, Tensor queries, Tensor radius, "
                 "Tensor? row_splits=None, str nan_policy='raise', " METRIC_OPTIONS ") -> Tensor",
    .contract = RADIUS_CONTRACT "-> out: i64[Q]\n",
    .doc = "Count the points of an index within a radius of each query, or on it.\n" RADIUS_DOC
           "@return out The count of each query.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_count(index, [[0, 0], [9, 9]], 1)\n"
           "array([2, 0])\n",
    .run = index_count,
    .names = index_count_names,
    .choices = {nan_policy_choices, norm_choices},
};

/* Turns the rows of a search among the points themselves into pairs (lower, row), in place. A row
 * with c lower neighbours makes 2 c values. Its own entries give room for half of them, and its
 * entries in the earlier rows, which made no pair, for the rest. Each earlier row that is not empty
 * also held itself, which leaves room to write a pair before knowing whether it counts. */
static int keep_each_pair_once(o3l_call *call, o3l_array *rows, const int64_t *splits,
                               int64_t count)
{
    int64_t *values = rows->data, *next = values, work = 0;
    for (int64_t row = 0; row < count; row++) {
        int64_t begin = splits[row], end = splits[row + 1];
        if (begin == 0) /* No earlier row has any neighbour. */
            continue;
        for (int64_t i = begin; i < end; i++) {
            int64_t other = values[i];
            next[0] = other;
            next[1] = row;
            next += other < row ? 2 : 0;
        }
        if (o3l_poll_after(call, &work, end - begin + 1) != O3L_OK)
            return O3L_FAILED;
    }
    return o3l_shrink(call, rows, next - values);
}

O3L_NAMES(index_pairs, (index, radius, metric, squared), (out));

static int index_pairs(o3l_call *call)
{
    struct index_pairs_args args = index_pairs_args(call);
    struct index *index = args.index->handle;
    struct search search;
    struct search_output output = {.form = RAGGED_ROWS,
                                   .row_splits =
                                       o3l_scratch(call, index->shape[0] + 1, sizeof(int64_t)),
                                   .index_dtype = O3L_I64,
                                   .indices_result = O3L_RESULT(index_pairs, out),
                                   .distances_result = -1};
    return !output.row_splits ||
           start_search(call, &search, (struct search_arguments){.index = index},
                        index_request(args.metric, args.squared, EVERY_POINT, args.radius->real)) ||
           find_neighbors(call, &search, &output) ||
           keep_each_pair_once(call, output.indices, output.row_splits, index->shape[0]);
}

const o3l_op index_pairs_op = {
    .signature =
        "open3dlike::index_pairs(Handle(Index) index, float radius, " METRIC_OPTIONS ") -> Tensor",
    .contract = INDEX_CONTRACT NORM_CONTRACT "radius: >= 0\n"
                                             "-> out: i64[*E] in [0, N)\n",
    .doc = "Find each pair of an index's own points that lie within a radius, or on it.\n"
           "@param index From `index_build`.\n"
           "@param radius The greatest distance.\n" METRIC_DOC
           "@return out Pair after pair, each with its lower index first.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_pairs(index, 1)\n"
           "array([0, 2])\n",
    .run = index_pairs,
    .names = index_pairs_names,
    .choices = {norm_choices},
};

O3L_NAMES(nearest_neighbors,
          (points, queries, k, max_distance, row_splits, queries_row_splits, nan_policy, metric),
          (indices, distances));

static int nearest_neighbors(o3l_call *call)
{
    struct nearest_neighbors_args args = nearest_neighbors_args(call);
    struct search search;
    struct search_arguments given = {.points = args.points->array,
                                     .point_splits = args.row_splits->array,
                                     .queries = args.queries->array,
                                     .query_splits = args.queries_row_splits->array};
    return start_search(call, &search, given,
                        norm_request(args.metric, args.k->integer, args.max_distance->real)) ||
           output_nearest(call, &search, given.points->dtype,
                          O3L_RESULT(nearest_neighbors, indices),
                          O3L_RESULT(nearest_neighbors, distances));
}

const o3l_op nearest_neighbors_op = {
    .signature =
        "open3dlike::nearest_neighbors(Tensor points, Tensor queries, int k, *, "
        "float max_distance=inf, Tensor? row_splits=None, "
        "Tensor? queries_row_splits=None, str nan_policy='raise', str metric='euclidean') -> "
        "(Tensor indices, Tensor distances)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, D] finite unless nan_policy == 'omit'\n"
                "queries: f32 | f64 [Q, D] finite unless nan_policy == 'omit'\n"
                "k: >= 1\n"
                "max_distance: >= 0\n"
                "row_splits: splits[B] of N\n"
                "queries_row_splits: splits[B] of Q\n" NORM_CONTRACT
                "require D >= 1 and D <= 1048576 and N < 2147483648\n"
                "require Q < 2147483648\n"
                "-> indices: i64[Q, k] in [-1, N)\n"
                "-> distances: T[Q, k]\n"
                "gradient points, queries: distances_grad(gradient=grad(distances))\n"
                "constant distances in max_distance\n",
    .doc =
        "Find the k nearest points of each query, in any number of dimensions.\n"
        "\n"
        "This is `Index(points).knn(queries, k)` in one call. The shapes of its results depend "
        "on no values, so it can be traced and compiled. To search one cloud many times, keep "
        "an `Index`.\n"
        "@param points The points to search among.\n"
        "@param queries The positions to search around. If they are float64, so is the search.\n"
        "@param k How many neighbours to find. It may exceed the number of points.\n"
        "@param max_distance Leave out points that are further away.\n"
        "@param row_splits Divides the points into batch items. None is one item.\n"
        "@param queries_row_splits The same for the queries. A query sees only its item's "
        "points.\n" NAN_POLICY_DOC NORM_DOC
        "@return indices Nearest first, with ties by lower index. Short rows end in -1.\n"
        "@return distances Never squared. Short rows end in inf, and an omitted query gets NaN.\n"
        "@see Index, neighbor_graph\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> found = ops.nearest_neighbors([[0, 0], [3, 4], [1, 0]], [[0, 0]], k=4)\n"
        ">>> found.indices, found.distances\n"
        "(array([[ 0,  2,  1, -1]]), array([[ 0.,  1.,  5., inf]]))\n",
    .run = nearest_neighbors,
    .names = nearest_neighbors_names,
    .choices = {nan_policy_choices, norm_choices},
};
