/* Neighbours as edges, in any dimension, and the forms of it that the stand-in packages need. */
#include <math.h>

#include "core/arrays.h"
#include "core/nan_policy.h"
#include "core/neighbors/coordinates.h"
#include "core/neighbors/first_within.h"
#include "core/neighbors/output.h"
#include "graph.h"

/* Up to this cap, room for full rows costs less than counting them first. */
enum { MOST_UNCOUNTED = 64, EDGE_BYTES = 2 * sizeof(int64_t), ENTRIES_PER_TASK = 1 << 15 };

O3L_CHOICES(graph_metric, GRAPH_L1, GRAPH_L2, GRAPH_COSINE);
O3L_CHOICES(keep, KEEP_NEAREST, KEEP_FIRST);
O3L_CHOICES(same_index, SAME_INDEX_KEEP, SAME_INDEX_SKIP, SAME_INDEX_DROP);

/* Either of k and the radius may be None. */
static struct search_request graph_request(enum metric metric, o3l_argument k, o3l_argument radius)
{
    struct search_request request = k->kind == O3L_KIND_NONE ? within_request(metric, INFINITY)
                                                             : nearest_request(metric, k->integer);
    if (radius->kind != O3L_KIND_NONE)
        request.radius = radius->real;
    return request;
}

/* The other packages leave out the boundary. */
static int start_stand_in(o3l_call *call, struct search *search, struct search_arguments given,
                          o3l_argument metric, o3l_argument k, o3l_argument radius)
{
    struct search_request request = graph_request(metric->choice == GRAPH_L1 ? L1 : L2, k, radius);
    request.exclude_boundary = radius->kind != O3L_KIND_NONE;
    given.unit_length = metric->choice == GRAPH_COSINE;
    return start_search(call, search, given, request);
}

static int find_nearest_rows(o3l_call *call, const struct search *search, struct graph_rows *rows)
{
    struct search_output output = {.form = RAGGED_ROWS,
                                   .row_splits =
                                       o3l_scratch(call, rows->query_count + 1, sizeof(int64_t)),
                                   .index_dtype = O3L_I32,
                                   .may_pad = true,
                                   .in_scratch = true,
                                   .later_entry_bytes = EDGE_BYTES};
    if (!output.row_splits || find_neighbors(call, search, &output) != O3L_OK)
        return O3L_FAILED;
    rows->indices = output.indices->data;
    rows->splits = output.row_splits;
    return O3L_OK;
}

/* The values of the rows as an array, whose shape is kept in `shape`. */
static o3l_array array_of(const struct search_layout *layout, struct search_rows rows,
                          int64_t shape[2])
{
    shape[0] = rows.count;
    shape[1] = layout->dims;
    return (o3l_array){.data = (void *)rows.values,
                       .shape = shape,
                       .size = rows.count * layout->dims,
                       .rank = 2,
                       .dtype = layout->dtype};
}

static int find_first_rows(o3l_call *call, const struct search *search, bool skip_same_index,
                           struct graph_rows *rows)
{
    int64_t count = rows->query_count;
    const struct search_layout *layout = &search->layout;
    int64_t shapes[2][2];
    o3l_array points = array_of(layout, layout->points, shapes[0]);
    o3l_array queries = array_of(layout, layout->queries, shapes[1]);
    struct first_within first = {.points = &points,
                                 .queries = &queries,
                                 .point_splits = layout->points.splits,
                                 .query_splits = layout->queries.splits,
                                 .item_count = layout->item_count,
                                 .radius = search->request.radius,
                                 .k = smaller(search->request.k, larger(largest_item(layout), 1)),
                                 .skip_same_index = skip_same_index};
    first_within_kernel *find = PICK_VARIANT(find_first_within, call, first.points->dtype);
    if (!(first.counts = o3l_scratch(call, count, sizeof(int32_t))))
        return O3L_FAILED;
    int64_t entries = count * first.k;
    if (first.k > MOST_UNCOUNTED) {
        int64_t *splits = o3l_scratch(call, count + 1, sizeof *splits);
        if (!splits || find(call, &first) || widen_indices(call, splits + 1, first.counts, count) ||
            prefix_sum(call, splits, count))
            return O3L_FAILED;
        first.row_splits = splits;
        entries = splits[count];
    }
    if (!(first.rows = o3l_scratch(call, entries, sizeof(int32_t))))
        return O3L_FAILED;
    rows->indices = first.rows;
    rows->splits = first.row_splits;
    rows->width = first.k;
    rows->counts = first.counts;
    return find(call, &first);
}

