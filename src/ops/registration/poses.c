#include "poses.h"

#include "cholesky.h"
#include "confidence.h"

/* Rounding to three decimals changes a product of two unit vectors by up to sqrt(3) / 1000. */
#define SLACK 2e-3

int read_pose(o3l_call *call, const char *name, const double *matrix, int dims,
              struct motion *motion)
{
    const double *m = matrix, *last = matrix + (int64_t)dims * (dims + 1);
    if (dims == 2)
        *motion = (struct motion){{{{m[0], m[1], 0}, {m[3], m[4], 0}, {0, 0, 1}}}, {m[2], m[5], 0}};
    else
        *motion = (struct motion){{{{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}}},
                                  {m[3], m[7], m[11]}};
    for (int column = 0; column <= dims; column++)
        if (!(fabs(last[column] - (column == dims)) <= SLACK))
            return o3l_fail(call, O3L_BAD_VALUE,
                            "%s must end with the row %s, but %s[%d, %d] is %g; is it transposed?",
                            name, dims == 2 ? "(0, 0, 1)" : "(0, 0, 0, 1)", name, dims, column,
                            last[column]);
    const struct xyz *rows = motion->rotation.rows;
    bool is_rotation = dot(rows[0], cross(rows[1], rows[2])) > 0;
    for (int i = 0; i < 9; i++)
        is_rotation &= fabs(dot(rows[i / 3], rows[i % 3]) - (i / 3 == i % 3)) <= SLACK;
    return is_rotation
               ? O3L_OK
               : o3l_fail(call, O3L_BAD_VALUE,
                          "%s must be rigid to three decimals, but it scales, shears or mirrors",
                          name);
}

int emit_real(o3l_call *call, int32_t result, double value)
{
    return o3l_emit(call, result, &(o3l_value){.kind = O3L_KIND_FLOAT, .real = value});
}

int emit_pose(o3l_call *call, struct pose_results results, const struct registration *found,
              double confidence)
{
    bool is_planar = found->source->dims == 2;
    int64_t side = is_planar ? 3 : 4, directions = is_planar ? DIRECTIONS_IN_PLANE : 6;
    int64_t first = is_planar ? FIRST_IN_PLANE : 0;
    o3l_array *transform = o3l_output(call, results.transform, O3L_F64, 2, (int64_t[]){side, side});
    o3l_array *information =
        o3l_output(call, results.information, O3L_F64, 2, (int64_t[]){directions, directions});
    if (!transform || !information)
        return O3L_FAILED;
    write_motion(&found->motion, found->source->dims, transform->data);
    /* Each row of a stride stands for the others. */
    for (int64_t i = 0; i < information->size; i++)
        ((double *)information->data)[i] =
            found->information[first + i / directions][first + i % directions] *
            (double)found->stride;
    bool converged = found->has_settled && confidence >= CONFIRMED;
    return emit_real(call, results.fitness, found->fitness) ||
           emit_real(call, results.rmse, found->rmse) ||
           o3l_emit(call, results.iterations,
                    &(o3l_value){.kind = O3L_KIND_INT, .integer = found->iterations}) ||
           o3l_emit(call, results.converged,
                    &(o3l_value){.kind = O3L_KIND_BOOL, .integer = converged});
}
