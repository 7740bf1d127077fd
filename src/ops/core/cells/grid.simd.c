/* Coordinates stay interleaved. LANES points fill `dims` vectors, so the axis of each lane repeats
 * with that period. */
#include "grid.h"

#include "core/simd/arithmetic.h"

typedef int32_t cell_vec __attribute__((vector_size(4 * LANES)));

struct lane_grid {
    real origin[MAX_DIMS * LANES], scale[MAX_DIMS * LANES], limit[MAX_DIMS * LANES];
};

/* Of LANES points. Returns the lanes, of any vector, in which a cell did not fit. */
ALWAYS_INLINE lane_set cells_of_block(const struct lane_grid *grid, const real *points,
                                      int32_t *cells, int dims, bool divides, bool bounded,
                                      lane_set *misfits)
{
    lane_set any = 0;
    for (int64_t v = 0; v < dims; v++) {
        vec p = load(points + v * LANES), origin = load(grid->origin + v * LANES);
        vec scale = load(grid->scale + v * LANES);
        vec cell = round_down(divides ? (p - origin) / scale : (p - origin) * scale);
        if (bounded)
            cell =
                choose((p >= origin) & (p <= load(grid->limit + v * LANES)), cell, splat(OUTSIDE));
        ivec fits = (cell >= (real)-0x1p31) & (cell < (real)0x1p31);
        cell_vec whole = __builtin_convertvector((vec)((ivec)cell & fits), cell_vec);
        memcpy(cells + v * LANES, &whole, sizeof whole);
        any |= misfits[v] = lanes_of(fits) ^ ALL_LANES;
    }
    return any;
}

/* A point that is outside on one axis needs no cell on the others. */
static int64_t first_misfit(const struct grid *grid, const int32_t *cells, const lane_set *misfits)
{
    for (int point = 0; point < LANES; point++) {
        bool misfit = false, outside = false;
        for (int at = point * grid->dims; at < (point + 1) * grid->dims; at++) {
            misfit |= misfits[at / LANES] >> at % LANES & 1;
            outside |= grid->bounded && cells[at] == OUTSIDE;
        }
        if (misfit && !outside)
            return point;
    }
    return LANES;
}

int64_t VARIANT(cells_of_points)(const struct grid *grid, const void *points, int32_t *cells,
                                 int64_t begin, int64_t end)
{
    const int dims = grid->dims;
    const bool divides = grid->divides, bounded = grid->bounded;
    struct lane_grid lanes;
    for (int axis = 0; axis < dims; axis++) {
        real scale = divides ? (real)grid->size[axis] : 1 / (real)grid->size[axis];
        for (int at = axis; at < dims * LANES; at += dims) {
            lanes.origin[at] = (real)grid->origin[axis];
            lanes.scale[at] = scale;
            lanes.limit[at] = (real)grid->limit[axis];
        }
    }
    real last_points[MAX_DIMS * LANES];
    int32_t last_cells[MAX_DIMS * LANES];
    for (int64_t i = begin; i < end; i += LANES) {
        const real *from = (const real *)points + i * dims;
        int32_t *to = cells + i * dims;
        if (end - i < LANES) {
            memcpy(last_points, lanes.origin, sizeof(vec) * dims);
            from = memcpy(last_points, from, (end - i) * dims * sizeof(real));
            to = last_cells;
        }
        lane_set misfits[MAX_DIMS];
        if (cells_of_block(&lanes, from, to, dims, divides, bounded, misfits)) {
            int64_t point = first_misfit(grid, to, misfits);
            if (point < LANES)
                return smaller(i + point, end - 1);
        }
        if (end - i < LANES)
            memcpy(cells + i * dims, last_cells, (end - i) * dims * sizeof *cells);
    }
    return end;
}

void VARIANT(lowest_corner)(const struct grid *grid, const void *points, int64_t begin, int64_t end,
                            double *origin)
{
    const real *coordinates = points;
    vec least[3] = {splat(INFINITY), splat(INFINITY), splat(INFINITY)};
    int64_t i = begin;
    for (; i + LANES <= end; i += LANES)
        UNROLLED_FOR (int64_t v = 0; v < 3; v++)
            least[v] = minimum(least[v], load(coordinates + 3 * i + v * LANES));
    real lanes[3 * LANES];
    memcpy(lanes, least, sizeof lanes);
    for (int axis = 0; axis < 3; axis++) {
        real low = INFINITY, size = (real)grid->size[axis];
        for (int at = axis; at < 3 * LANES; at += 3)
            low = lanes[at] < low ? lanes[at] : low;
        for (int64_t at = 3 * i + axis; at < 3 * end; at += 3)
            low = coordinates[at] < low ? coordinates[at] : low;
        origin[axis] = (real)floor((double)(low * (1 / size))) * size;
    }
}

/* The rest are plain loops, which the compiler vectorises. */

ALWAYS_INLINE int64_t measure_each(const int32_t *cells, int dims, int64_t count,
                                   struct cell_box *result)
{
    struct cell_box box;
    for (int axis = 0; axis < MAX_DIMS; axis++) {
        box.low[axis] = INT32_MAX;
        box.high[axis] = INT32_MIN;
    }
    int32_t inside = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t signs = 0;
        for (int axis = 0; axis < dims; axis++) {
            int32_t cell = cells[i * dims + axis];
            box.low[axis] = cell < box.low[axis] ? cell : box.low[axis];
            box.high[axis] = cell > box.high[axis] ? cell : box.high[axis];
            signs |= cell;
        }
        inside += signs >= 0;
    }
    *result = box;
    return inside;
}

int64_t VARIANT(measure_cells)(const int32_t *cells, int dims, int64_t count, struct cell_box *box)
{
    return dims == 3 ? measure_each(cells, 3, count, box) : measure_each(cells, dims, count, box);
}
