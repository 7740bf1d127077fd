/* The ball queries of the stand-in for pointops. */
#include <math.h>

#include "find_shell.h"

O3L_NAMES(search_shell,
          (points, queries, k, min_radius, max_radius, core_radius, priorities, row_splits,
           queries_row_splits),
          (indices, distances));

static int search_shell(o3l_call *call)
{
    struct search_shell_args args = search_shell_args(call);
    const o3l_array *points = args.points->array, *queries = args.queries->array;
    struct shell shell = {
        .min_radius = args.min_radius->real,
        .max_radius = args.max_radius->real,
        .core_radius = args.core_radius->real,
        .priorities = args.priorities->array ? args.priorities->array->data : NULL,
    };
    struct search search;
    struct search_output output;
    struct search_arguments given = {.points = points,
                                     .point_splits = args.row_splits->array,
                                     .queries = queries,
                                     .query_splits = args.queries_row_splits->array};
    struct search_request request = nearest_request(L2, args.k->integer);
    request.radius = fmax(shell.max_radius, shell.core_radius);
    return start_search(call, &search, given, request) ||
           start_padded_output(call, &output, &search, points->dtype,
                               O3L_RESULT(search_shell, indices),
                               O3L_RESULT(search_shell, distances)) ||
           PICK_VARIANT(find_shell, call, points->dtype)(call, &search, &shell, &output);
}

const o3l_op search_shell_op = {
    .signature = "open3dlike::search_shell(Tensor points, Tensor queries, int k, float min_radius, "
                 "float max_radius, *, float core_radius=0.0, Tensor? priorities=None, "
                 "Tensor? row_splits=None, Tensor? queries_row_splits=None) -> "
                 "(Tensor indices, Tensor distances)",
    .contract = "T: f32 | f64\n"
                "points: T[N, 3]\n"
                "queries: T[Q, 3]\n"
                "k: >= 0\n"
                "min_radius: T >= 0\n"
                "max_radius: T >= 0\n"
                "core_radius: T >= 0\n"
                "priorities: i64[N]\n"
                "row_splits: splits[B] of N\n"
                "queries_row_splits: splits[B] of Q\n"
                "require N < 2147483648 and Q < 2147483648\n"
                "internal\n"
                "-> indices: i64[Q, k] in [-1, N)\n"
                "-> distances: T[Q, k]\n",
    .doc = "Sample the points between two radii around each query.\n"
           "\n"
           "They come nearest first. Of n > k, it keeps the ranks floor(i * n / k). A row with a "
           "NaN or infinite coordinate has no neighbours and is nobody's.\n"
           "@param points The points to search among.\n"
           "@param queries The positions to search around.\n"
           "@param k The length of a row.\n"
           "@param min_radius Take only points at least this far away.\n"
           "@param max_radius Take only points closer than this.\n"
           "@param core_radius Points up to this distance count whatever the other radii.\n"
           "@param priorities Keep the k points with the lowest of these instead, in that order.\n"
           "@param row_splits Divides the points into batch items. None is one item.\n"
           "@param queries_row_splits The same for the queries.\n"
           "@return indices Rows of `points`, padded with -1.\n"
           "@return distances Squared, and padded with inf.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0]]\n"
           ">>> ops._internal.search_shell(points, points[:1], 3, 2, 3).indices\n"
           "array([[ 0,  2, -1]])\n",
    .run = search_shell,
    .names = search_shell_names,
};
