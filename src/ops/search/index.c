/* The ops behind open3dlike.Index. */
#include "index.h"

#include <stdlib.h>
#include <string.h>

enum { INDEX, QUERIES, K = 2, RADIUS = 2 };
enum { ROWS_PER_TASK = 1 << 15 };

/* Rows of at least LEAST_DIMS coordinates. */
struct rows {
    const o3l_array *given;
    int64_t given_dims, shape[2];
    o3l_array array;
};

static inline void pad_with_zeros(const struct rows *rows, int64_t begin, int64_t end, size_t item)
{
    const char *from = (const char *)rows->given->data + begin * rows->given_dims * item;
    char *to = (char *)rows->array.data + begin * LEAST_DIMS * item;
    memset(to, 0, (size_t)(end - begin) * LEAST_DIMS * item);
    for (int64_t i = 0, dims = rows->given_dims; i < end - begin; i++) {
        memcpy(to + i * LEAST_DIMS * item, from + i * dims * item, item);
        if (dims == 2)
            memcpy(to + (i * LEAST_DIMS + 1) * item, from + (i * dims + 1) * item, item);
    }
}

static int pad_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct rows *rows = context;
    if (rows->array.dtype == O3L_F32)
        pad_with_zeros(rows, begin, end, sizeof(float));
    else
        pad_with_zeros(rows, begin, end, sizeof(double));
    return O3L_OK;
}

static int read_rows(o3l_call *call, struct rows *rows, const o3l_array *given)
{
    int64_t dims = given->shape[given->rank - 1], count = given->size / dims;
    *rows = (struct rows){given, dims, {count, dims < LEAST_DIMS ? LEAST_DIMS : dims}, *given};
    rows->array.rank = 2;
    rows->array.shape = rows->shape;
    rows->array.size = count * rows->shape[1];
    if (dims >= LEAST_DIMS)
        return O3L_OK;
    if (!(rows->array.data = o3l_scratch(call, rows->array.size, o3l_item_bytes(given->dtype))))
        return O3L_FAILED;
    return o3l_parallel_for(call, count, ROWS_PER_TASK, pad_rows, rows);
}

static void destroy_index(void *state)
{
    struct index *index = state;
    free(index->splits);
    free(index->forest);
    free(index->columns);
    free(index->nodes);
    free(index);
}

static int index_build(o3l_call *call)
{
    const o3l_array *points = call->args[0]->array, *given_splits = call->args[1]->array;
    const int64_t *splits = copy_splits(call, given_splits, points->shape[0]);
    struct rows rows;
    if (!splits || read_rows(call, &rows, points) != O3L_OK)
        return O3L_FAILED;
    struct index *index = malloc(sizeof *index);
    if (!index)
        return o3l_fail(call, O3L_NO_MEMORY, "no memory for an index");
    size_t split_bytes = (size_t)given_splits->size * sizeof *splits;
    *index = (struct index){.dtype = points->dtype,
                            .shape = {points->shape[0], points->shape[1]},
                            .item_count = given_splits->size - 1,
                            .splits = malloc(split_bytes)};
    if (o3l_emit_handle(call, 0, index, destroy_index) != O3L_OK)
        return O3L_FAILED;
    if (!index->splits)
        return o3l_fail(call, O3L_NO_MEMORY, "no memory for the row splits of an index");
    memcpy(index->splits, splits, split_bytes);
    return PICK_VARIANT(build_index, call, index->dtype)(call, index, &rows.array);
}

#define INDEX_CONTRACT "T: f32 | f64\nindex: T[N, D, B]\ninternal\n"
#define INDEX_EXAMPLE                                                                              \
    "@example\n"                                                                                   \
    ">>> from open3dlike import ops\n"                                                             \
    ">>> index = ops._internal.index_build([[0, 0], [3, 4], [1, 0]])\n"

const o3l_op index_build_op = {
    .signature = "open3dlike::index_build(Tensor points, Tensor? row_splits=None) -> "
                 "Handle(Index) index",
    .contract = "T: f32 | f64\n"
                "points: T[N, D] finite\n"
                "row_splits: splits[B] of N\n"
                "require D >= 1 and D <= 1048576 and N < 2147483648\n"
                "-> index: T[N, D, B]\n"
                "internal\n",
    .doc = "Build a search index that holds a copy of the points.\n"
           "@param points The points to search among.\n"
           "@param row_splits Divides the points into batch items. None is one item.\n"
           "@return index What the other ops of an index take.\n" INDEX_EXAMPLE,
    .run = index_build,
};

