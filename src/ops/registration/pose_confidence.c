#include "confidence.h"
#include "core/nan_policy.h"
#include "poses.h"
#include "targets.h"

static int emit_confidence(o3l_call *call, int32_t result, const o3l_array *points,
                           const struct surface *target, const o3l_array *transform)
{
    struct surface source;
    struct motion motion;
    struct confirmation confirmation = {.source = &source, .target = target};
    double confidence;
    return read_pose(call, "transform", transform->data, (int)points->shape[1], &motion) ||
           surface_of_array(call, &source, points, ONLY_SEARCHED) ||
           find_confidence(call, &confirmation, &motion, INFINITY, &confidence) ||
           emit_real(call, result, confidence);
}

O3L_NAMES(pose_confidence, (source, target, transform, nan_policy), (confidence));

static int pose_confidence(o3l_call *call)
{
    const struct pose_confidence_args args = pose_confidence_args(call);
    struct surface target;
    return surface_of_array(call, &target, args.target->array, ONLY_SEARCHED) ||
           emit_confidence(call, O3L_RESULT(pose_confidence, confidence), args.source->array,
                           &target, args.transform->array);
}

#define TRANSFORM_DOC                                                                              \
    "@param transform The rigid pose to judge, which takes the source to the "                     \
    "target.\n" NAN_POLICY_DOC "@return confidence From 0 to 1. Trust a pose from 0.2 on.\n"

const o3l_op pose_confidence_op = {
    .signature = "open3dlike::pose_confidence(Tensor source, Tensor target, Tensor transform, *, "
                 "str nan_policy='raise') -> float confidence",
    .contract = SOURCE_CONTRACT TARGET_CONTRACT "transform: f64[D + 1, D + 1] finite\n",
    .doc = "Tell how far two scans confirm a pose between them, whatever found it.\n"
           "\n"
           "It is the share of the surfaces in view that agree, in the direction of motion in "
           "which that is least. So flat ground cannot vouch for a shift along it, and a bare "
           "plane or corridor confirms nothing. What only one scan saw hardly counts. It needs no "
           "length scale. A copy, whose points fall onto the other's, gets 1.\n"
           "@param source The points that the pose moves, in space or in the plane.\n"
           "@param target The points that it moves them onto. It may also be an `Index` or a "
           "`VoxelMap`.\n" TRANSFORM_DOC "@see icp, open3dlike.align\n"
           "@example\n"
           ">>> import numpy as np\n"
           ">>> from open3dlike import ops, simulate_sweep\n"
           ">>> source, target, pose = simulate_sweep(distance=1.5), simulate_sweep(), np.eye(4)\n"
           ">>> ops.pose_confidence(source, target, pose) >= 0.2\n"
           "False\n"
           ">>> pose[0, 3] = 1.5\n"
           ">>> ops.pose_confidence(source, target, pose) >= 0.2\n"
           "True\n",
    .run = pose_confidence,
    .names = pose_confidence_names,
    .choices = {nan_policy_choices},
};

O3L_NAMES(pose_confidence_on_kept, (source, index, map, transform, nan_policy), (confidence));

static int pose_confidence_on_kept(o3l_call *call)
{
    const struct pose_confidence_on_kept_args args = pose_confidence_on_kept_args(call);
    struct surface target;
    if (open_target(call, &target, args.index->handle, args.map->handle, args.source->array))
        return O3L_FAILED;
    int status = emit_confidence(call, O3L_RESULT(pose_confidence_on_kept, confidence),
                                 args.source->array, &target, args.transform->array);
    close_target(args.map->handle);
    return status;
}

const o3l_op pose_confidence_on_kept_op = {
    .signature = "open3dlike::pose_confidence_on_kept(Tensor source, " KEPT_TARGET
                 ", Tensor transform, *, str nan_policy='raise') -> float confidence",
    .contract = SOURCE_CONTRACT KEPT_TARGET_CONTRACT "transform: f64[D + 1, D + 1] finite\n",
    .doc =
        "Run `pose_confidence` on the points of an index or a map.\n"
        "@param source The points that the pose moves.\n" KEPT_TARGET_DOC TRANSFORM_DOC "@example\n"
        ">>> import numpy as np\n"
        ">>> from open3dlike import ops\n"
        ">>> index = ops._internal.index_build(np.eye(3))\n"
        ">>> ops._internal.pose_confidence_on_kept(np.eye(3), index, None, np.eye(4))\n"
        "1.0\n",
    .run = pose_confidence_on_kept,
    .names = pose_confidence_on_kept_names,
    .choices = {nan_policy_choices},
};
