#include <math.h>

#include "core/neighbors/eigen_features.h"

enum { POINTS, K, RADIUS, QUERIES, ROW_SPLITS, QUERIES_ROW_SPLITS };
enum { NORMALS, EIGENVALUES, FEATURES, COUNTS };

static int eigen_features(o3l_call *call)
{
    const o3l_value *const *args = call->args;
    const o3l_array *points = args[POINTS]->array, *splits = args[ROW_SPLITS]->array;
    const o3l_array *queries = args[QUERIES]->array ? args[QUERIES]->array : points;
    int64_t count = queries->shape[0];
    struct search search = {
        .points = points,
        .queries = queries,
        .item_count = splits->size - 1,
        .point_splits = copy_splits(call, splits, points->shape[0]),
        .metric = L2,
        .k = args[K]->integer,
        .radius = args[RADIUS]->kind == O3L_KIND_NONE ? INFINITY : args[RADIUS]->real,
        .include_boundary = true,
        .euclidean = true,
    };
    search.query_splits = args[QUERIES]->array
                              ? copy_splits(call, args[QUERIES_ROW_SPLITS]->array, count)
                              : search.point_splits;
    o3l_array *normals = o3l_output(call, NORMALS, points->dtype, 2, queries->shape);
    o3l_array *eigenvalues = o3l_output(call, EIGENVALUES, points->dtype, 2, queries->shape);
    o3l_array *features = o3l_output(call, FEATURES, points->dtype, 2, (int64_t[]){count, 4});
    o3l_array *counts = o3l_output_1d(call, COUNTS, O3L_I64, count);
    if (!search.point_splits || !search.query_splits || !normals || !eigenvalues || !features ||
        !counts)
        return O3L_FAILED;
    struct eigen_features results = {normals->data, eigenvalues->data, features->data,
                                     counts->data};
    return count ? PICK_VARIANT(search_eigen_features, call, points->dtype)(call, &search, &results)
                 : O3L_OK;
}

const o3l_op eigen_features_op = {
    .signature = "open3dlike::eigen_features(Tensor points, int? k=None, float? radius=None, "
                 "Tensor? queries=None, Tensor? row_splits=None, Tensor? queries_row_splits=None) "
                 "-> (Tensor normals, Tensor eigenvalues, Tensor features, Tensor counts)",
    .contract = "T: f32 | f64\n"
                "points: T[N, 3] finite\n"
                "k: >= 1\n"
                "radius: T >= 0\n"
                "queries: T[Q, 3] finite\n"
                "row_splits: splits[B] of N\n"
                "queries_row_splits: splits[B] of Q\n"
                "require given(k) or given(radius)\n"
                "require given(queries) or not given(queries_row_splits)\n"
                "require N < 2147483648\n"
                "require Q < 2147483648\n"
                "-> normals: T[Q, 3] if given(queries) else [N, 3]\n"
                "-> eigenvalues: T[Q, 3] if given(queries) else [N, 3]\n"
                "-> features: T[Q, 4] if given(queries) else [N, 4]\n"
                "-> counts: i64[Q] if given(queries) else [N]\n",
    .doc = "Find the normal and the local shape around each point.\n"
           "\n"
           "They come from the covariance of the neighbours, divided by their count. A point is "
           "its own neighbour. With fewer than 3 neighbours, or all in one place, the normal and "
           "the features are NaN. No neighbour lists are stored, and coordinates far from the "
           "origin cost no accuracy.\n"
           "@param points The points to search among.\n"
           "@param k Take the k nearest points. Ties go to the lower index.\n"
           "@param radius Take only points up to this far away. Give `k`, `radius` or both.\n"
           "@param queries The positions to describe. None is the points themselves.\n"
           "@param row_splits Divides the points into batch items. None is one item.\n"
           "@param queries_row_splits The same for `queries`, if they are given.\n"
           "@return normals The unit eigenvector of the least eigenvalue, with z >= 0.\n"
           "@return eigenvalues l1 >= l2 >= l3 >= 0. Zeros without neighbours.\n"
           "@return features Linearity (l1 - l2) / l1, planarity (l2 - l3) / l1, scattering "
           "l3 / l1, and verticality 1 - z of the normal.\n"
           "@return counts The number of neighbours.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> wall = [[0, 0, 0], [0, 4, 0], [0, 0, 2], [0, 4, 2]]\n"
           ">>> shape = ops.eigen_features(wall, k=4)\n"
           ">>> shape.normals[0], shape.eigenvalues[0]\n"
           "(array([1., 0., 0.]), array([4., 1., 0.]))\n"
           ">>> shape.features[0]\n"
           "array([0.75, 0.25, 0.  , 1.  ])\n",
    .run = eigen_features,
};
