#include "normals.h"

#include <math.h>

#include "core/nan_policy.h"
#include "core/neighbors/search.h"

O3L_NAMES(orient_normals, (points, normals, k, row_splits, nan_policy), (oriented));
O3L_NAMES(fpfh, (points, normals, radius, max_neighbors, row_splits, nan_policy), (features));

static int orient_normals(o3l_call *call)
{
    const struct orient_normals_args args = orient_normals_args(call);
    const o3l_array *points = args.points->array;
    o3l_array *oriented =
        o3l_output(call, O3L_RESULT(orient_normals, oriented), points->dtype, 2, points->shape);
    struct search search;
    int64_t k = smaller(args.k->integer, points->shape[0] - 1) + 1;
    if (!oriented || start_search(call, &search,
                                  (struct search_arguments){.points = points,
                                                            .point_splits = args.row_splits->array},
                                  nearest_request(L2, k)))
        return O3L_FAILED;
    return points->size && PICK_VARIANT(find_orientations, call, points->dtype)(
                               call, &search, args.normals->array->data, oriented->data);
}

const o3l_op orient_normals_op = {
    .signature = "open3dlike::orient_normals(Tensor points, Tensor normals, int k=15, *, Tensor? "
                 "row_splits=None, str nan_policy='raise') -> Tensor oriented",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "normals: T[N, 3]\n"
                "k: >= 1\n"
                "row_splits: splits[B] of N\n"
                "require N < 1073741824\n"
                "-> oriented: T[N, 3]\n",
    .doc =
        "Flip normals so that neighbours agree, and closed surfaces face outward.\n"
        "\n"
        "Signs spread along a minimum spanning tree of the neighbour graph. They cross sharp "
        "edges, and the two sides of a thin wall face apart. In each connected part, the highest "
        "point's normal gets z >= 0. If the sensor's position is known, "
        "`eigen_features(viewpoint=...)` is the simpler way.\n"
        "@param points The scan.\n"
        "@param normals One for each point, of any length. A point whose normal is zero or not "
        "finite is left out.\n"
        "@param k Each point is joined to this many nearest others.\n" ROW_SPLITS_DOC NAN_POLICY_DOC
        "@return oriented Each normal or its opposite. NaN for a point that is left out.\n"
        "@see eigen_features, fpfh\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> floor = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]\n"
        ">>> ops.orient_normals(floor, [[0, 0, -1], [0, 0, 1], [0, 0, -1]])[:, 2]\n"
        "array([1., 1., 1.])\n",
    .run = orient_normals,
    .names = orient_normals_names,
    .choices = {nan_policy_choices},
};

static int fpfh(o3l_call *call)
{
    const struct fpfh_args args = fpfh_args(call);
    const o3l_array *points = args.points->array;
    o3l_array *features = o3l_output(call, O3L_RESULT(fpfh, features), points->dtype, 2,
                                     (int64_t[]){points->shape[0], FPFH_WIDTH});
    struct search search;
    int64_t k = smaller(args.max_neighbors->integer, points->shape[0]);
    if (!features || start_search(call, &search,
                                  (struct search_arguments){.points = points,
                                                            .point_splits = args.row_splits->array},
                                  euclidean_request(k, args.radius->real)))
        return O3L_FAILED;
    return points->size && PICK_VARIANT(find_histograms, call, points->dtype)(
                               call, &search, args.normals->array->data, features->data);
}

const o3l_op fpfh_op = {
    .signature =
        "open3dlike::fpfh(Tensor points, Tensor normals, float radius, int max_neighbors=100, *, "
        "Tensor? row_splits=None, str nan_policy='raise') -> Tensor features",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "normals: T[N, 3]\n"
                "radius: T >= 0\n"
                "max_neighbors: >= 1\n"
                "row_splits: splits[B] of N\n"
                "require N < 2147483648\n"
                "-> features: T[N, 33]\n",
    .doc = "Describe the surface around each point by a Fast Point Feature Histogram.\n"
           "\n"
           "The rows do not change when the cloud is turned or moved, so they match points between "
           "scans. They are Open3D's, transposed.\n"
           "@param points Usually thinned to one a voxel.\n"
           "@param normals One for each point, of any length but consistently oriented. A point "
           "whose normal is zero or not finite is left out.\n"
           "@param radius Usually five voxels. The boundary is included.\n"
           "@param max_neighbors Only so many nearest count, the point itself among them. Ties go "
           "to the lower index.\n" ROW_SPLITS_DOC NAN_POLICY_DOC
           "@return features Three histograms of 11 bins, of the angles theta, alpha and phi. "
           "Zeros without neighbours, and NaN for a point that is left out.\n"
           "@see eigen_features, fit_transform, open3dlike.align\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> floor = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]\n"
           ">>> ops.fpfh(floor, [[0, 0, 1]] * 3, 2.0)[0, [5, 16, 27]].round(6).tolist()\n"
           "[200.0, 200.0, 200.0]\n",
    .run = fpfh,
    .names = fpfh_names,
    .choices = {nan_policy_choices},
};
