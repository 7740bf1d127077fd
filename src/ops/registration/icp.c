#include "icp.h"

#include "core/nan_policy.h"

O3L_NAMES(icp,
          (source, target, max_distance, method, initial, source_normals, target_normals,
           max_iterations, tolerance, huber, nan_policy),
          (transform, fitness, rmse, iterations, converged, information));

static int read_motion(o3l_call *call, const double *m, struct motion *motion)
{
    const double slack = 1e-3; /* for a matrix that was printed or kept in f32 */
    *motion = (struct motion){{{{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}}},
                              {m[3], m[7], m[11]}};
    if (fabs(m[12]) + fabs(m[13]) + fabs(m[14]) + fabs(m[15] - 1) > slack)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "initial must end with the row (0, 0, 0, 1), got (%g, %g, %g, %g)", m[12],
                        m[13], m[14], m[15]);
    const struct xyz *rows = motion->rotation.rows;
    bool is_rotation = dot(rows[0], cross(rows[1], rows[2])) > 0;
    for (int i = 0; i < 9; i++)
        is_rotation &= fabs(dot(rows[i / 3], rows[i % 3]) - (i / 3 == i % 3)) <= slack;
    return is_rotation ? O3L_OK
                       : o3l_fail(call, O3L_BAD_VALUE,
                                  "initial must be rigid, but it scales, shears or mirrors");
}

static int emit_real(o3l_call *call, int32_t result, double value)
{
    return o3l_emit(call, result, &(o3l_value){.kind = O3L_KIND_FLOAT, .real = value});
}

static int icp(o3l_call *call)
{
    const struct icp_args args = icp_args(call);
    struct registration found = {
        .source = args.source->array,
        .target = args.target->array,
        .source_normals = args.source_normals->array ? args.source_normals->array->data : NULL,
        .target_normals = args.target_normals->array ? args.target_normals->array->data : NULL,
        .method = (enum icp_method)args.method->choice,
        .max_distance = args.max_distance->real,
        .tolerance = args.tolerance->real,
        .huber = args.huber->kind == O3L_KIND_NONE ? INFINITY : args.huber->real,
        .max_iterations = args.max_iterations->integer,
        .motion = NO_MOTION,
        .rmse = NAN,
    };
    if (args.initial->array && read_motion(call, args.initial->array->data, &found.motion))
        return O3L_FAILED;
    if (found.source->size && found.target->size &&
        PICK_VARIANT(register_clouds, call, found.source->dtype)(call, &found))
        return O3L_FAILED;
    o3l_array *transform =
        o3l_output(call, O3L_RESULT(icp, transform), O3L_F64, 2, (int64_t[]){4, 4});
    o3l_array *information =
        o3l_output(call, O3L_RESULT(icp, information), O3L_F64, 2, (int64_t[]){6, 6});
    if (!transform || !information)
        return O3L_FAILED;
    write_motion(&found.motion, transform->data);
    memcpy(information->data, found.information, sizeof found.information);
    return emit_real(call, O3L_RESULT(icp, fitness), found.fitness) ||
           emit_real(call, O3L_RESULT(icp, rmse), found.rmse) ||
           o3l_emit(call, O3L_RESULT(icp, iterations),
                    &(o3l_value){.kind = O3L_KIND_INT, .integer = found.iterations}) ||
           o3l_emit(call, O3L_RESULT(icp, converged),
                    &(o3l_value){.kind = O3L_KIND_BOOL, .integer = found.converged});
}

const o3l_op icp_op = {
    .signature = "open3dlike::icp(Tensor source, Tensor target, float max_distance, *, "
                 "str method='gicp', Tensor? initial=None, Tensor? source_normals=None, "
                 "Tensor? target_normals=None, int max_iterations=30, float tolerance=1e-3, "
                 "float? huber=None, str nan_policy='raise') -> (Tensor transform, float fitness, "
                 "float rmse, int iterations, bool converged, Tensor information)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "source: T[N, 3] finite unless nan_policy == 'omit'\n"
                "target: T[M, 3] finite unless nan_policy == 'omit'\n"
                "max_distance: T finite > 0\n"
                "method: 'point' | 'plane' | 'gicp'\n"
                "initial: f64[4, 4] finite\n"
                "source_normals: T[N, 3]\n"
                "target_normals: T[M, 3]\n"
                "max_iterations: >= 0\n"
                "tolerance: finite >= 0\n"
                "huber: > 0\n"
                "require N < 2147483648\n"
                "require M < 2147483648\n"
                "-> transform: f64[4, 4]\n"
                "-> information: f64[6, 6]\n",
    .doc = "Register one cloud to another by iterative closest points, from a rough start.\n"
           "\n"
           "A pair is a moved source point and its nearest target within `max_distance`. One that "
           "needs a normal which is NaN or zero is skipped. Directions that the pairs leave free "
           "keep their initial value. No pairs give the initial transform, a fitness of 0 and a "
           "NaN rmse. Without a start, use `open3dlike.align`.\n"
           "@param source The points to move.\n"
           "@param target The points to move them onto.\n"
           "@param max_distance About the error of the start.\n"
           "@param method With e a pair's difference, 'point' minimises the sum of |e|^2, 'plane' "
           "of (n . e)^2 with the target's normal, and 'gicp' of e' (Ct + R Cs R')^-1 e with "
           "C = I - 0.999 n n' on each side.\n"
           "@param initial The rigid transform to start from. None is the identity.\n"
           "@param source_normals For 'gicp'. None finds them from 20 neighbours.\n"
           "@param target_normals The same for 'plane' and 'gicp'.\n"
           "@param max_iterations 0 only evaluates `initial`. It also gives up after 1000 steps "
           "that get no "
           "shorter.\n"
           "@param tolerance It has converged once a step moves the paired source points by less "
           "than this times `max_distance`, in root mean square.\n"
           "@param huber The residual, which is the root of a pair's cost, beyond which that cost "
           "grows linearly. With 'gicp', a residual is about 22 times the distance across the "
           "surface.\n" NAN_POLICY_DOC
           "@return transform Rigid, with target near `source @ transform[:3, :3].T + "
           "transform[:3, 3]`.\n"
           "@return fitness The share of the source's points that are in a pair, at `transform`.\n"
           "@return rmse The root mean square distance within those pairs.\n"
           "@return iterations The number of steps taken.\n"
           "@return converged Whether the last step was within the tolerance.\n"
           "@return information The matrix of the last step's equations, on the target's axes: a "
           "rotation about the centre of the paired points, then a shift. A small eigenvalue is a "
           "direction that the scene does not fix, as along a corridor.\n"
           "@see open3dlike.align, fit_transform, voxel_sample\n"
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
