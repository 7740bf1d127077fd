/* The steps that look at every point: into cells, and back from the cells' facets to heights. */
#include <stdatomic.h>
#include <stdlib.h>

#include "core/simd/simd.h"
#include "ground.h"

enum { ROWS_PER_TASK = 1 << 14, BLOCK = 256, AHEAD = 48, HALF_OF_CELLS = 1 << (CELL_BITS - 1) };

/* An item's points or queries. */
struct rows {
    const char *name;
    const real *values;
    int64_t first, count, width;
    const uint8_t *kept; /* or NULL for all */
};

struct item {
    const struct ground_request *request;
    double middle[2]; /* the corner of the cell HALF_OF_CELLS on each axis */
    struct cells cells;
    struct rows measured;
    struct terrain terrain;
};

ALWAYS_INLINE bool is_used(const struct rows *rows, int64_t row)
{
    const real *point = rows->values + rows->width * row;
    return (point[0] * 0 + point[1] * 0 + point[rows->width - 1] * 0 == 0) &
           (!rows->kept || rows->kept[row]);
}

static int compare_reals(const void *a, const void *b)
{
    return (*(const real *)a > *(const real *)b) - (*(const real *)a < *(const real *)b);
}

/* Cells are numbered from near the median of a sample, at a multiple of any block's side. */
static int find_middle(o3l_call *call, struct item *item, const struct rows *rows)
{
    enum { SAMPLES = 63, ALIGNMENT = 1 << 24 };
    real sample[2][SAMPLES];
    int size = 0;
    for (int64_t part = 0; part < SAMPLES; part++)
        for (int64_t i = rows->count * part / SAMPLES; i < rows->count * (part + 1) / SAMPLES;
             i++) {
            real x = rows->values[3 * i], y = rows->values[3 * i + 1];
            if (is_used(rows, i) && isfinite(x) && isfinite(y)) {
                sample[0][size] = x;
                sample[1][size++] = y;
                break;
            }
            if (o3l_poll_step(call, i) != O3L_OK)
                return O3L_FAILED;
        }
    for (int axis = 0; axis < 2 && size; axis++) {
        qsort(sample[axis], (size_t)size, sizeof(real), compare_reals);
        item->middle[axis] =
            round(sample[axis][size / 2] * item->cells.scale / ALIGNMENT) * ALIGNMENT;
    }
    return O3L_OK;
}

struct numbering {
    const struct item *item;
    struct rows rows;
    int32_t *pairs;
    _Atomic int64_t first_stray;
};

/* The cells of a block on one axis. One that is out of range, or NaN, is 0 or 2^CELL_BITS. */
ALWAYS_INLINE void number_axis(const double *values, int64_t count, double scale, double middle,
                               int32_t *cells)
{
    enum { DOUBLES = sizeof(dvec) / sizeof(double) };
    typedef int32_t numbers __attribute__((vector_size(DOUBLES * sizeof(int32_t))));
    /* Surveys round their coordinates. Those on an edge stay in the upper cell despite rounding. */
    const double nudge = 0x1.6p-17, to_whole = 0x1.8p52;
    const dvec zero = {0};
    for (int64_t i = 0; i < count; i += DOUBLES) {
        dvec place = (dvec)load(values + i) * scale + (nudge - 0.5) - middle;
        place = (place + to_whole) - (to_whole - HALF_OF_CELLS);
        place = minimum_double(maximum_double(place, zero), zero + 2.0 * HALF_OF_CELLS);
        numbers whole = __builtin_convertvector(place, numbers);
        memcpy(cells + i, &whole, sizeof whole);
    }
}

static void report_stray(struct numbering *numbering, int64_t row)
{
    int64_t held = numbering->first_stray;
    while (row < held && !atomic_compare_exchange_weak(&numbering->first_stray, &held, row))
        continue;
}

