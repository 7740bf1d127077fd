/* The ball queries of the stand-in for pointops. */
#include "core/segments/segments.h"
#include "find_shell.h"

O3L_NAMES(search_shell,
          (points, queries, k, min_radius, max_radius, core_radius, seed, row_splits,
           queries_row_splits),
          (indices, distances));

static int search_shell(o3l_call *call)
{
    struct search_shell_args args = search_shell_args(call);
    const o3l_array *points = args.points->array, *queries = args.queries->array;
    const o3l_array *seed = args.seed->array;
    struct first_within shell = {
        .points = points,
        .queries = queries,
        .item_count = args.row_splits->array->size - 1,
        .point_splits = copy_row_splits(call, args.row_splits->array, points->shape[0]),
        .query_splits = copy_row_splits(call, args.queries_row_splits->array, queries->shape[0]),
        .radius = args.max_radius->real,
        .is_shell = true,
        .min_radius = args.min_radius->real,
        .core_radius = args.core_radius->real,
        .k = args.k->integer,
    };
    int64_t shape[] = {queries->shape[0], shell.k};
    o3l_array *indices, *distances;
    if (!shell.point_splits || !shell.query_splits ||
        !(indices = o3l_output(call, O3L_RESULT(search_shell, indices), O3L_I64, 2, shape)) ||
        !(distances =
              o3l_output(call, O3L_RESULT(search_shell, distances), points->dtype, 2, shape)))
        return O3L_FAILED;
    struct shell_sample sample = {.shell = shell,
                                  .is_random = seed != NULL,
                                  .seed = seed ? *(const uint64_t *)seed->data : 0,
                                  .indices = indices->data,
                                  .distances = distances->data};
    return PICK_VARIANT(find_shell, call, points->dtype)(call, &sample);
}

const o3l_op search_shell_op = {
    .signature = "open3dlike::search_shell(Tensor points, Tensor queries, int k, float min_radius, "
                 "float max_radius, *, float core_radius=0.0, Tensor? seed=None, "
                 "Tensor? row_splits=None, Tensor? queries_row_splits=None) -> "
                 "(Tensor indices, Tensor distances)",
    .contract = "T: f32 | f64\n"
                "points: T[N, 3]\n"
                "queries: T[Q, 3]\n"
                "k: >= 0\n"
                "min_radius: T >= 0\n"
                "max_radius: T >= 0\n"
                "core_radius: T >= 0\n"
                "seed: i64[]\n"
                "row_splits: splits[B] of N\n"
                "queries_row_splits: splits[B] of Q\n"
                "require N < 2147483648 and Q < 2147483648\n"
                "internal\n"
                "-> indices: i64[Q, k] in [-1, N)\n"
                "-> distances: T[Q, k]\n",
    .doc = "Sample the points between two radii around each query.\n"
           "\n"
           "As in pointops, they are listed by index, and reordered by the second half of a "
           "heapsort on their distances. Of n > k, it keeps the places floor(i * n / k). Of more "
           "than 2048, it keeps those that the seed 0 gives. A row with a NaN or infinite "
           "coordinate has no neighbours and is nobody's.\n"
           "@param points The points to search among.\n"
           "@param queries The positions to search around.\n"
           "@param k The length of a row.\n"
           "@param min_radius Take only points at least this far away.\n"
           "@param max_radius Take only points closer than this.\n"
           "@param core_radius Points up to this distance count whatever the other radii.\n"
           "@param seed Keep the first k in one random order of the item instead.\n"
           "@param row_splits Divides the points into batch items. None is one item.\n"
           "@param queries_row_splits The same for the queries.\n"
           "@return indices Rows of `points`, padded with -1.\n"
           "@return distances Squared, and padded with inf.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0]]\n"
           ">>> ops._internal.search_shell(points, points[:1], 3, 2, 3).indices\n"
           "array([[ 2,  0, -1]])\n",
    .run = search_shell,
    .names = search_shell_names,
};
