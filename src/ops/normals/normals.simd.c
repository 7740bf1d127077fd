#include "normals.h"

#include <stdatomic.h>

#include "core/neighbors/trees.h"

enum { ROWS_PER_TASK = 1 << 15 };

struct masking {
    const real *points, *normals;
    real *masked;
    atomic_bool is_needed;
};

static int look_for_bad_normals(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct masking *masking = context;
    lane_int bad = 0;
    for (int64_t i = DIMS * begin; i < DIMS * end; i++)
        bad |= masking->normals[i] * 0 != 0;
    if (bad)
        masking->is_needed = true;
    return O3L_OK;
}

static int mask_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct masking *masking = context;
    for (int64_t i = DIMS * begin; i < DIMS * end; i++)
        masking->masked[i] = masking->points[i] + masking->normals[i] * 0;
    return O3L_OK;
}

/* The tree leaves out a point with a NaN coordinate, so those with a bad normal are given one. */
int VARIANT(trees_with_normals)(o3l_call *call, struct trees *trees, const struct search *search,
                                const void *normals)
{
    struct masking masking = {.points = search->layout.points.values, .normals = normals};
    if (o3l_parallel_for(call, search->layout.points.count, ROWS_PER_TASK, look_for_bad_normals,
                         &masking))
        return O3L_FAILED;
    if (!masking.is_needed)
        return VARIANT(trees_build)(call, trees, search);
    struct search *copy = o3l_scratch(call, 1, sizeof *copy);
    masking.masked = o3l_scratch(call, search->layout.points.count * DIMS, sizeof(real));
    if (!copy || !masking.masked ||
        o3l_parallel_for(call, search->layout.points.count, ROWS_PER_TASK, mask_points, &masking))
        return O3L_FAILED;
    *copy = *search;
    copy->layout.points.values = copy->layout.queries.values = masking.masked;
    return VARIANT(trees_build)(call, trees, copy);
}
