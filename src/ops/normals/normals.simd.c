#include "normals.h"

#include <float.h>
#include <stdatomic.h>

#include "core/neighbors/trees.h"

enum { ROWS_PER_TASK = 1 << 15 };

/* Clean input needs neither copy. */
struct cleaning {
    const real *points, *normals;
    real *masked, *scaled;
    atomic_bool needs_mask, needs_scaling;
};

ALWAYS_INLINE bool has_direction(const real *normal)
{
    return (normal[0] * 0 + normal[1] * 0 + normal[2] * 0 == 0) &
           ((normal[0] != 0) | (normal[1] != 0) | (normal[2] != 0));
}

ALWAYS_INLINE bool is_unit(const real *normal)
{
    const real rounding = (real)(8 * (REAL_BYTES == 4 ? FLT_EPSILON : DBL_EPSILON));
    real square = normal[0] * normal[0] + normal[1] * normal[1] + normal[2] * normal[2];
    return (square >= 1 - rounding) & (square <= 1 + rounding);
}

static int inspect_normals(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct cleaning *cleaning = context;
    bool needs_mask = false, needs_scaling = false;
    for (const real *normal = cleaning->normals + DIMS * begin;
         normal < cleaning->normals + DIMS * end; normal += DIMS)
        if (!is_unit(normal)) {
            needs_mask |= !has_direction(normal);
            needs_scaling |= has_direction(normal);
        }
    if (needs_mask)
        cleaning->needs_mask = true;
    if (needs_scaling)
        cleaning->needs_scaling = true;
    return O3L_OK;
}

/* The tree leaves out a point with a NaN coordinate, so those without a direction are given one. */
static int mask_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cleaning *cleaning = context;
    for (int64_t i = DIMS * begin; i < DIMS * end; i += DIMS) {
        bool is_kept = has_direction(cleaning->normals + i);
        for (int axis = 0; axis < DIMS; axis++)
            cleaning->masked[i + axis] = is_kept ? cleaning->points[i + axis] : NAN;
    }
    return O3L_OK;
}

static int scale_normals(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cleaning *cleaning = context;
    for (int64_t i = DIMS * begin; i < DIMS * end; i += DIMS) {
        const real *normal = cleaning->normals + i;
        /* Dividing by the sum first keeps the squares in range. */
        double size = fabs((double)normal[0]) / 4 + fabs((double)normal[1]) / 4 +
                      fabs((double)normal[2]) / 4 + DBL_MIN;
        double x = normal[0] / size, y = normal[1] / size, z = normal[2] / size;
        double length = sqrt(x * x + y * y + z * z);
        const real unit[] = {(real)(x / length), (real)(y / length), (real)(z / length)};
        memcpy(cleaning->scaled + i, is_unit(normal) ? normal : unit, sizeof unit);
    }
    return O3L_OK;
}

int VARIANT(trees_with_normals)(o3l_call *call, struct trees *trees, const struct search *search,
                                const void *normals, const void **unit_normals)
{
    int64_t count = search->layout.points.count;
    struct cleaning cleaning = {.points = search->layout.points.values, .normals = normals};
    if (o3l_parallel_for(call, count, ROWS_PER_TASK, inspect_normals, &cleaning))
        return O3L_FAILED;
    if (cleaning.needs_scaling &&
        (!(cleaning.scaled = o3l_scratch(call, count * DIMS, sizeof(real))) ||
         o3l_parallel_for(call, count, ROWS_PER_TASK, scale_normals, &cleaning)))
        return O3L_FAILED;
    *unit_normals = cleaning.needs_scaling ? cleaning.scaled : normals;
    if (!cleaning.needs_mask)
        return VARIANT(trees_build)(call, trees, search);
    struct search *copy = o3l_scratch(call, 1, sizeof *copy);
    cleaning.masked = o3l_scratch(call, count * DIMS, sizeof(real));
    if (!copy || !cleaning.masked ||
        o3l_parallel_for(call, count, ROWS_PER_TASK, mask_points, &cleaning))
        return O3L_FAILED;
    *copy = *search;
    copy->layout.points.values = copy->layout.queries.values = cleaning.masked;
    return VARIANT(trees_build)(call, trees, copy);
}
