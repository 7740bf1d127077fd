#include <inttypes.h>
#include <math.h>

#include "core/arrays.h"
#include "core/integers.h"
#include "core/nan_policy.h"
#include "core/neighbors/eigen_features.h"

enum { NORMALS_PER_TASK = 1 << 14 };

struct facing {
    const o3l_array *normals, *queries, *viewpoints;
};

/* Adding 0 turns -0 into 0. A normal at a right angle to the view stays as it is. */
static int face_viewpoints(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct facing *facing = context;
    const o3l_array normals = *facing->normals, queries = *facing->queries,
                    viewpoints = *facing->viewpoints;
    for (int64_t first = 3 * begin; first < 3 * end; first += 3) {
        double along = 0;
        for (int64_t axis = 0, view = viewpoints.rank == 1 ? 0 : first; axis < 3; axis++)
            along += real_at(&normals, first + axis) *
                     (real_at(&viewpoints, view + axis) - real_at(&queries, first + axis));
        float sign = along < 0 ? -1 : 1;
        for (int64_t i = first; i < first + 3; i++)
            if (normals.dtype == O3L_F32)
                ((float *)normals.data)[i] = ((float *)normals.data)[i] * sign + 0.0F;
            else
                ((double *)normals.data)[i] = ((double *)normals.data)[i] * sign + 0.0;
    }
    return O3L_OK;
}

O3L_NAMES(eigen_features,
          (points, k, radius, queries, row_splits, queries_row_splits, viewpoint, nan_policy),
          (normals, eigenvalues, features, counts));

static int eigen_features(o3l_call *call)
{
    struct eigen_features_args args = eigen_features_args(call);
    const o3l_array *points = args.points->array, *viewpoint = args.viewpoint->array;
    const o3l_array *queries = args.queries->array ? args.queries->array : points;
    int64_t count = queries->shape[0];
    if (viewpoint && viewpoint->rank == 2 && viewpoint->shape[0] != count)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "viewpoint has invalid shape [%" PRId64 ", 3]; expected [3] or [%" PRId64
                        ", 3]",
                        viewpoint->shape[0], count);
    struct search search;
    struct search_arguments given = {.points = points,
                                     .point_splits = args.row_splits->array,
                                     .queries = args.queries->array,
                                     .query_splits = args.queries_row_splits->array};
    int64_t k = args.k->kind == O3L_KIND_NONE ? EVERY_POINT : smaller(args.k->integer, INT32_MAX);
    double radius = args.radius->kind == O3L_KIND_NONE ? INFINITY : args.radius->real;
    if (start_search(call, &search, given, euclidean_request(k, radius)) != O3L_OK)
        return O3L_FAILED;
    o3l_dtype dtype = points->dtype;
    o3l_array *normals =
        o3l_output(call, O3L_RESULT(eigen_features, normals), dtype, 2, queries->shape);
    o3l_array *eigenvalues =
        o3l_output(call, O3L_RESULT(eigen_features, eigenvalues), dtype, 2, queries->shape);
    o3l_array *features =
        o3l_output(call, O3L_RESULT(eigen_features, features), dtype, 2, (int64_t[]){count, 4});
    o3l_array *counts = o3l_output_1d(call, O3L_RESULT(eigen_features, counts), O3L_I64, count);
    if (!normals || !eigenvalues || !features || !counts)
        return O3L_FAILED;
    if (!count)
        return O3L_OK;
    struct eigen_features results = {normals->data, eigenvalues->data, features->data,
                                     counts->data};
    return PICK_VARIANT(search_eigen_features, call, dtype)(call, &search, &results) ||
           (viewpoint && o3l_parallel_for(call, count, NORMALS_PER_TASK, face_viewpoints,
                                          &(struct facing){normals, queries, viewpoint}));
}

const o3l_op eigen_features_op = {
    .signature = "open3dlike::eigen_features(Tensor points, int? k=None, float? radius=None, "
                 "Tensor? queries=None, Tensor? row_splits=None, Tensor? queries_row_splits=None, "
                 "*, Tensor? viewpoint=None, str nan_policy='raise') "
                 "-> (Tensor normals, Tensor eigenvalues, Tensor features, Tensor counts)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "k: >= 1\n"
                "radius: T >= 0\n"
                "queries: T[Q, 3] finite unless nan_policy == 'omit'\n"
                "viewpoint: f32 | f64 [3] | [_, 3] finite\n"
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
           "the features are NaN. On a line, the normal and the verticality are. No neighbour "
           "lists are stored, and coordinates far from the "
           "origin cost no accuracy.\n"
           "@param points The points to search among.\n"
           "@param k Take the k nearest points. Ties go to the lower index.\n"
           "@param radius Take only points up to this far away. Give `k`, `radius` or both.\n"
           "@param queries The positions to describe. None is the points themselves.\n"
           "@param row_splits Divides the points into batch items. None is one item.\n"
           "@param queries_row_splits The same for `queries`, if they are given.\n"
           "@param viewpoint Where the sensor was, for all queries or for each.\n" NAN_POLICY_DOC
           "@return normals The unit eigenvector of the least eigenvalue. It faces `viewpoint`, or "
           "without one has z >= 0.\n"
           "@return eigenvalues l1 >= l2 >= l3 >= 0. Zeros without neighbours.\n"
           "@return features Linearity (l1 - l2) / l1, planarity (l2 - l3) / l1, scattering "
           "l3 / l1, and verticality 1 - |z| of the normal.\n"
           "@return counts The number of neighbours.\n"
           "@see orient_normals, fpfh, Index\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> wall = [[0, 0, 0], [0, 4, 0], [0, 0, 2], [0, 4, 2]]\n"
           ">>> shape = ops.eigen_features(wall, k=4)\n"
           ">>> shape.normals[0], shape.eigenvalues[0]\n"
           "(array([1., 0., 0.]), array([4., 1., 0.]))\n"
           ">>> shape.features[0]\n"
           "array([0.75, 0.25, 0.  , 1.  ])\n",
    .run = eigen_features,
    .names = eigen_features_names,
    .choices = {nan_policy_choices},
};