static int output_graph(o3l_call *call, struct search *search, enum keep keep,
                        enum same_index same_index, bool query_first, int result)
{
    struct graph_rows rows = {.query_count = search->layout.queries.count,
                              .drop_same_index = same_index != SAME_INDEX_KEEP,
                              .most = search->request.k,
                              .query_first = query_first};
    if (keep == KEEP_NEAREST && same_index == SAME_INDEX_SKIP && search->request.is_sorted)
        search->request.k = smaller(search->request.k, largest_item(&search->layout)) + 1;
    if (keep == KEEP_FIRST ? find_first_rows(call, search, same_index == SAME_INDEX_SKIP, &rows)
                           : find_nearest_rows(call, search, &rows))
        return O3L_FAILED;
    return PICK_VARIANT(output_edges, call, O3L_I32)(call, &rows, result);
}

O3L_NAMES(neighbor_graph,
          (points, k, radius, queries, loop, row_splits, queries_row_splits, nan_policy), (edges));

static int neighbor_graph(o3l_call *call)
{
    struct neighbor_graph_args args = neighbor_graph_args(call);
    const o3l_array *queries = args.queries->array;
    struct search search;
    struct search_arguments given = {.points = args.points->array,
                                     .point_splits = args.row_splits->array,
                                     .queries = queries,
                                     .query_splits = args.queries_row_splits->array};
    struct search_request request = graph_request(L2, args.k, args.radius);
    request.take_roots = args.radius->kind != O3L_KIND_NONE;
    if (start_search(call, &search, given, request) != O3L_OK)
        return O3L_FAILED;
    return output_graph(call, &search, KEEP_NEAREST,
                        queries || args.loop->integer ? SAME_INDEX_KEEP : SAME_INDEX_SKIP, false,
                        O3L_RESULT(neighbor_graph, edges));
}

const o3l_op neighbor_graph_op = {
    .signature = "open3dlike::neighbor_graph(Tensor points, int? k=None, float? radius=None, *, "
                 "Tensor? queries=None, bool loop=False, Tensor? row_splits=None, "
                 "Tensor? queries_row_splits=None, str nan_policy='raise') -> Tensor edges",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, D] finite unless nan_policy == 'omit'\n"
                "k: >= 1\n"
                "radius: T >= 0\n"
                "queries: T[Q, D] finite unless nan_policy == 'omit'\n"
                "row_splits: splits[B] of N\n"
                "queries_row_splits: splits[B] of Q\n"
                "require given(k) or given(radius)\n"
                "require given(queries) or not given(queries_row_splits)\n"
                "require D >= 1 and D <= 1048576 and N < 2147483648\n"
                "require Q < 2147483648\n"
                "-> edges: i64[2, *E]\n"
                "bound E <= Q * min(k, N)\n"
                "bound E <= N * min(k, N) if not given(queries)\n",
    .doc = "Connect each point to its neighbours: a k-nearest-neighbour or radius graph.\n"
           "\n"
           "The neighbours are the `k` nearest points, those within `radius`, or the `k` nearest "
           "within it. With `k` they come nearest first, and ties go to the lower index.\n"
           "@param points The points to search among, in any number of dimensions.\n"
           "@param k How many neighbours to take.\n"
           "@param radius Take only points up to this Euclidean distance away.\n"
           "@param queries The positions to search around. None is the points themselves.\n"
           "@param loop Without `queries`, whether a point is its own neighbour. If not, it gets "
           "`k` others, which may be its duplicates.\n"
           "@param row_splits Divides the points into batch items. None is one item.\n"
           "@param queries_row_splits The same for `queries`, if they are given.\n" NAN_POLICY_DOC
           "@return edges PyTorch Geometric's `edge_index`: the neighbour in row 0, and the query, "
           "ascending, in row 1.\n"
           "@see Index, knn_search, eigen_features\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.neighbor_graph([[0, 0], [1, 0], [5, 0]], k=1)\n"
           "array([[1, 0, 1],\n"
           "       [0, 1, 2]])\n",
    .run = neighbor_graph,
    .names = neighbor_graph_names,
    .choices = {nan_policy_choices},
};

