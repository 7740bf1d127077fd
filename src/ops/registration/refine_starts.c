/* The last step of open3dlike.align: GICP from each start on few points, and from the most
 * confident on more. */
#include "confidence.h"
#include "core/nan_policy.h"
#include "poses.h"

enum { NEIGHBORS = 12, ROUGH_POINTS = 800, FINE_POINTS = 5000, WIDEST_FINE_STRIDE = 6 };
enum { ROUGH_STEPS = 20, FINE_STEPS = 30 };

O3L_NAMES(refine_starts, (source, target, voxel_size, reach, initial, starts, enough),
          (transform, fitness, rmse, iterations, converged, information, confidence));

/* From pairs within the reach down to pairs within a voxel. */
static int refine_roughly(o3l_call *call, const struct registration *fine, double reach,
                          struct motion *motion)
{
    struct registration rough = *fine;
    rough.stride *= larger(fine->source->count / fine->stride / ROUGH_POINTS, 1);
    rough.max_iterations = ROUGH_STEPS;
    rough.tolerance = 0.02;
    rough.only_moves = true;
    rough.motion = *motion;
    rough.max_distance = reach;
    if (register_surfaces(call, &rough) != O3L_OK)
        return O3L_FAILED;
    rough.max_distance = fmax(fine->max_distance, reach / 4);
    if (register_surfaces(call, &rough) != O3L_OK)
        return O3L_FAILED;
    *motion = rough.motion;
    return O3L_OK;
}

static int choose_start(o3l_call *call, struct registration *fine,
                        struct confirmation *confirmation, const o3l_array *starts, double reach,
                        double enough)
{
    int dims = fine->source->dims;
    double best = -1;
    for (int64_t i = 0; i < starts->shape[0] && best < enough; i++) {
        const double *matrix = (const double *)starts->data + i * (dims + 1) * (dims + 1);
        struct motion motion;
        double confidence;
        if (read_pose(call, "starts", matrix, dims, &motion) ||
            refine_roughly(call, fine, reach, &motion) ||
            find_confidence(call, confirmation, &motion, enough, &confidence))
            return O3L_FAILED;
        if (confidence > best)
            fine->motion = motion;
        best = fmax(best, confidence);
    }
    return O3L_OK;
}

static int refine_starts(o3l_call *call)
{
    const struct refine_starts_args args = refine_starts_args(call);
    int64_t count = args.source->array->shape[0],
            stride = clamped(count / FINE_POINTS, 1, WIDEST_FINE_STRIDE);
    const struct surface_use use = {count / stride, NEIGHBORS, false};
    struct surface source, target;
    if (surface_of_array(call, &source, args.source->array, use) ||
        surface_of_array(call, &target, args.target->array, use))
        return O3L_FAILED;
    struct registration fine = {.source = &source,
                                .target = &target,
                                .stride = stride,
                                .method = ICP_GICP,
                                .max_distance = args.voxel_size->real,
                                .tolerance = 0.01,
                                .huber = INFINITY,
                                .max_iterations = FINE_STEPS,
                                .motion = NO_MOTION};
    struct confirmation confirmation = {.source = &source, .target = &target};
    const o3l_array *initial = args.initial->array, *starts = args.starts->array;
    if (initial && (read_pose(call, "initial", initial->data, source.dims, &fine.motion) ||
                    refine_roughly(call, &fine, args.reach->real, &fine.motion)))
        return O3L_FAILED;
    double confidence, enough = fmax(args.enough->real, CONFIRMED);
    return (starts && choose_start(call, &fine, &confirmation, starts, args.reach->real, enough)) ||
           register_surfaces(call, &fine) ||
           find_confidence(call, &confirmation, &fine.motion, enough, &confidence) ||
           emit_pose(call, POSE_RESULTS_OF(refine_starts), &fine, confidence) ||
           emit_real(call, O3L_RESULT(refine_starts, confidence), confidence);
}

const o3l_op refine_starts_op = {
    .signature = "open3dlike::refine_starts(Tensor source, Tensor target, float voxel_size, "
                 "float reach, Tensor? initial=None, Tensor? starts=None, "
                 "float enough=0) -> (" POSE_RESULTS ", float confidence)",
    .contract = "T: f32 | f64\n"
                "source: T[N, D]\n"
                "target: T[M, D]\n"
                "voxel_size: > 0\n"
                "reach: > 0\n"
                "enough: in [0, 1]\n"
                "initial: f64[D + 1, D + 1] finite\n"
                "starts: f64[K, D + 1, D + 1] finite\n"
                "require D == 2 or D == 3\n"
                "require N < 2147483648 and M < 2147483648\n" POSE_RESULTS_CONTRACT "internal\n",
    .doc = "Register two thinned scans from a rough pose, or from the best of several.\n"
           "@param source The points to move.\n"
           "@param target The points to move them onto.\n"
           "@param voxel_size What they were thinned to, and the longest pair at the end.\n"
           "@param reach The longest pair at first.\n"
           "@param initial The pose to start from.\n"
           "@param starts Or poses to choose among, the likeliest first.\n"
           "@param enough A start of this confidence, and at least 0.2, ends the "
           "choice.\n" POSE_RESULTS_DOC
           "@return confidence That of the pose, or a lower bound that is enough.\n"
           "@example\n"
           ">>> import numpy as np\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.refine_starts(np.eye(3), np.eye(3), 0.1, 0.4, np.eye(4)).converged\n"
           "True\n",
    .run = refine_starts,
    .names = refine_starts_names,
};