static int index_points(o3l_call *call)
{
    const struct index *index = call->args[INDEX]->handle;
    o3l_array *points = o3l_output(call, 0, index->dtype, 2, index->shape);
    o3l_array *splits = o3l_output_1d(call, 1, O3L_I64, index->item_count + 1);
    if (!points || !splits)
        return O3L_FAILED;
    memcpy(splits->data, index->splits, (size_t)splits->size * sizeof *index->splits);
    return PICK_VARIANT(unpack_index, call, index->dtype)(call, index, points->data);
}

const o3l_op index_points_op = {
    .signature =
        "open3dlike::index_points(Handle(Index) index) -> (Tensor points, Tensor row_splits)",
    .contract = INDEX_CONTRACT "-> points: T[N, D]\n"
                               "-> row_splits: splits[B] of N\n",
    .doc = "Give back what an index was built from.\n"
           "@param index From `index_build`.\n"
           "@return points In their first order.\n"
           "@return row_splits Divides the points into batch items.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_points(index).points[1]\n"
           "array([3., 4.])\n",
    .run = index_points,
};

struct query {
    struct search search;
    o3l_array points; /* Only a shape and a dtype. */
    struct rows queries;
};

/* The row splits are the last argument. For a query of shape (D,), the contract knows no Q, so it
 * neither compares them with that nor makes them up. */
static const int64_t *read_query_splits(o3l_call *call, int64_t item_count, int64_t query_count)
{
    static const int64_t single_query[] = {0, 1};
    const o3l_array *splits = call->args[call->arg_count - 1]->array;
    if (!splits && item_count == 1)
        return single_query;
    if (splits && ((const int64_t *)splits->data)[item_count] == query_count)
        return copy_splits(call, splits, query_count);
    o3l_fail(call, O3L_BAD_VALUE,
             "row_splits: must be %lld values that ascend from 0 to %lld, the number of queries",
             (long long)item_count + 1, (long long)query_count);
    return NULL;
}

static int start_query(o3l_call *call, struct query *query)
{
    const struct index *index = call->args[INDEX]->handle;
    if (read_rows(call, &query->queries, call->args[QUERIES]->array) != O3L_OK)
        return O3L_FAILED;
    query->points = (o3l_array){.shape = index->shape, .rank = 2, .dtype = index->dtype};
    query->search = (struct search){
        .points = &query->points,
        .queries = &query->queries.array,
        .forest = index->forest,
        .item_count = index->item_count,
        .point_splits = index->splits,
        .query_splits = read_query_splits(call, index->item_count, query->queries.shape[0]),
        .metric = L2,
        .index_dtype = O3L_I64,
        .include_boundary = true,
        .euclidean = true,
    };
    return query->search.query_splits ? O3L_OK : O3L_FAILED;
}

static int start_radius_query(o3l_call *call, struct query *query)
{
    const o3l_array *radius = call->args[RADIUS]->array;
    if (call->args[QUERIES]->array->rank == 1 && radius->size != 1) {
        o3l_fail(call, O3L_BAD_VALUE, "radius: invalid shape (%lld,) for a single query",
                 (long long)radius->size);
        return O3L_FAILED;
    }
    if (start_query(call, query) != O3L_OK)
        return O3L_FAILED;
    if (radius->rank)
        query->search.radii = radius->data;
    else if (radius->dtype == O3L_F32)
        query->search.radius = *(const float *)radius->data;
    else
        query->search.radius = *(const double *)radius->data;
    return O3L_OK;
}

#define QUERY_CONTRACT                                                                             \
    INDEX_CONTRACT "queries: T[Q, D] | [D] setting finite\n"                                       \
                   "row_splits: splits[B] of Q\n"                                                  \
                   "require Q < 2147483648\n"
#define QUERY_DOC                                                                                  \
    "@param index From `index_build`.\n"                                                           \
    "@param queries The positions to search around, or a single one.\n"                            \
    "@param row_splits Divides the queries into the index's batch items.\n"
#define RADIUS_CONTRACT QUERY_CONTRACT "radius: T[] | [Q] setting >= 0\n"
#define RADIUS_DOC QUERY_DOC "@param radius One for all queries, or one for each.\n"