static int number_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct numbering *numbering = context;
    const struct rows rows = numbering->rows;
    double axes[2][BLOCK] = {0};
    int32_t cells[2][BLOCK], left_out[BLOCK], is_far[BLOCK];
    for (int64_t first = begin; first < end; first += BLOCK) {
        int32_t *pairs = numbering->pairs + 2 * first, any_far = 0;
        int64_t count = smaller(BLOCK, end - first);
        for (int64_t i = 0; i < count; i++) {
            axes[0][i] = rows.values[rows.width * (first + i)];
            axes[1][i] = rows.values[rows.width * (first + i) + 1];
            left_out[i] = is_used(&rows, first + i) ? 0 : -1;
        }
        for (int axis = 0; axis < 2; axis++)
            number_axis(axes[axis], count, numbering->item->cells.scale,
                        numbering->item->middle[axis], cells[axis]);
        for (int64_t i = 0; i < count; i++) {
            const int32_t in_range = (1 << CELL_BITS) - 1;
            is_far[i] = ~left_out[i] & (!(cells[0][i] & in_range) | !(cells[1][i] & in_range));
            any_far |= is_far[i];
            pairs[2 * i] = cells[0][i] | left_out[i];
            pairs[2 * i + 1] = cells[1][i] | left_out[i];
        }
        for (int64_t i = 0; any_far && i < count; i++)
            if (is_far[i])
                report_stray(numbering, first + i);
    }
    return O3L_OK;
}

static int sort_rows(o3l_call *call, const struct item *item, struct rows rows,
                     struct cell_grid *grid)
{
    struct numbering numbering = {item, rows, o3l_scratch(call, rows.count, 2 * sizeof(int32_t)),
                                  INT64_MAX};
    if (!numbering.pairs ||
        o3l_parallel_for(call, rows.count, ROWS_PER_TASK, number_cells, &numbering))
        return O3L_FAILED;
    int64_t stray = numbering.first_stray;
    if (stray == INT64_MAX)
        return sort_into_cells(call, grid, numbering.pairs, rows.count);
    const real *point = rows.values + rows.width * stray;
    return o3l_fail(call, O3L_BAD_VALUE,
                    "%s[%lld] is at x = %g, y = %g, which is over 5e8 cells from the middle of the "
                    "points: remove that row, or raise cell_size from %g",
                    rows.name, (long long)rows.first + stray, (double)point[0], (double)point[1],
                    item->request->cell_size);
}

/* The z of a cell's points, and infinity up to a whole vector. */
struct column {
    real *z;
    int64_t count;
};

ALWAYS_INLINE int64_t count_up_to(struct column column, real limit)
{
    int64_t count = 0;
    for (int64_t i = 0; i < column.count; i += LANES)
        count += lane_count(lanes_at_most(load(column.z + i), splat(limit)));
    return count;
}

ALWAYS_INLINE real lowest_above(struct column column, real limit)
{
    vec least = splat(INFINITY);
    for (int64_t i = 0; i < column.count; i += LANES)
        least = minimum(choose(load(column.z + i) > limit, load(column.z + i), least), least);
    return lowest(least);
}

/* The lowest z, unless that belongs to a few strays under a dense, thin layer. */
static real floor_of(struct column column, double cell_size)
{
    enum { MOST_LAYERS = 8, MAJORITY = 8 };
    const real gap = (real)(0.2503 * cell_size), thickness = (real)(0.1503 * cell_size);
    real least = lowest_above(column, -INFINITY), level = least;
    for (int layer = 0; layer < MOST_LAYERS && column.count > MAJORITY; layer++) {
        int64_t below = count_up_to(column, level + gap);
        if ((MAJORITY + 1) * below > column.count)
            break;
        level = lowest_above(column, level + gap);
        if (count_up_to(column, level + thickness) - below >= MAJORITY * below)
            return level;
    }
    return least;
}

static bool rises_like_a_wall(struct column column, real level, double cell_size)
{
    enum { LEAST_POINTS = 8 };
    real foot = level + (real)(0.3003 * cell_size), top = level + (real)(1.003 * cell_size);
    if (column.count <= LEAST_POINTS)
        return false;
    int64_t below_top = count_up_to(column, top);
    return below_top < column.count && below_top - count_up_to(column, foot) >= LEAST_POINTS;
}

