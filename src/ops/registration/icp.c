#include "icp.h"

#include "confidence.h"
#include "core/nan_policy.h"
#include "poses.h"
#include "targets.h"

/* What both ops take beside their target. */
struct settings {
    o3l_argument source, max_distance, method, initial, source_normals, target_normals,
        max_iterations, tolerance, huber;
};

#define SETTINGS_OF(args)                                                                          \
    ((struct settings){(args).source, (args).max_distance, (args).method, (args).initial,          \
                       (args).source_normals, (args).target_normals, (args).max_iterations,        \
                       (args).tolerance, (args).huber})

#define SETTINGS                                                                                   \
    "float max_distance, *, str method='gicp', Tensor? initial=None, "                             \
    "Tensor? source_normals=None, Tensor? target_normals=None, int max_iterations=30, "            \
    "float tolerance=1e-3, float? huber=None, str nan_policy='raise'"

#define SETTINGS_CONTRACT                                                                          \
    "max_distance: T finite > 0\n"                                                                 \
    "method: 'point' | 'plane' | 'gicp'\n"                                                         \
    "initial: f64[D + 1, D + 1] finite\n"                                                          \
    "source_normals: T[N, D]\n"                                                                    \
    "target_normals: T[M, D]\n"                                                                    \
    "max_iterations: >= 0\n"                                                                       \
    "tolerance: finite >= 0\n"                                                                     \
    "huber: > 0\n"

#define SETTINGS_DOC                                                                               \
    "@param max_distance About the error of the start.\n"                                          \
    "@param method With e a pair's difference, 'point' minimises the sum of |e|^2, 'plane' "       \
    "of (n . e)^2 with the target's normal, and 'gicp' of e' (Ct + R Cs R')^-1 e with "            \
    "C = I - 0.999 n n' on each side.\n"                                                           \
    "@param initial The transform to start from, rigid to three decimals. None is the identity.\n" \
    "@param source_normals For 'gicp'. None finds them from 20 neighbours.\n"                      \
    "@param target_normals The same for 'plane' and 'gicp'.\n"                                     \
    "@param max_iterations 0 only evaluates `initial`. It also gives up after 1000 steps "         \
    "that get no shorter.\n"                                                                       \
    "@param tolerance The steps end once one moves the paired source points by less "              \
    "than this times `max_distance`, in root mean square.\n"                                       \
    "@param huber The residual, which is the root of a pair's cost, beyond which that cost "       \
    "grows linearly. With 'gicp', a residual is about 22 times the distance across the "           \
    "surface.\n" NAN_POLICY_DOC

/* Either side needs at most a normal for each pair. */
static struct surface_use use_of_target(struct settings given)
{
    if (given.method->choice == ICP_POINT || given.target_normals->array)
        return ONLY_SEARCHED;
    return (struct surface_use){given.source->array->shape[0], NORMAL_NEIGHBORS, false};
}

/* The source's tree orders the sums, so it must not depend on whether its normals are given. */
static struct surface_use use_of_source(struct settings given)
{
    if (given.method->choice != ICP_GICP)
        return ONLY_SEARCHED;
    int64_t count = given.source_normals->array ? 0 : given.source->array->shape[0];
    return (struct surface_use){count, NORMAL_NEIGHBORS, true};
}

static int register_onto(o3l_call *call, struct surface *target, struct settings given,
                         struct pose_results results)
{
    const o3l_array *points = given.source->array, *initial = given.initial->array;
    struct surface source;
    struct registration found = {
        .source = &source,
        .target = target,
        .stride = 1,
        .method = (enum icp_method)given.method->choice,
        .max_distance = given.max_distance->real,
        .tolerance = given.tolerance->real,
        .huber = given.huber->kind == O3L_KIND_NONE ? INFINITY : given.huber->real,
        .max_iterations = given.max_iterations->integer,
        .motion = NO_MOTION,
    };
    if ((initial &&
         read_pose(call, "initial", initial->data, (int)points->shape[1], &found.motion)) ||
        surface_of_array(call, &source, points, use_of_source(given)))
        return O3L_FAILED;
    if (given.source_normals->array)
        source.normals = rows_of(given.source_normals->array);
    if (given.target_normals->array)
        target->normals = rows_of(given.target_normals->array);
    if (register_surfaces(call, &found) != O3L_OK)
        return O3L_FAILED;
    struct confirmation confirmation = {.source = &source, .target = target};
    double confidence = 0;
    if (found.has_settled &&
        find_confidence(call, &confirmation, &found.motion, CONFIRMED, &confidence))
        return O3L_FAILED;
    return emit_pose(call, results, &found, confidence);
}

