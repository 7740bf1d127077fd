#include <float.h>

#include "core/nan_policy.h"
#include "core/solvers/consensus.h"

O3L_NAMES(fit_plane, (points, threshold, iterations, seed, axis, max_angle, nan_policy),
          (plane, inliers));

static int fit_plane(o3l_call *call)
{
    const struct fit_plane_args args = fit_plane_args(call);
    struct consensus consensus = {.from = args.points->array,
                                  .threshold = args.threshold->real,
                                  .iterations = args.iterations->integer,
                                  .seed = (uint64_t)args.seed->integer};
    if (args.axis->array) {
        const double *axis = args.axis->array->data, right_angle = 1.5707963267948966;
        double size = fmax(fmax(fabs(axis[0]), fabs(axis[1])), fabs(axis[2]));
        if (size == 0)
            return o3l_fail(call, O3L_BAD_VALUE, "axis must not be zero");
        if (args.max_angle->real > 2 * right_angle)
            return o3l_fail(call, O3L_BAD_VALUE, "max_angle is in radians, so at most pi, got %g",
                            args.max_angle->real);
        consensus.axis = unit((struct xyz){axis[0] / size, axis[1] / size, axis[2] / size});
        consensus.min_cosine = cos(args.max_angle->real) - 4 * DBL_EPSILON;
    }
    o3l_array *plane = o3l_output_1d(call, O3L_RESULT(fit_plane, plane), O3L_F64, 4);
    o3l_array *inliers =
        o3l_output_1d(call, O3L_RESULT(fit_plane, inliers), O3L_BOOL, consensus.from->shape[0]);
    if (!plane || !inliers)
        return O3L_FAILED;
    consensus.inliers = inliers->data;
    if (PICK_F64_VARIANT(find_consensus, call)(call, &consensus) != O3L_OK)
        return O3L_FAILED;
    double matrix[16];
    write_motion(&consensus.model.motion, 3, matrix);
    for (int i = 0; i < 4; i++)
        ((double *)plane->data)[i] = consensus.has_model ? matrix[i] : NAN;
    return O3L_OK;
}

const o3l_op fit_plane_op = {
    .signature = "open3dlike::fit_plane(Tensor points, float threshold, *, int iterations=1000, "
                 "int seed=0, Tensor? axis=None, float? max_angle=None, str nan_policy='raise') "
                 "-> (Tensor plane, Tensor inliers)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "threshold: finite >= 0\n"
                "iterations: >= 1\n"
                "axis: f64[3] finite\n"
                "max_angle: finite >= 0\n"
                "require given(axis) == given(max_angle)\n"
                "require N < 2147483648\n"
                "-> plane: f64[4]\n"
                "-> inliers: bool[N]\n",
    .doc = "Segment the largest plane, such as a floor, a wall or a table, by RANSAC.\n"
           "\n"
           "Least squares refines it, unless the inliers fill the band and a plane nearby holds "
           "clearly more. With fewer than three points, points on a line, or no "
           "admitted normal, the plane is NaN and has no inliers.\n"
           "@param points The scan.\n"
           "@param threshold The greatest distance of an inlier from the plane.\n"
           "@param iterations The most planes to try. The search stops once a better one is less "
           "likely than 1e-8.\n"
           "@param seed Fixes the result.\n"
           "@param axis Admits only normals near this direction or its opposite.\n"
           "@param max_angle How near, in radians. Give it together with `axis`.\n" NAN_POLICY_DOC
           "@return plane (a, b, c, d) with a x + b y + c z + d = 0. The normal has length 1, and "
           "its last component that is not zero is positive.\n"
           "@return inliers The points within `threshold` of the returned plane.\n"
           "@see height_above_ground, eigen_features\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> table = [[x, y, 2] for x in range(3) for y in range(3)]\n"
           ">>> plane, inliers = ops.fit_plane([*table, [1, 1, 5]], 0.1)\n"
           ">>> plane.tolist(), int(inliers.sum())\n"
           "([0.0, 0.0, 1.0, -2.0], 9)\n",
    .run = fit_plane,
    .names = fit_plane_names,
    .choices = {nan_policy_choices},
};
