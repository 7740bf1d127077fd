#include "core/nan_policy.h"
#include "core/solvers/consensus.h"

O3L_NAMES(fit_transform, (source, target, threshold, iterations, seed, nan_policy),
          (transform, inliers));

static int fit_transform(o3l_call *call)
{
    const struct fit_transform_args args = fit_transform_args(call);
    o3l_array *transform =
        o3l_output(call, O3L_RESULT(fit_transform, transform), O3L_F64, 2, (int64_t[]){4, 4});
    o3l_array *inliers = o3l_output_1d(call, O3L_RESULT(fit_transform, inliers), O3L_BOOL,
                                       args.source->array->shape[0]);
    if (!transform || !inliers)
        return O3L_FAILED;
    struct consensus consensus = {
        .from = args.source->array,
        .to = args.target->array,
        .threshold = args.threshold->kind == O3L_KIND_NONE ? INFINITY : args.threshold->real,
        .iterations = args.iterations->integer,
        .seed = (uint64_t)args.seed->integer,
        .inliers = inliers->data,
    };
    if (PICK_F64_VARIANT(find_consensus, call)(call, &consensus) != O3L_OK)
        return O3L_FAILED;
    write_motion(consensus.has_model ? &consensus.model.motion : &NO_MOTION, 3, transform->data);
    return O3L_OK;
}

const o3l_op fit_transform_op = {
    .signature = "open3dlike::fit_transform(Tensor source, Tensor target, float? threshold=None, "
                 "*, int iterations=100000, int seed=0, str nan_policy='raise') "
                 "-> (Tensor transform, Tensor inliers)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "source: T[N, 3] finite unless nan_policy == 'omit'\n"
                "target: T[N, 3] finite unless nan_policy == 'omit'\n"
                "threshold: >= 0\n"
                "iterations: >= 1\n"
                "require N < 2147483648\n"
                "-> transform: f64[4, 4]\n"
                "-> inliers: bool[N]\n",
    .doc = "Find the rotation and shift between matched points (Kabsch), by RANSAC if asked.\n"
           "\n"
           "It never mirrors. Where the points leave the rotation free, as on a line, it is the "
           "smallest that fits. No rows give the identity.\n"
           "@param source The points to move.\n"
           "@param target Where each of them should go.\n"
           "@param threshold None fits all rows by least squares. Otherwise it is the greatest "
           "distance of a right match after the motion, and nine in ten may be wrong.\n"
           "@param iterations The most triples of rows to try. The search stops once a better "
           "motion is less likely than 1e-8.\n"
           "@param seed Fixes the result.\n" NAN_POLICY_DOC
           "@return transform Rigid, with target near `source @ transform[:3, :3].T + "
           "transform[:3, 3]`.\n"
           "@return inliers The rows that the returned transform brings within `threshold`.\n"
           "@see icp, fpfh, open3dlike.align\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> source = [[0, 0, 0], [1, 0, 0], [0, 2, 0], [0, 0, 3], [1, 1, 1]]\n"
           ">>> target = [[5, 1, 1], [6, 1, 1], [5, 3, 1], [5, 1, 4], [9, 9, 9]]\n"
           ">>> transform, inliers = ops.fit_transform(source, target, 0.1)\n"
           ">>> transform[:3, 3].round(6).tolist(), inliers.tolist()\n"
           "([5.0, 1.0, 1.0], [True, True, True, True, False])\n",
    .run = fit_transform,
    .names = fit_transform_names,
    .choices = {nan_policy_choices},
};