static int index_knn(o3l_call *call)
{
    enum { MAX_DISTANCE = 3 };
    struct query query;
    struct search *search = &query.search;
    if (start_query(call, &query) != O3L_OK)
        return O3L_FAILED;
    search->k = call->args[K]->integer;
    search->radius = call->args[MAX_DISTANCE]->real;
    search->return_distances = true;
    int64_t shape[] = {query.queries.shape[0], search->k};
    if (!(search->indices = o3l_output(call, 0, O3L_I64, 2, shape)) ||
        !(search->distances = o3l_output(call, 1, query.points.dtype, 2, shape)))
        return O3L_FAILED;
    return shape[0] ? PICK_VARIANT(find_padded, call, query.points.dtype)(call, search) : O3L_OK;
}

const o3l_op index_knn_op = {
    .signature = "open3dlike::index_knn(Handle(Index) index, Tensor queries, int k, "
                 "float max_distance=inf, Tensor? row_splits=None) -> "
                 "(Tensor indices, Tensor distances)",
    .contract = QUERY_CONTRACT "k: >= 1\n"
                               "max_distance: T >= 0\n"
                               "-> indices: i64[Q, k] in [-1, N)\n"
                               "-> distances: T[Q, k]\n",
    .doc = "Find the k nearest points of each query in an index.\n" QUERY_DOC
           "@param k How many neighbours to find.\n"
           "@param max_distance Leave out points that are further away.\n"
           "@return indices Nearest first, ties by lower index, padded with -1.\n"
           "@return distances Euclidean, padded with inf.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_knn(index, [0, 0], 4).distances\n"
           "array([[ 0.,  1.,  5., inf]])\n",
    .run = index_knn,
};

static int index_radius(o3l_call *call)
{
    enum { MAX_NEIGHBORS = 3, SORT, RETURN_DISTANCES };
    struct query query;
    struct search *search = &query.search;
    if (start_radius_query(call, &query) != O3L_OK)
        return O3L_FAILED;
    o3l_array *splits = o3l_output_1d(call, 1, O3L_I64, query.queries.shape[0] + 1);
    if (!splits)
        return O3L_FAILED;
    bool is_capped = call->args[MAX_NEIGHBORS]->kind != O3L_KIND_NONE;
    search->row_splits = splits->data;
    search->distances_result = 2;
    search->k = is_capped ? call->args[MAX_NEIGHBORS]->integer : INT64_MAX;
    search->return_distances = call->args[RETURN_DISTANCES]->integer;
    return is_capped || call->args[SORT]->integer
               ? PICK_VARIANT(find_sorted, call, query.points.dtype)(call, search)
               : PICK_VARIANT(find_within, call, query.points.dtype)(call, search);
}

const o3l_op index_radius_op = {
    .signature = "open3dlike::index_radius(Handle(Index) index, Tensor queries, Tensor radius, "
                 "int? max_neighbors=None, bool sort=False, bool return_distances=False, "
                 "Tensor? row_splits=None) -> (Tensor indices, Tensor row_splits, "
                 "Tensor distances)",
    .contract = RADIUS_CONTRACT "max_neighbors: >= 0\n"
                                "-> indices: i64[*E] in [0, N)\n"
                                "-> row_splits: splits[Q] of E\n"
                                "-> distances: T[E] if return_distances else [0]\n",
    .doc = "Find the points of an index within a radius of each query, or on it.\n" RADIUS_DOC
           "@param max_neighbors Keep only this many of each row: the nearest.\n"
           "@param sort Whether rows must be nearest first, with ties by lower index.\n"
           "@param return_distances Whether to fill `distances`.\n"
           "@return indices The neighbours of all queries, row after row.\n"
           "@return row_splits Query i owns the entries from splits[i] up to splits[i + 1].\n"
           "@return distances Euclidean.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_radius(index, [0, 0], 5, sort=True).indices\n"
           "array([0, 2, 1])\n",
    .run = index_radius,
};

static int index_count(o3l_call *call)
{
    struct query query;
    if (start_radius_query(call, &query) != O3L_OK ||
        !(query.search.indices = o3l_output_1d(call, 0, O3L_I64, query.queries.shape[0])))
        return O3L_FAILED;
    return PICK_VARIANT(find_counts, call, query.points.dtype)(call, &query.search);
}

const o3l_op index_count_op = {
    .signature = "open3dlike::index_count(Handle(Index) index, Tensor queries, Tensor radius, "
                 "Tensor? row_splits=None) -> Tensor",
    .contract = RADIUS_CONTRACT "-> out: i64[Q]\n",
    .doc = "Count the points of an index within a radius of each query, or on it.\n" RADIUS_DOC
           "@return out The count of each query.\n" INDEX_EXAMPLE
           ">>> ops._internal.index_count(index, [[0, 0], [9, 9]], 1)\n"
           "array([2, 0])\n",
    .run = index_count,
};
