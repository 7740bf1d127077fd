/* Coordinates stay interleaved. LANES points fill `dims` vectors, so the axis of each lane repeats
 * with that period. */
#include "grid.h"

#include "core/simd/arithmetic.h"

typedef int32_t cell_vec __attribute__((vector_size(4 * LANES)));

/* The grid's numbers for each lane of the vectors of a block. */
struct lane_grid {
    vec origin[MAX_DIMS], size[MAX_DIMS], reciprocal[MAX_DIMS], limit[MAX_DIMS];
    vec last_cell[MAX_DIMS];
};

enum formula { PRODUCT, QUOTIENT, CORRECTED_PRODUCT };
enum { BLOCKS_PER_TRY = 256 / LANES };

struct method {
    enum formula formula;
    bool bounded;
    bool widens; /* The coordinates are floats, and the lanes doubles. */
};

/* One fused correction of the product with the rounded reciprocal gives the correctly rounded
 * quotient (Brisebarre, Muller and Raina, 2004), several times faster than a division. The theorem
 * excludes underflow, so the sizes must be such that no quotient underflows to zero. */
static enum formula choose_formula(const struct grid *grid)
{
    double largest = grid->dtype == O3L_F32 ? 0x1p500 : 1;
    bool may_correct = HAS_FUSED_MULTIPLY_ADD && REAL_BYTES == 8 && !grid->bounded;
    for (int axis = 0; axis < grid->dims; axis++)
        may_correct &= grid->size[axis] > 0x1p-500 && grid->size[axis] <= largest;
    return !grid->divides ? PRODUCT : may_correct ? CORRECTED_PRODUCT : QUOTIENT;
}

ALWAYS_INLINE vec in_cells(const struct lane_grid *grid, int64_t v, vec offset,
                           enum formula formula)
{
    if (formula == QUOTIENT)
        return offset / grid->size[v];
    vec product = offset * grid->reciprocal[v];
    if (formula == PRODUCT)
        return product;
    return multiply_add(multiply_add(-product, grid->size[v], offset), grid->reciprocal[v],
                        product);
}

ALWAYS_INLINE vec load_coordinates(const void *points, int64_t v, bool widens)
{
    if (!widens)
        return load((const real *)points + v * LANES);
    vec doubles;
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
        doubles[lane] = ((const float *)points)[v * LANES + lane];
    return doubles;
}

/* The cells of one vector of coordinates, which need not fit int32. */
ALWAYS_INLINE vec cells_of_lanes(const struct lane_grid *grid, int64_t v, vec p,
                                 struct method method)
{
    vec cell = round_down(in_cells(grid, v, p - grid->origin[v], method.formula));
    if (!method.bounded)
        return cell;
    cell = choose(p < grid->limit[v], minimum(cell, grid->last_cell[v]), cell);
    return choose(clamp(p, grid->origin[v], grid->limit[v]) == p, cell, splat((real)OUTSIDE));
}

ALWAYS_INLINE void store_cells(int32_t *to, vec cells)
{
    cell_vec whole = __builtin_convertvector(cells, cell_vec);
    memcpy(to, &whole, sizeof whole);
}

/* Of `blocks` times LANES points. The cells are good only if this returns true, which it does
 * unless one is too large or, without bounds, a coordinate is not finite. */
ALWAYS_INLINE bool try_blocks(const struct lane_grid *restrict grid, const void *points,
                              int32_t *restrict cells, int64_t blocks, int dims,
                              struct method method)
{
    vec highest_cell = splat(0), lowest_cell = splat(0);
    for (int64_t block = 0, at = 0; block < blocks; block++)
        for (int64_t v = 0; v < dims; v++, at++) {
            vec cell = cells_of_lanes(grid, v, load_coordinates(points, at, method.widens), method);
            if (!method.bounded) {
                cell = maximum(cell, splat((real)OUTSIDE));
                lowest_cell = minimum(cell, lowest_cell);
            }
            highest_cell = maximum(cell, highest_cell);
            store_cells(cells + at * LANES, cell);
        }
    return !any_lane((highest_cell >= (real)0x1p31) | (lowest_cell <= (real)OUTSIDE));
}

static bool try_blocks_by(const struct lane_grid *grid, const void *points, int32_t *cells,
                          int64_t blocks, int dims, struct method method)
{
    if (dims == 3 && method.bounded && method.formula == PRODUCT && !method.widens)
        return try_blocks(grid, points, cells, blocks, 3, (struct method){PRODUCT, true, false});
    if (dims == 3 && !method.bounded && method.formula == PRODUCT && !method.widens)
        return try_blocks(grid, points, cells, blocks, 3, (struct method){PRODUCT, false, false});
    if (dims == 3 && !method.bounded && method.formula == CORRECTED_PRODUCT && method.widens)
        return try_blocks(grid, points, cells, blocks, 3,
                          (struct method){CORRECTED_PRODUCT, false, true});
    if (dims == 3 && !method.bounded && method.formula == QUOTIENT && !method.widens)
        return try_blocks(grid, points, cells, blocks, 3, (struct method){QUOTIENT, false, false});
    return try_blocks(grid, points, cells, blocks, dims, method);
}