O3L_NAMES(icp,
          (source, target, max_distance, method, initial, source_normals, target_normals,
           max_iterations, tolerance, huber, nan_policy),
          (transform, fitness, rmse, iterations, converged, information));

static int icp(o3l_call *call)
{
    const struct icp_args args = icp_args(call);
    struct surface target;
    return surface_of_array(call, &target, args.target->array, use_of_target(SETTINGS_OF(args))) ||
           register_onto(call, &target, SETTINGS_OF(args), POSE_RESULTS_OF(icp));
}

const o3l_op icp_op = {
    .signature =
        "open3dlike::icp(Tensor source, Tensor target, " SETTINGS ") -> (" POSE_RESULTS ")",
    .contract = SOURCE_CONTRACT TARGET_CONTRACT SETTINGS_CONTRACT POSE_RESULTS_CONTRACT,
    .doc =
        "Register one cloud to another by iterative closest points, from a rough start.\n"
        "\n"
        "A pair is a moved source point and its nearest target within `max_distance`. One that "
        "needs a normal which is NaN or zero is skipped. Directions that the pairs leave free "
        "keep their initial value. If there are no pairs, the result has the initial transform, a "
        "fitness of 0 and a NaN rmse. Without a start, use `open3dlike.align`.\n"
        "@param source The points to move, in space or, as from a laser scanner, in the plane.\n"
        "@param target The points to move them onto. It may also be an `Index` or a `VoxelMap`, "
        "whose size then costs nothing.\n" SETTINGS_DOC POSE_RESULTS_DOC
        "@see open3dlike.align, pose_confidence, open3dlike.VoxelMap, fit_transform\n"
        "@example\n"
        ">>> import numpy as np\n"
        ">>> from open3dlike import ops\n"
        ">>> cloud = np.random.default_rng(0).random((500, 3))\n"
        ">>> found = ops.icp(cloud, cloud + [0.01, 0.02, 0.03], 0.2)\n"
        ">>> found.transform[:3, 3].round(4).tolist(), found.converged\n"
        "([0.01, 0.02, 0.03], True)\n",
    .run = icp,
    .names = icp_names,
    .choices = {icp_method_choices, nan_policy_choices},
};

O3L_NAMES(icp_onto_kept,
          (source, index, map, max_distance, method, initial, source_normals, target_normals,
           max_iterations, tolerance, huber, nan_policy),
          (transform, fitness, rmse, iterations, converged, information));

static int icp_onto_kept(o3l_call *call)
{
    const struct icp_onto_kept_args args = icp_onto_kept_args(call);
    if (args.map->handle && args.target_normals->array)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "target_normals must be None for a VoxelMap, which keeps its own");
    struct surface target;
    if (open_target(call, &target, args.index->handle, args.map->handle, args.source->array))
        return O3L_FAILED;
    int status = register_onto(call, &target, SETTINGS_OF(args), POSE_RESULTS_OF(icp_onto_kept));
    close_target(args.map->handle);
    return status;
}

const o3l_op icp_onto_kept_op = {
    .signature = "open3dlike::icp_onto_kept(Tensor source, " KEPT_TARGET ", " SETTINGS
                 ") -> (" POSE_RESULTS ")",
    .contract = SOURCE_CONTRACT KEPT_TARGET_CONTRACT SETTINGS_CONTRACT POSE_RESULTS_CONTRACT,
    .doc = "Run `icp` onto the points of an index or a map.\n"
           "@param source The points to move.\n" KEPT_TARGET_DOC SETTINGS_DOC POSE_RESULTS_DOC
           "@example\n"
           ">>> import numpy as np\n"
           ">>> from open3dlike import ops\n"
           ">>> index = ops._internal.index_build(np.eye(3))\n"
           ">>> ops._internal.icp_onto_kept(np.eye(3), index, None, 1).fitness\n"
           "1.0\n",
    .run = icp_onto_kept,
    .names = icp_onto_kept_names,
    .choices = {icp_method_choices, nan_policy_choices},
};
