#include "inliers.h"

#include <math.h>

#include "core/arrays.h"
#include "core/nan_policy.h"
#include "core/neighbors/search.h"

O3L_NAMES(statistical_inliers, (points, k, std_ratio, row_splits, nan_policy), (inliers));
O3L_NAMES(radius_inliers, (points, radius, min_points, row_splits, nan_policy), (inliers));

static int statistical_inliers(o3l_call *call)
{
    const struct statistical_inliers_args args = statistical_inliers_args(call);
    const o3l_array *points = args.points->array;
    o3l_array *inliers =
        o3l_output_1d(call, O3L_RESULT(statistical_inliers, inliers), O3L_BOOL, points->shape[0]);
    struct search search;
    int64_t k = smaller(args.k->integer, points->shape[0]);
    if (!inliers || start_search(call, &search,
                                 (struct search_arguments){.points = points,
                                                           .point_splits = args.row_splits->array},
                                 euclidean_request(k, INFINITY)))
        return O3L_FAILED;
    return inliers->size && PICK_VARIANT(find_statistical_inliers, call, points->dtype)(
                                call, &search, args.std_ratio->real, inliers->data);
}

const o3l_op statistical_inliers_op = {
    .signature = "open3dlike::statistical_inliers(Tensor points, int k=20, float std_ratio=2.0, *, "
                 "Tensor? row_splits=None, str nan_policy='raise') -> Tensor inliers",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "k: >= 1\n"
                "std_ratio: finite >= 0\n"
                "row_splits: splits[B] of N\n"
                "require N < 2147483648\n"
                "-> inliers: bool[N]\n",
    .doc = "Remove statistical outliers: mark the points whose neighbours are not unusually far.\n"
           "\n"
           "With m the mean distance to the k nearest points, a point is kept if m <= mean(m) + "
           "std_ratio * std(m) over its batch item. The deviation divides by n - 1. A lone point "
           "is kept.\n"
           "@param points The scan.\n"
           "@param k The number of neighbours, the point itself among them. A smaller item uses "
           "all its points.\n"
           "@param std_ratio Lower values remove more.\n" ROW_SPLITS_DOC NAN_POLICY_DOC
           "@return inliers True for the points to keep.\n"
           "@see radius_inliers, voxel_sample\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> line = [[x, 0, 0] for x in (0, 1, 2, 3, 50)]\n"
           ">>> ops.statistical_inliers(line, k=2, std_ratio=1).tolist()\n"
           "[True, True, True, True, False]\n",
    .run = statistical_inliers,
    .names = statistical_inliers_names,
    .choices = {nan_policy_choices},
};

static int radius_inliers(o3l_call *call)
{
    const struct radius_inliers_args args = radius_inliers_args(call);
    const o3l_array *points = args.points->array, *radius = args.radius->array;
    o3l_array *inliers =
        o3l_output_1d(call, O3L_RESULT(radius_inliers, inliers), O3L_BOOL, points->shape[0]);
    struct search search;
    struct search_request request =
        euclidean_request(EVERY_POINT, radius->rank ? 0 : real_at(radius, 0));
    request.radii = radius->rank ? radius->data : NULL;
    if (!inliers || start_search(call, &search,
                                 (struct search_arguments){.points = points,
                                                           .point_splits = args.row_splits->array},
                                 request))
        return O3L_FAILED;
    return inliers->size && PICK_VARIANT(find_radius_inliers, call, points->dtype)(
                                call, &search, args.min_points->integer, inliers->data);
}

const o3l_op radius_inliers_op = {
    .signature = "open3dlike::radius_inliers(Tensor points, Tensor radius, int min_points, *, "
                 "Tensor? row_splits=None, str nan_policy='raise') -> Tensor inliers",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "radius: T[] | [N] setting >= 0 unless nan_policy == 'omit'\n"
                "min_points: >= 0\n"
                "row_splits: splits[B] of N\n"
                "require N < 2147483648\n"
                "-> inliers: bool[N]\n",
    .doc =
        "Remove radius outliers: mark the points that have enough neighbours.\n"
        "\n"
        "Counting stops at `min_points`, so a wide radius costs no more than a narrow one.\n"
        "@param points The scan.\n"
        "@param radius One for all points, or one for each. A sweep thins out with range, so "
        "let it grow, as in `np.maximum(0.3, 0.03 * ranges)`. The boundary is included.\n"
        "@param min_points How many must lie within the radius, the point itself "
        "included.\n" ROW_SPLITS_DOC NAN_POLICY_DOC "@return inliers True for the points to keep.\n"
        "@see statistical_inliers, dbscan\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> ops.radius_inliers([[0, 0, 0], [1, 0, 0], [5, 0, 0]], 1.0, 2).tolist()\n"
        "[True, True, False]\n",
    .run = radius_inliers,
    .names = radius_inliers_names,
    .choices = {nan_policy_choices},
};
