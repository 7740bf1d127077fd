#include "grid.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

#include "core/arrays.h"

int set_cell_size(o3l_call *call, struct grid *grid, const o3l_value *size)
{
    const o3l_array *sizes = size->kind == O3L_KIND_ARRAY ? size->array : NULL;
    for (int axis = 0; axis < grid->dims; axis++) {
        double side = sizes ? real_at(sizes, sizes->rank ? axis : 0) : size->real;
        if (grid->dtype == O3L_F32 ? isinf(1 / (float)side) : isinf(1 / side))
            return o3l_fail(call, O3L_BAD_VALUE, "%s must have a finite reciprocal, got %g",
                            grid->size_name, side);
        grid->size[axis] = side;
    }
    return O3L_OK;
}

struct job {
    const struct grid *grid;
    const void *points;
    int64_t first;
    int32_t *cells;
    _Atomic int64_t misfit;
    double (*corners)[3];
};

static int find_some_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct job *job = context;
    int64_t misfit = PICK_VARIANT(cells_of_points, call, job->grid->dtype)(
        job->grid, job->points, job->cells, job->first + begin, job->first + end);
    int64_t known = job->misfit;
    while (misfit < job->first + end && misfit < known &&
           !atomic_compare_exchange_weak(&job->misfit, &known, misfit)) {
    }
    return O3L_OK;
}

int find_cells(o3l_call *call, const struct grid *grid, const void *points, int32_t *cells,
               int64_t begin, int64_t end)
{
    struct job job = {grid, points, begin, cells, end, NULL};
    if (o3l_parallel_for(call, end - begin, POINTS_PER_TASK, find_some_cells, &job) != O3L_OK)
        return O3L_FAILED;
    if (job.misfit == end)
        return O3L_OK;
    return o3l_fail(call, O3L_BAD_VALUE,
                    "%s[%" PRId64 "] lies in a cell that does not fit int32: the point is too far "
                    "from the grid's origin for this %s",
                    grid->points_name, (int64_t)job.misfit, grid->size_name);
}

static int find_corner(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    PICK_VARIANT(lowest_corner, call, job->grid->dtype)(job->grid, job->points, job->first + begin,
                                                        job->first + end,
                                                        job->corners[begin / POINTS_PER_TASK]);
    return O3L_OK;
}

int anchor_at_lowest(o3l_call *call, struct grid *grid, const void *points, int64_t begin,
                     int64_t end)
{
    int64_t mark = o3l_mark(call), pieces = (end - begin + POINTS_PER_TASK - 1) / POINTS_PER_TASK;
    struct job job = {grid, points, begin, .corners = o3l_scratch(call, pieces, sizeof(double[3]))};
    if (!job.corners || o3l_parallel_for(call, end - begin, POINTS_PER_TASK, find_corner, &job))
        return O3L_FAILED;
    for (int64_t piece = 0; piece < pieces; piece++)
        for (int axis = 0; axis < 3; axis++)
            if (!piece || job.corners[piece][axis] < grid->origin[axis])
                grid->origin[axis] = job.corners[piece][axis];
    o3l_release(call, mark);
    return O3L_OK;
}