/* Of LANES points. Sets the lanes of each vector in which a cell did not fit, and tells if any. */
static bool cells_of_block(const struct lane_grid *grid, const void *points, int32_t *cells,
                           int dims, struct method method, lane_set *misfits)
{
    lane_set any = 0;
    for (int64_t v = 0; v < dims; v++) {
        vec p = load_coordinates(points, v, method.widens),
            cell = cells_of_lanes(grid, v, p, method);
        ivec inside = method.bounded ? cell != (real)OUTSIDE : absolute(p) < (real)INFINITY;
        ivec fits = absolute(cell) < (real)0x1p31;
        store_cells(cells + v * LANES, choose(fits, cell, splat((real)OUTSIDE)));
        any |= misfits[v] = lanes_of(inside & ~fits);
    }
    return any;
}

/* A point that is outside on one axis needs no cell on the others. */
static int64_t first_misfit(int dims, const int32_t *cells, const lane_set *misfits)
{
    for (int point = 0; point < LANES; point++) {
        bool misfit = false, outside = false;
        for (int at = point * dims; at < (point + 1) * dims; at++) {
            bool too_large = misfits[at / LANES] >> at % LANES & 1;
            misfit |= too_large;
            outside |= !too_large && cells[at] == OUTSIDE;
        }
        if (misfit && !outside)
            return point;
    }
    return LANES;
}

static void spread_over_lanes(const struct grid *grid, struct lane_grid *lanes)
{
    for (int at = 0, axis = 0; at < grid->dims * LANES; at++) {
        int v = at / LANES, lane = at % LANES;
        lanes->origin[v][lane] = (real)grid->origin[axis];
        lanes->size[v][lane] = (real)grid->size[axis];
        lanes->limit[v][lane] = (real)grid->limit[axis];
        lanes->last_cell[v][lane] = (real)grid->last_cell[axis];
        axis = axis + 1 < grid->dims ? axis + 1 : 0;
    }
    for (int v = 0; v < grid->dims; v++)
        lanes->reciprocal[v] = 1 / lanes->size[v];
}

int64_t VARIANT(cells_of_points)(const struct grid *grid, const void *points, int32_t *cells,
                                 int64_t begin, int64_t end)
{
    const int dims = grid->dims;
    const struct method method = {choose_formula(grid), grid->bounded,
                                  REAL_BYTES == 8 && grid->dtype == O3L_F32};
    const int64_t point_bytes = dims * o3l_item_bytes(grid->dtype);
    struct lane_grid lanes;
    spread_over_lanes(grid, &lanes);
    real last_points[MAX_DIMS * LANES];
    int32_t last_cells[MAX_DIMS * LANES];
    for (int64_t i = begin, tried = begin; i < end; i += LANES) {
        const void *from = (const char *)points + i * point_bytes;
        int32_t *to = cells + i * dims;
        int64_t blocks = smaller((end - i) / LANES, BLOCKS_PER_TRY);
        if (i >= tried && blocks) {
            tried = i + blocks * LANES;
            if (try_blocks_by(&lanes, from, to, blocks, dims, method)) {
                i = tried - LANES;
                continue;
            }
        }
        if (end - i < LANES) {
            memset(last_points, -1, sizeof(vec) * dims); /* NaN, which is no misfit */
            from = memcpy(last_points, from, (end - i) * point_bytes);
            to = last_cells;
        }
        lane_set misfits[MAX_DIMS];
        if (cells_of_block(&lanes, from, to, dims, method, misfits)) {
            int64_t point = first_misfit(dims, to, misfits);
            if (point < LANES)
                return i + point;
        }
        if (end - i < LANES)
            memcpy(cells + i * dims, last_cells, (end - i) * dims * sizeof *cells);
    }
    return end;
}

void VARIANT(bounds_of_points)(const void *points, int64_t begin, int64_t end,
                               struct bounds *bounds)
{
    const real *coordinates = points;
    vec lows[3] = {splat(INFINITY), splat(INFINITY), splat(INFINITY)};
    vec highs[3] = {-lows[0], -lows[0], -lows[0]};
    int64_t i = begin;
    for (; i + LANES <= end; i += LANES)
        UNROLLED_FOR (int64_t v = 0; v < 3; v++) {
            vec p = load(coordinates + 3 * i + v * LANES);
            lows[v] = minimum(p, lows[v]);
            highs[v] = maximum(p, highs[v]);
        }
    real low_lanes[3 * LANES], high_lanes[3 * LANES];
    memcpy(low_lanes, lows, sizeof lows);
    memcpy(high_lanes, highs, sizeof highs);
    for (int axis = 0; axis < 3; axis++) {
        real low = INFINITY, high = -INFINITY;
        for (int at = axis; at < 3 * LANES; at += 3) {
            low = low_lanes[at] < low ? low_lanes[at] : low;
            high = high_lanes[at] > high ? high_lanes[at] : high;
        }
        for (int64_t at = 3 * i + axis; at < 3 * end; at += 3) {
            low = coordinates[at] < low ? coordinates[at] : low;
            high = coordinates[at] > high ? coordinates[at] : high;
        }
        bounds->low[axis] = low;
        bounds->high[axis] = high;
    }
}
