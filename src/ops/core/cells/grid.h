/* From coordinates to cells. Each step is rounded to the coordinates' dtype. */
#ifndef GRID_H
#define GRID_H

#include "core/segments/segments.h"
#include "core/simd/variants.h"

enum { MAX_DIMS = 8, OUTSIDE = -1 };

/* Light passes over fewer points than this are not worth another thread. */
enum { POINTS_PER_TASK = 1 << 17 };

/* The cell is floor((p - origin) * (1 / size)). All numbers are already rounded to the dtype. */
struct grid {
    o3l_dtype dtype;
    int dims;
    bool divides; /* floor((p - origin) / size) instead */
    bool bounded; /* A coordinate that is not in [origin, limit] gets the cell OUTSIDE. */
    double size[MAX_DIMS], origin[MAX_DIMS], limit[MAX_DIMS];
    const char *points_name, *size_name; /* of the arguments, for errors */
};

/* Sets the size from one number, or one for each axis, of the grid's dtype or else f64. */
int set_cell_size(o3l_call *call, struct grid *grid, const o3l_value *size);

/* Sets the cells of the points from `begin` to `end`, or fails if one does not fit int32. */
int find_cells(o3l_call *call, const struct grid *grid, const void *points, int32_t *cells,
               int64_t begin, int64_t end);

/* Moves the origin of a 3-D grid to the corner of the cell that holds the lowest coordinates. */
int anchor_at_lowest(o3l_call *call, struct grid *grid, const void *points, int64_t begin,
                     int64_t end);

/* Returns the first point whose cell does not fit, or `end`. */
typedef int64_t cells_kernel(const struct grid *grid, const void *points, int32_t *cells,
                             int64_t begin, int64_t end);
DECLARE_VARIANTS(cells_kernel, cells_of_points);

/* The origin that these points alone would give. */
typedef void corner_kernel(const struct grid *grid, const void *points, int64_t begin, int64_t end,
                           double *origin);
DECLARE_VARIANTS(corner_kernel, lowest_corner);

struct cell_box {
    int32_t low[MAX_DIMS], high[MAX_DIMS];
};

/* Sets the box around the cells, and returns how many are negative on no axis. */
typedef int64_t measure_kernel(const int32_t *cells, int dims, int64_t count, struct cell_box *box);
DECLARE_VARIANTS(measure_kernel, measure_cells);

#endif