#define STAND_IN_CONTRACT                                                                          \
    "T: f32 | f64\n"                                                                               \
    "points: T[N, D]\n"                                                                            \
    "queries: T[Q, D]\n"                                                                           \
    "k: >= 0\n"                                                                                    \
    "radius: T >= 0\n"                                                                             \
    "metric: 'L1' | 'L2' | 'cosine'\n"                                                             \
    "keep: 'nearest' | 'first'\n"                                                                  \
    "row_splits: splits[B] of N\n"                                                                 \
    "queries_row_splits: splits[B] of Q\n"                                                         \
    "require keep == 'nearest' or (given(radius) and metric == 'L2')\n"                            \
    "require D >= 1 and D <= 1048576 and N < 2147483648 and Q < 2147483648\n"                      \
    "internal\n"
#define STAND_IN_DOC                                                                               \
    "\n"                                                                                           \
    "A row with a NaN or infinite coordinate has no neighbours and is nobody's.\n"                 \
    "@param points The points to search among.\n"                                                  \
    "@param queries The positions to search around.\n"                                             \
    "@param k The most neighbours of a query.\n"                                                   \
    "@param radius Take only points closer than this. The boundary is left out.\n"                 \
    "@param metric 'cosine' is L2 between the rows scaled to unit length.\n"                       \
    "@param keep The nearest, in that order if `k` is given, or the lowest indices, ascending.\n"  \
    "@param row_splits Divides the points into batch items. None is one item.\n"                   \
    "@param queries_row_splits The same for the queries.\n"

O3L_NAMES(search_edges,
          (points, queries, k, radius, metric, keep, same_index, query_first, row_splits,
           queries_row_splits),
          (edges));

static int search_edges(o3l_call *call)
{
    struct search_edges_args args = search_edges_args(call);
    struct search_arguments given = {.points = args.points->array,
                                     .point_splits = args.row_splits->array,
                                     .queries = args.queries->array,
                                     .query_splits = args.queries_row_splits->array};
    struct search search;
    return start_stand_in(call, &search, given, args.metric, args.k, args.radius) ||
           output_graph(call, &search, (enum keep)args.keep->choice,
                        (enum same_index)args.same_index->choice, args.query_first->integer,
                        O3L_RESULT(search_edges, edges));
}

const o3l_op search_edges_op = {
    .signature = "open3dlike::search_edges(Tensor points, Tensor queries, int? k=None, "
                 "float? radius=None, *, str metric='L2', str keep='nearest', "
                 "str same_index='keep', bool query_first=False, Tensor? row_splits=None, "
                 "Tensor? queries_row_splits=None) -> Tensor edges",
    .contract = STAND_IN_CONTRACT "same_index: 'keep' | 'skip' | 'drop'\n"
                                  "require given(k) or given(radius)\n"
                                  "-> edges: i64[2, *E]\n"
                                  "bound E <= Q * min(k, N)\n",
    .doc = "Find neighbours as edges, by the rules of other packages.\n" STAND_IN_DOC
           "@param same_index Whether query i keeps point i, skips it before `k` applies, or drops "
           "it afterwards.\n"
           "@param query_first Put the queries in row 0, and the neighbours in row 1.\n"
           "@return edges The neighbour in row 0, and the query, ascending, in row 1.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.search_edges([[0], [3], [2]], [[2]], 2, 9, keep='first')[0]\n"
           "array([0, 1])\n",
    .run = search_edges,
    .names = search_edges_names,
    .choices = {graph_metric_choices, keep_choices, same_index_choices},
};

