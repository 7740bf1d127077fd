/* From coordinates to cells. */
#ifndef GRID_H
#define GRID_H

#include "core/segments/segments.h"
#include "core/simd/variants.h"

/* OUTSIDE is the cell of a coordinate that is not finite, or not within a bounded grid. */
enum { MAX_DIMS = 8, OUTSIDE = INT32_MIN };

/* Light passes over fewer points than this are not worth another thread. */
enum { POINTS_PER_TASK = 1 << 17 };

/* A light pass in pieces: on this thread if they are few, and otherwise enough for many cores. */
enum { POINTS_PER_PIECE = 1 << 15 };
static inline int for_each_piece(o3l_call *call, int64_t count, o3l_task task, void *context)
{
    return (count <= POINTS_PER_TASK ? serial_for : o3l_parallel_for)(call, count, POINTS_PER_PIECE,
                                                                      task, context);
}

/* The cell is floor((p - origin) * (1 / size)), with each step rounded to `precision`. */
struct grid {
    o3l_dtype dtype;     /* of the points */
    o3l_dtype precision; /* the same, or f64 */
    int dims;
    bool divides;     /* floor((p - origin) / size) instead */
    bool may_be_wide; /* Cells may reach 2^53, and need not fit int32. Not with bounds. */
    double size[MAX_DIMS], origin[MAX_DIMS];

    /* Only [origin, limit] is inside, and a coordinate below the limit is in no cell above
     * `last_cell`, which may be infinite. */
    bool bounded;
    double limit[MAX_DIMS], last_cell[MAX_DIMS];

    const char *points_name, *size_name; /* of the arguments, for errors */
};

/* Sets the size from a float, or an array of one number or one for each axis. */
int set_cell_size(o3l_call *call, struct grid *grid, const o3l_value *size);

/* `value`, rounded to the grid's precision. Without `volatile`, GCC 12 may drop the rounding when
 * it vectorises. */
static inline double rounded_for(const struct grid *grid, double value)
{
    if (grid->precision != O3L_F32)
        return value;
    volatile float rounded = (float)value;
    return rounded;
}

/* The formula for one coordinate, without regard to bounds. */
double cell_by_formula(const struct grid *grid, int axis, double coordinate);

/* Sets `dims` cells for each point from `begin` to `end`, or fails if one does not fit int32. */
int find_cells(o3l_call *call, const struct grid *grid, const void *points, int32_t *cells,
               int64_t begin, int64_t end);

/* The same, but only tells whether all fit. */
int try_to_find_cells(o3l_call *call, const struct grid *grid, const void *points, int32_t *cells,
                      int64_t count, bool *fit);

/* Sets 2 * `dims` words for each point: the low WIDE_SHIFT bits of its cells, and then the rest. */
enum { WIDE_SHIFT = 31 };
int find_wide_cells(o3l_call *call, const struct grid *grid, const void *points, int32_t *cells,
                    int64_t count);

struct bounds {
    double low[3], high[3];
};

/* The box around the 3-D points from `begin` to `end`. */
int find_bounds(o3l_call *call, const void *points, o3l_dtype dtype, int64_t begin, int64_t end,
                struct bounds *bounds);

/* Picked by the precision. Returns the first point whose cell does not fit, or `end`. */
typedef int64_t cells_kernel(const struct grid *grid, const void *points, int32_t *cells,
                             int64_t begin, int64_t end);
DECLARE_VARIANTS(cells_kernel, cells_of_points);

typedef void bounds_kernel(const void *points, int64_t begin, int64_t end, struct bounds *bounds);
DECLARE_VARIANTS(bounds_kernel, bounds_of_points);

#endif
