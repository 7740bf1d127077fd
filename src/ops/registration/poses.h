/* Poses as ops take and return them: 4 by 4 matrices, or 3 by 3 in the plane. */
#ifndef POSES_H
#define POSES_H

#include "icp.h"

/* Fails unless the matrix of the argument with that name is rigid. */
int read_pose(o3l_call *call, const char *name, const double *matrix, int dims,
              struct motion *motion);

#define SOURCE_CONTRACT                                                                            \
    "T: f32 | f64\n"                                                                               \
    "nan_policy: 'raise' | 'omit'\n"                                                               \
    "source: T[N, D] finite unless nan_policy == 'omit'\n"                                         \
    "require D == 2 or D == 3\n"                                                                   \
    "require N < 2147483648\n"
#define TARGET_CONTRACT                                                                            \
    "target: T[M, D] finite unless nan_policy == 'omit'\n"                                         \
    "require M < 2147483648\n"

/* The numbers of icp's results, in an op that has them too. */
struct pose_results {
    int32_t transform, fitness, rmse, iterations, converged, information;
};

#define POSE_RESULTS_OF(op)                                                                        \
    ((struct pose_results){O3L_RESULT(op, transform), O3L_RESULT(op, fitness),                     \
                           O3L_RESULT(op, rmse), O3L_RESULT(op, iterations),                       \
                           O3L_RESULT(op, converged), O3L_RESULT(op, information)})

#define POSE_RESULTS                                                                               \
    "Tensor transform, float fitness, float rmse, int iterations, bool converged, "                \
    "Tensor information"
#define POSE_RESULTS_CONTRACT                                                                      \
    "-> transform: f64[D + 1, D + 1]\n"                                                            \
    "-> information: f64[3 * D - 3, 3 * D - 3]\n"
#define POSE_RESULTS_DOC                                                                           \
    "@return transform Rigid, with target near `source @ transform[:-1, :-1].T + "                 \
    "transform[:-1, -1]`.\n"                                                                       \
    "@return fitness The share of the source's points that are in a pair, at `transform`.\n"       \
    "@return rmse The root mean square distance within those pairs.\n"                             \
    "@return iterations The number of steps taken.\n"                                              \
    "@return converged Whether the last step was within the tolerance, and `pose_confidence` is "  \
    "at least 0.2. Trust the pose only then.\n"                                                    \
    "@return information The matrix of the last step's equations, on the target's axes: a "        \
    "rotation about the centre of the paired points, then a shift. A small eigenvalue is a "       \
    "direction that the scene does not fix, as along a corridor.\n"

int emit_real(o3l_call *call, int32_t result, double value);
int emit_pose(o3l_call *call, struct pose_results results, const struct registration *found,
              double confidence);

#endif
