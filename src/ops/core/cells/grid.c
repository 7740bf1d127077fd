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
        if (isinf(rounded_for(grid, 1 / side)))
            return o3l_fail(call, O3L_BAD_VALUE, "%s must have a finite reciprocal, got %g",
                            grid->size_name, side);
        grid->size[axis] = side;
    }
    return O3L_OK;
}

/* A double has over twice the digits of a float, so rounding twice gives the float's own result. */
double cell_by_formula(const struct grid *grid, int axis, double coordinate)
{
    double offset = rounded_for(grid, coordinate - grid->origin[axis]), size = grid->size[axis];
    return floor(
        rounded_for(grid, grid->divides ? offset / size : offset * rounded_for(grid, 1 / size)));
}

struct cell_pass {
    const struct grid *grid;
    const void *points;
    int32_t *cells;
    int64_t first;
    _Atomic int64_t misfit; /* the lowest point whose cell does not fit */
};

static void report_misfit(struct cell_pass *pass, int64_t point)
{
    int64_t known = pass->misfit;
    while (point < known && !atomic_compare_exchange_weak(&pass->misfit, &known, point)) {
    }
}

static int fail_for_misfit(o3l_call *call, const struct cell_pass *pass, const char *problem)
{
    return o3l_fail(call, O3L_BAD_VALUE,
                    "%s[%" PRId64 "] lies in a cell that %s: the point is too far from the grid's "
                    "origin for this %s",
                    pass->grid->points_name, (int64_t)pass->misfit, problem, pass->grid->size_name);
}

static int find_some_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct cell_pass *pass = context;
    int64_t misfit = PICK_VARIANT(cells_of_points, call, pass->grid->precision)(
        pass->grid, pass->points, pass->cells, pass->first + begin, pass->first + end);
    if (misfit < pass->first + end)
        report_misfit(pass, misfit);
    return O3L_OK;
}

int find_cells(o3l_call *call, const struct grid *grid, const void *points, int32_t *cells,
               int64_t begin, int64_t end)
{
    struct cell_pass pass = {grid, points, cells, begin, end};
    if (for_each_piece(call, end - begin, find_some_cells, &pass) != O3L_OK)
        return O3L_FAILED;
    return pass.misfit == end ? O3L_OK : fail_for_misfit(call, &pass, "does not fit int32");
}

int try_to_find_cells(o3l_call *call, const struct grid *grid, const void *points, int32_t *cells,
                      int64_t count, bool *fit)
{
    struct cell_pass pass = {grid, points, cells, 0, count};
    int status = for_each_piece(call, count, find_some_cells, &pass);
    *fit = pass.misfit == count;
    return status;
}

static int find_some_wide_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct cell_pass *pass = context;
    const struct grid grid = *pass->grid;
    const o3l_array points = {.data = (void *)pass->points, .dtype = grid.dtype};
    for (int64_t i = begin; i < end; i++) {
        int32_t *words = pass->cells + 2 * i * grid.dims;
        bool finite = true, fits = true;
        for (int axis = 0; axis < grid.dims; axis++) {
            double coordinate = real_at(&points, i * grid.dims + axis);
            double cell = cell_by_formula(&grid, axis, coordinate);
            finite &= isfinite(coordinate) != 0;
            fits &= fabs(cell) <= 0x1p53;
            int64_t whole = fits ? (int64_t)cell : 0;
            words[axis] = (int32_t)(whole & INT32_MAX);
            words[grid.dims + axis] = (int32_t)(whole >> WIDE_SHIFT);
        }
        if (!finite)
            words[0] = OUTSIDE;
        else if (!fits)
            report_misfit(pass, i);
    }
    return O3L_OK;
}

int find_wide_cells(o3l_call *call, const struct grid *grid, const void *points, int32_t *cells,
                    int64_t count)
{
    struct cell_pass pass = {grid, points, cells, 0, count};
    if (for_each_piece(call, count, find_some_wide_cells, &pass) != O3L_OK)
        return O3L_FAILED;
    return pass.misfit == count ? O3L_OK : fail_for_misfit(call, &pass, "is beyond 2^53");
}

struct bounds_pass {
    bounds_kernel *kernel;
    const void *points;
    int64_t first;
    struct bounds *pieces;
};

static int bound_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct bounds_pass *pass = context;
    pass->kernel(pass->points, pass->first + begin, pass->first + end,
                 pass->pieces + begin / POINTS_PER_PIECE);
    return O3L_OK;
}

int find_bounds(o3l_call *call, const void *points, o3l_dtype dtype, int64_t begin, int64_t end,
                struct bounds *bounds)
{
    int64_t mark = o3l_mark(call), pieces = pieces_of(end - begin, POINTS_PER_PIECE);
    struct bounds_pass pass = {PICK_VARIANT(bounds_of_points, call, dtype), points, begin,
                               o3l_scratch(call, pieces, sizeof *bounds)};
    if (!pass.pieces || for_each_piece(call, end - begin, bound_piece, &pass))
        return O3L_FAILED;
    *bounds = pieces ? pass.pieces[0] : (struct bounds){{0}, {0}};
    for (int64_t piece = 1; piece < pieces; piece++)
        for (int axis = 0; axis < 3; axis++) {
            bounds->low[axis] = fmin(bounds->low[axis], pass.pieces[piece].low[axis]);
            bounds->high[axis] = fmax(bounds->high[axis], pass.pieces[piece].high[axis]);
        }
    o3l_release(call, mark);
    return O3L_OK;
}