struct padded_rows {
    const struct search *search;
    const struct graph_rows *found;
    const struct search_output *output;
};

static double squared_distance(const struct search *search, int64_t query, int64_t point)
{
    int64_t dims = search->layout.dims;
    o3l_array points = {.data = (void *)search->layout.points.values,
                        .dtype = search->layout.dtype};
    o3l_array queries = {.data = (void *)search->layout.queries.values, .dtype = points.dtype};
    double sum = 0;
    for (int64_t axis = 0; axis < dims; axis++) {
        double step =
            real_at(&queries, query * dims + axis) - real_at(&points, point * dims + axis);
        sum += step * step;
    }
    return sum;
}

static int pad_first_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct padded_rows *rows = context;
    const struct search *search = rows->search;
    const struct search_output *output = rows->output;
    int64_t *indices = output->indices->data, work = 0;
    for (int64_t place = begin, query = begin / search->request.k, i = begin % search->request.k;
         place < end; place++) {
        double distance = INFINITY;
        indices[place] = -1;
        if (i < rows->found->counts[query]) {
            indices[place] = rows->found->indices[row_start(rows->found, query) + i];
            distance = squared_distance(search, query, indices[place]);
            if (o3l_poll_after(call, &work, search->layout.dims / LEAST_DIMS) != O3L_OK)
                return O3L_FAILED;
        }
        set_real_at(output->distances, place, distance);
        if (++i == search->request.k) {
            i = 0;
            query++;
        }
    }
    return O3L_OK;
}

O3L_NAMES(search_padded, (points, queries, k, radius, metric, keep, row_splits, queries_row_splits),
          (indices, distances));

static int search_padded(o3l_call *call)
{
    struct search_padded_args args = search_padded_args(call);
    struct search_arguments given = {.points = args.points->array,
                                     .point_splits = args.row_splits->array,
                                     .queries = args.queries->array,
                                     .query_splits = args.queries_row_splits->array};
    struct search search;
    struct search_output output;
    if (start_stand_in(call, &search, given, args.metric, args.k, args.radius) ||
        start_padded_output(call, &output, &search, given.points->dtype,
                            O3L_RESULT(search_padded, indices),
                            O3L_RESULT(search_padded, distances)))
        return O3L_FAILED;
    if (args.keep->choice == KEEP_NEAREST)
        return find_neighbors(call, &search, &output);
    struct graph_rows found = {.query_count = given.queries->shape[0]};
    return find_first_rows(call, &search, false, &found) ||
           o3l_parallel_for(call, output.indices->size, ENTRIES_PER_TASK, pad_first_rows,
                            &(struct padded_rows){&search, &found, &output});
}

const o3l_op search_padded_op = {
    .signature = "open3dlike::search_padded(Tensor points, Tensor queries, int k, "
                 "float? radius=None, *, str metric='L2', str keep='nearest', "
                 "Tensor? row_splits=None, Tensor? queries_row_splits=None) -> "
                 "(Tensor indices, Tensor distances)",
    .contract = STAND_IN_CONTRACT "-> indices: i64[Q, k] in [-1, N)\n"
                                  "-> distances: T[Q, k]\n",
    .doc = "Find neighbours in rows of one length, by the rules of other packages.\n" STAND_IN_DOC
           "@return indices Rows of `points`, padded with -1.\n"
           "@return distances Squared, except for L1, and padded with inf.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.search_padded([[0], [3]], [[2]], 3).distances\n"
           "array([[ 1.,  4., inf]])\n",
    .run = search_padded,
    .names = search_padded_names,
    .choices = {graph_metric_choices, keep_choices},
};
