/* Iterative closest points by Gauss-Newton steps. A step is a small rotation about a point among
 * the pairs and then a shift, so its equations are as well conditioned on a map as at the origin.
 */
#ifndef ICP_H
#define ICP_H

#include "surface.h"

O3L_CHOICES(icp_method, ICP_POINT, ICP_PLANE, ICP_GICP);

struct registration {
    const struct surface *source, *target; /* The source is of an array. */
    int64_t stride;                        /* One of so many of its points is used. */
    enum icp_method method;
    double max_distance, tolerance, huber;
    int64_t max_iterations;
    bool only_moves; /* Spares the last search, so `fitness` and `rmse` are a step behind. */

    struct motion motion; /* The start, and with all below the result. */
    double fitness, rmse, information[6][6];
    int64_t iterations;
    bool has_settled; /* The last step was within the tolerance. */
};

/* The surfaces must be able to give the normals that the method needs. */
int register_surfaces(o3l_call *call, struct registration *registration);

/* The normal equations of some pairs, for a rotation about `pivot` and then a shift. */
struct equations {
    struct xyz pivot;
    double count, squared_errors;
    struct xyz offsets;    /* The sum of the moved source points, relative to the pivot, */
    struct matrix3 spread; /* and of their outer products. */
    double hessian[6][6], gradient[6];
};

enum { PAIRS_PER_TASK = MOST_QUERIES };

/* As columns. The source's side is not yet moved. Normals need not have length 1. */
struct pairs {
    _Alignas(64) double source[3][COLUMN_ROOM];
    double target[3][COLUMN_ROOM];
    double source_normals[3][COLUMN_ROOM], target_normals[3][COLUMN_ROOM];
    int64_t count;
};

/* Skips the pairs that lack a normal. */
typedef void equations_kernel(const struct registration *registration, struct pairs *pairs,
                              struct equations *equations);
equations_kernel VARIANTS_OF(equations_of_pairs, f64);

/* The sum of the parts, about the centre of all their pairs. */
int join_equations(o3l_call *call, const struct equations *parts, int64_t count,
                   struct equations *all);

/* Changes the motion by the solution, and returns how far that moves the paired points, as a root
 * mean square. */
double take_step(const struct equations *equations, struct motion *motion);

#endif