static int find_lows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct item *item = context;
    const struct cells *cells = &item->cells;
    const int64_t *splits = cells->grid.contents.splits;
    const real *points = (const real *)cells->points->data + 3 * cells->first_row;
    const double size = item->request->cell_size;
    int64_t mark = o3l_mark(call), work = 0;
    real *z = o3l_scratch(call, splits[end] - splits[begin] + LANES, sizeof(real));
    if (!z)
        return O3L_FAILED;
    for (int64_t cell = begin; cell < end; cell++) {
        const int32_t *members = cells->grid.contents.members + splits[cell];
        struct column column = {z, splits[cell + 1] - splits[cell]};
        for (int64_t i = 0; i < column.count; i++)
            z[i] = points[3 * (int64_t)members[i] + 2];
        store(z + column.count, splat(INFINITY));
        real level = floor_of(column, size);
        struct position low = {0, 0, 2 * MAX_LEVEL};
        for (int64_t i = 0; i < column.count; i += LANES)
            for (lane_set ties = lanes_of(load(z + i) == level) & lanes_below(column.count - i);
                 ties; ties &= ties - 1) {
                struct position point = position_at(cells, members[i + __builtin_ctz(ties)]);
                low = is_lower(point, low) ? point : low;
            }
        cells->lows[cell] = low;
        cells->is_wall[cell] = rises_like_a_wall(column, level, size);
        if (o3l_poll_after(call, &work, column.count) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

/* Known ground has no objects to avoid, so a cell takes the centroid of its points. */
static int find_centroids(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct cells *cells = &((const struct item *)context)->cells;
    const struct segments *contents = &cells->grid.contents;
    for (int64_t cell = begin; cell < end; cell++) {
        int64_t start = contents->splits[cell], stop = contents->splits[cell + 1];
        struct position first = position_at(cells, contents->members[start]), sum = {0};
        for (int64_t i = start + 1; i < stop; i++) {
            struct position point = position_at(cells, contents->members[i]);
            sum.x += point.x - first.x, sum.y += point.y - first.y, sum.z += point.z - first.z;
            if (o3l_poll_step(call, i) != O3L_OK)
                return O3L_FAILED;
        }
        double count = (double)(stop - start);
        cells->lows[cell] = (struct position){first.x + sum.x / count, first.y + sum.y / count,
                                              first.z + sum.z / count};
    }
    return O3L_OK;
}

static int find_ground(o3l_call *call, struct item *item)
{
    struct cells *cells = &item->cells;
    if (!(cells->lows = o3l_scratch(call, cells->grid.count, sizeof *cells->lows)))
        return O3L_FAILED;
    if (item->request->known_ground)
        return for_each_segment(call, &cells->grid.contents, ROWS_PER_TASK, find_centroids, item);
    return !(cells->is_wall = o3l_scratch(call, cells->grid.count, sizeof(bool))) ||
           for_each_segment(call, &cells->grid.contents, ROWS_PER_TASK, find_lows, item) ||
           PICK_F32_VARIANT(lift_pits, call)(call, cells) ||
           PICK_F32_VARIANT(find_tangents, call)(call, cells) || find_seeds(call, cells) ||
           PICK_F32_VARIANT(grow_ground, call)(call, cells);
}

/* The heights that count as ground. By default more is allowed below, for ditches. */
static void find_band(const struct ground_request *request, struct tangent tangent, double band[2])
{
    band[0] = -request->tolerance;
    band[1] = request->tolerance;
    if (isnan(request->tolerance)) {
        double slope = sqrtf(tangent.slope_x * tangent.slope_x + tangent.slope_y * tangent.slope_y);
        band[1] = (0.35 + slope + tangent.roughness) * request->cell_size;
        band[0] = -band[1] - request->cell_size;
    }
}

/* For a range of the rows in the order of their cells. */
static int write_results(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct item *item = context;
    const struct ground_request request = *item->request;
    const struct rows rows = item->measured;
    const struct segments contents = item->terrain.wanted->contents;
    const double scale = item->cells.scale;
    for (int64_t cell = o3l_row_of(contents.splits, contents.count, begin), i = begin; i < end;
         cell++) {
        const struct facet facet = item->terrain.facets[cell];
        double band[2] = {0};
        if (request.mask)
            find_band(&request, facet.tangent, band);
        for (int64_t stop = smaller(contents.splits[cell + 1], end); i < stop; i++) {
            __builtin_prefetch(rows.values +
                               rows.width * contents.members[smaller(i + AHEAD, end - 1)]);
            int64_t row = contents.members[i];
            const real *point = rows.values + rows.width * row;
            double z = rows.width == 3 ? point[2] : 0;
            double height = (z * scale - facet.anchor.z -
                             facet.tangent.slope_x * (point[0] * scale - facet.anchor.x) -
                             facet.tangent.slope_y * (point[1] * scale - facet.anchor.y)) *
                            request.cell_size;
            if (request.mask)
                request.mask[rows.first + row] =
                    ((real)height >= (real)band[0]) & ((real)height <= (real)band[1]);
            else
                ((real *)request.heights)[rows.first + row] = (real)height;
        }
    }
    return O3L_OK;
}

static int write_missing(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct item *item = context;
    for (int64_t row = item->measured.first + begin; row < item->measured.first + end; row++)
        if (item->request->mask)
            item->request->mask[row] = false;
        else
            ((real *)item->request->heights)[row] = NAN;
    return O3L_OK;
}

static struct rows rows_of(const char *name, const o3l_array *array, const int64_t splits[2])
{
    return (struct rows){name,
                         (const real *)array->data + array->shape[1] * splits[0],
                         splits[0],
                         splits[1] - splits[0],
                         array->shape[1],
                         NULL};
}

static int measure_item(o3l_call *call, const struct ground_request *request, int64_t number)
{
    struct rows points = rows_of("points", request->points, request->items.splits + number);
    struct item item = {
        .request = request,
        .cells = {.points = request->points,
                  .first_row = points.first,
                  .scale = 1 / request->cell_size,
                  .max_object_size =
                      fmin(request->max_object_size / request->cell_size, 1 << CELL_BITS),
                  .max_slope = (float)fmin(request->max_slope, MAX_LEVEL)},
        .measured = request->queries
                        ? rows_of("queries", request->queries, request->query_items.splits + number)
                        : points,
    };
    if (!item.measured.count)
        return O3L_OK;
    points.kept = request->known_ground ? request->known_ground + points.first : NULL;
    if (points.count &&
        (find_middle(call, &item, &points) || sort_rows(call, &item, points, &item.cells.grid)))
        return O3L_FAILED;
    if (!item.cells.grid.count)
        return o3l_parallel_for(call, item.measured.count, ROWS_PER_TASK, write_missing, &item);

    struct cell_grid wanted = item.cells.grid;
    if ((request->queries || points.kept) && sort_rows(call, &item, item.measured, &wanted))
        return O3L_FAILED;
    item.terrain =
        (struct terrain){&item.cells,
                         &wanted,
                         {item.middle[0] - HALF_OF_CELLS, item.middle[1] - HALF_OF_CELLS},
                         o3l_scratch(call, wanted.count, sizeof(struct facet))};
    int64_t in_cells = wanted.contents.splits[wanted.count];
    return !item.terrain.facets || find_ground(call, &item) ||
           PICK_F32_VARIANT(fit_terrain, call)(call, &item.terrain) ||
           (in_cells < item.measured.count &&
            o3l_parallel_for(call, item.measured.count, ROWS_PER_TASK, write_missing, &item)) ||
           o3l_parallel_for(call, in_cells, ROWS_PER_TASK, write_results, &item);
}

int VARIANT(measure_items)(o3l_call *call, void *request, int64_t first_item, int64_t end_item)
{
    for (int64_t item = first_item, mark = o3l_mark(call); item < end_item; item++) {
        if (measure_item(call, request, item) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}
