#include <stdatomic.h>
#include <stdlib.h>

#include "core/neighbors/nearest_rows.h"
#include "ground.h"

enum { SAMPLES = 63, PLANE_NEIGHBORS = 8, MAX_PLANE_NEIGHBORS = 64, ROWS_PER_TASK = 1 << 14 };
enum { BLOCK = 256 };

/* z = at_origin + slope . (x, y), all relative to the terrain's origin. */
struct plane {
    double at_origin, slope[2];
};

struct terrain {
    const struct ground *ground;
    const real *points;
    real *heights;
    int64_t count;
    double origin[3], reach;
    real (*corners)[2]; /* the least x and y that each task saw */
    struct grouping grouping;
    _Atomic int32_t *lowest; /* the point of each cell */
    int32_t *cells;
    float *levels;
    bool *is_ground;
    real *lows, *centers; /* in cells, with z = 0; the lows are NaN where there is no ground */
    struct trees trees;
    struct plane *planes;
    uint8_t *wanted; /* neighbours for each cell's plane, or 0 once it has one */
};

ALWAYS_INLINE bool is_finite(const real *point)
{
    return point[0] * 0 + point[1] * 0 + point[2] * 0 == 0;
}

static int compare_reals(const void *a, const void *b)
{
    return (*(const real *)a > *(const real *)b) - (*(const real *)a < *(const real *)b);
}

/* Sets the origin to the median of a sample, and the reach to far more than its spread. */
static int locate_cloud(o3l_call *call, struct terrain *terrain)
{
    real sample[3][SAMPLES];
    int size = 0;
    for (int64_t part = 0; part < SAMPLES; part++) {
        int64_t i = terrain->count * part / SAMPLES, end = terrain->count * (part + 1) / SAMPLES;
        for (; i < end; i++) {
            real point[3];
            memcpy(point, terrain->points + 3 * i, sizeof point);
            if (is_finite(point)) {
                for (int axis = 0; axis < 3; axis++)
                    sample[axis][size] = point[axis];
                size++;
                break;
            }
            if (o3l_poll_step(call, i) != O3L_OK)
                return O3L_FAILED;
        }
    }
    double spread = terrain->ground->cell_size;
    for (int axis = 0; axis < 3 && size; axis++) {
        qsort(sample[axis], (size_t)size, sizeof(real), compare_reals);
        terrain->origin[axis] = sample[axis][size / 2];
        if (axis < 2)
            spread =
                fmax(spread, (double)sample[axis][size - 1 - size / 4] - sample[axis][size / 4]);
    }
    terrain->reach = 256 * spread;
    return O3L_OK;
}

static int find_corner(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct terrain *terrain = context;
    real x = (real)terrain->origin[0], y = (real)terrain->origin[1], reach = (real)terrain->reach;
    vec least_x = splat(x), least_y = splat(y);
    for (int64_t first = begin; first < end; first += BLOCK) {
        real xs[BLOCK + LANES], ys[BLOCK + LANES];
        int64_t count = smaller(BLOCK, end - first);
        for (int64_t i = 0; i < count; i++) {
            const real *point = terrain->points + 3 * (first + i);
            bool is_near =
                (fabs(point[0] - x) <= reach) & (fabs(point[1] - y) <= reach) & is_finite(point);
            xs[i] = is_near ? point[0] : x;
            ys[i] = is_near ? point[1] : y;
        }
        store(xs + count, least_x);
        store(ys + count, least_y);
        for (int64_t i = 0; i < count; i += LANES) {
            least_x = minimum(least_x, load(xs + i));
            least_y = minimum(least_y, load(ys + i));
        }
    }
    terrain->corners[begin / ROWS_PER_TASK][0] = lowest(least_x);
    terrain->corners[begin / ROWS_PER_TASK][1] = lowest(least_y);
    return O3L_OK;
}

/* Moves the origin to a corner of its cell. The grid hangs on the least x and y of the cloud
 * without its strays, so it moves with the cloud, and neither a stray nor the order of the rows
 * shifts it. */
static int place_grid(o3l_call *call, struct terrain *terrain)
{
    /* Irrational parts of a cell keep rounded coordinates off the edges, and out of ties. */
    const double insets[] = {0.3819660112501051, 0.5857864376269049};
    int64_t tasks = pieces_of(terrain->count, ROWS_PER_TASK);
    if (!(terrain->corners = o3l_scratch(call, tasks, sizeof *terrain->corners)) ||
        locate_cloud(call, terrain) ||
        o3l_parallel_for(call, terrain->count, ROWS_PER_TASK, find_corner, terrain))
        return O3L_FAILED;
    for (int axis = 0; axis < 2; axis++) {
        double least = terrain->origin[axis], size = terrain->ground->cell_size;
        for (int64_t task = 0; task < tasks; task++)
            least = fmin(least, terrain->corners[task][axis]);
        terrain->origin[axis] = least - insets[axis] * size;
    }
    return O3L_OK;
}

/* The cells of a block on one axis, plus MAX_CELL, so that truncation rounds down. One that is out
 * of range, or NaN, is 0 or twice MAX_CELL. */
ALWAYS_INLINE void shifted_cells(const double *values, int64_t count, double origin, double scale,
                                 int32_t *cells)
{
    enum { DOUBLES = sizeof(dvec) / sizeof(double) };
    typedef int32_t numbers __attribute__((vector_size(DOUBLES * sizeof(int32_t))));
    const dvec zero = {0};
    for (int64_t i = 0; i < count; i += DOUBLES) {
        dvec place = ((dvec)load(values + i) - origin) * scale + (double)MAX_CELL;
        place = minimum_double(maximum_double(place, zero), zero + 2.0 * MAX_CELL);
        numbers whole = __builtin_convertvector(place, numbers);
        memcpy(cells + i, &whole, sizeof whole);
    }
}

/* Rows that are not finite share one cell that no other point can have. */
static int number_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct terrain *terrain = context;
    double axes[2][BLOCK] = {0};
    int32_t shifted[2][BLOCK], finite[BLOCK], too_far = 0;
    for (int64_t first = begin; first < end; first += BLOCK) {
        const real *points = terrain->points + 3 * first;
        int32_t *cells = terrain->grouping.cells + 2 * first;
        int64_t count = smaller(BLOCK, end - first);
        for (int64_t i = 0; i < count; i++) {
            axes[0][i] = points[3 * i];
            axes[1][i] = points[3 * i + 1];
            finite[i] = is_finite(points + 3 * i) ? -1 : 0;
        }
        for (int axis = 0; axis < 2; axis++)
            shifted_cells(axes[axis], count, terrain->origin[axis], 1 / terrain->ground->cell_size,
                          shifted[axis]);
        for (int64_t i = 0; i < count; i++)
            UNROLLED_FOR (int axis = 0; axis < 2; axis++) {
                too_far |= finite[i] & ((shifted[axis][i] & (2 * MAX_CELL - 1)) == 0);
                cells[2 * i + axis] = (shifted[axis][i] & finite[i]) - MAX_CELL;
            }
    }
    return too_far ? o3l_fail(call, O3L_BAD_VALUE,
                              "cell_size %g is too small: points span more than %d cells",
                              terrain->ground->cell_size, MAX_CELL)
                   : O3L_OK;
}

static int start_at_first(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct terrain *terrain = context;
    for (int64_t cell = begin; cell < end; cell++)
        atomic_init(&terrain->lowest[cell], terrain->grouping.first[cell]);
    return O3L_OK;
}

/* By z, then y, then x, so that the order of the rows does not matter. */
ALWAYS_INLINE bool is_lower(const real *a, const real *b)
{
    return a[2] <= b[2] && (a[2] < b[2] || a[1] < b[1] || (a[1] == b[1] && a[0] < b[0]));
}

/* An integer that sorts as the value does. Both zeros give 0. */
ALWAYS_INLINE lane_int ordered_bits(real value)
{
    lane_int bits;
    memcpy(&bits, &value, sizeof bits);
    lane_int sign = bits >> (8 * REAL_BYTES - 1);
    return ((lane_int)((lane_uint)bits << 1 >> 1) ^ sign) - sign;
}

/* A scanner's rows come in runs within one cell. Each run's lowest is found without a branch, and
 * only that is offered. An equal z ends a run, to leave ties to is_lower. */
static int find_lowest(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct terrain *terrain = context;
    const real *points = terrain->points;
    const int32_t *voxel_of = terrain->grouping.voxel_of;
    for (int64_t first = begin; first < end; first += BLOCK) {
        int32_t offers[BLOCK], count = 0, best = (int32_t)first;
        lane_int least = ordered_bits(points[3 * first + 2]);
        for (int64_t i = first + 1; i < smaller(first + BLOCK, end); i++) {
            lane_int z = ordered_bits(points[3 * i + 2]);
            lane_int starts = (voxel_of[i] != voxel_of[i - 1]) | (z == least);
            lane_int replaces = -(starts | (z < least));
            offers[count] = best;
            count += (int32_t)starts;
            best ^= (best ^ (int32_t)i) & (int32_t)replaces;
            least ^= (least ^ z) & replaces;
        }
        offers[count++] = best;
        for (const int32_t *row = offers; row < offers + count; row++) {
            _Atomic int32_t *slot = &terrain->lowest[voxel_of[*row]];
            int32_t held = atomic_load_explicit(slot, memory_order_relaxed);
            while (is_lower(points + 3 * (int64_t)*row, points + 3 * (int64_t)held) &&
                   !atomic_compare_exchange_weak(slot, &held, *row)) {
            }
        }
    }
    return O3L_OK;
}

static const real *lowest_point(const struct terrain *terrain, int64_t cell)
{
    int64_t row = atomic_load_explicit(&terrain->lowest[cell], memory_order_relaxed);
    return terrain->points + 3 * row;
}

static int describe_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct terrain *terrain = context;
    const double highest_level = 1e30;
    for (int64_t cell = begin; cell < end; cell++) {
        const int32_t *at = terrain->grouping.cells + 2 * (int64_t)terrain->grouping.first[cell];
        double level =
            (lowest_point(terrain, cell)[2] - terrain->origin[2]) / terrain->ground->cell_size;
        level = level > -highest_level ? level : -highest_level;
        level = level < highest_level ? level : highest_level;
        memcpy(terrain->cells + 2 * cell, at, 2 * sizeof *at);
        terrain->levels[cell] = at[0] == -MAX_CELL ? INFINITY : (float)level;
    }
    return O3L_OK;
}

static int place_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct terrain *terrain = context;
    for (int64_t cell = begin; cell < end; cell++) {
        const real *point = lowest_point(terrain, cell);
        for (int axis = 0; axis < 2; axis++) {
            double low = (point[axis] - terrain->origin[axis]) / terrain->ground->cell_size;
            terrain->lows[3 * cell + axis] = (real)low;
            terrain->centers[3 * cell + axis] = (real)(terrain->cells[2 * cell + axis] + 0.5);
        }
        terrain->lows[3 * cell + 2] = terrain->is_ground[cell] ? 0 : NAN;
        terrain->centers[3 * cell + 2] = terrain->levels[cell] < INFINITY ? 0 : NAN;
        terrain->planes[cell] = (struct plane){NAN, {0, 0}};
        terrain->wanted[cell] = PLANE_NEIGHBORS;
    }
    return O3L_OK;
}

ALWAYS_INLINE int64_t plane_neighbors(void *context, int64_t cell)
{
    const struct terrain *terrain = context;
    return smaller(terrain->wanted[cell], forest_root(&terrain->trees.points, 0)->count);
}

/* Weighted least squares. The weights fall with the fourth power of the distance, so a cell's own
 * point counts most, and a small ridge keeps the plane level along a direction without data.
 * A cell deep in a gap asks again for more points: the nearest few lie in a row along the rim. */
static void fit_cell_plane(void *context, struct row row)
{
    const double softening = 0.3, ridge = 0.004, deep = 9; /* in square cells */
    const struct terrain *terrain = context;
    bool asks_again = row.distances[0] > deep && terrain->wanted[row.query] == PLANE_NEIGHBORS;
    terrain->wanted[row.query] =
        asks_again ? (uint8_t)fmin(2 * row.distances[0], MAX_PLANE_NEIGHBORS) : 0;
    if (asks_again)
        return;
    const real *anchor = lowest_point(terrain, row.indices[0]);
    double nearest = row.distances[0] + softening, scale = 1 / terrain->ground->cell_size;
    double total = 0, x = 0, y = 0, z = 0, xx = 0, xy = 0, yy = 0, xz = 0, yz = 0;
    for (int64_t i = 0; i < row.count; i++) {
        double share = nearest / (row.distances[i * row.step] + softening), w = share * share;
        if (share < 0x1p-10) /* So remote a point would tilt the plane by its leverage. */
            break;
        const real *point = lowest_point(terrain, row.indices[i * row.step]);
        double dx = ((double)point[0] - anchor[0]) * scale;
        double dy = ((double)point[1] - anchor[1]) * scale, dz = (double)point[2] - anchor[2];
        total += w;
        x += w * dx, y += w * dy, z += w * dz;
        xx += w * dx * dx, xy += w * dx * dy, yy += w * dy * dy;
        xz += w * dx * dz, yz += w * dy * dz;
    }
    double share = 1 / total, damping = ridge * (nearest + 2) * total;
    xx += damping - x * x * share, yy += damping - y * y * share, xy -= x * y * share;
    xz -= x * z * share, yz -= y * z * share;
    double inverse = 1 / (xx * yy - xy * xy);
    double along_x = (xz * yy - yz * xy) * inverse, along_y = (yz * xx - xz * xy) * inverse;
    struct plane plane = {0, {along_x * scale, along_y * scale}};
    plane.at_origin = (anchor[2] - terrain->origin[2]) + (z - along_x * x - along_y * y) * share -
                      plane.slope[0] * (anchor[0] - terrain->origin[0]) -
                      plane.slope[1] * (anchor[1] - terrain->origin[1]);
    terrain->planes[row.query] = plane;
}

static int fit_cell_planes(o3l_call *call, void *context, struct run run)
{
    struct terrain *terrain = context;
    struct nearest_visitor visitor = {plane_neighbors, fit_cell_plane, terrain};
    for (int pass = 0; pass < 2; pass++)
        if (nearest_rows(call, &terrain->trees, run, visitor) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

static int write_heights(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct terrain terrain = *(const struct terrain *)context;
    for (int64_t i = begin; i < end; i++) {
        const struct plane *plane = &terrain.planes[terrain.grouping.voxel_of[i]];
        const real *point = terrain.points + 3 * i;
        terrain.heights[i] = (real)((point[2] - terrain.origin[2]) - plane->at_origin -
                                    plane->slope[0] * (point[0] - terrain.origin[0]) -
                                    plane->slope[1] * (point[1] - terrain.origin[1]));
    }
    return O3L_OK;
}

static int classify_cells(o3l_call *call, struct terrain *terrain, int64_t count)
{
    const struct ground *ground = terrain->ground;
    double radius = floor(ground->max_object_size / ground->cell_size / 2) + 1;
    struct ground_filter filter = {
        .count = count,
        .cells = terrain->cells = o3l_scratch(call, count, 2 * sizeof(int32_t)),
        .levels = terrain->levels = o3l_scratch(call, count, sizeof(float)),
        .is_ground = terrain->is_ground = o3l_scratch(call, count, sizeof(bool)),
        .max_radius = ground->max_object_size > 0 ? (int64_t)fmin(radius, 2.0 * MAX_CELL) : 0,
        .max_slope = (float)ground->max_slope,
    };
    terrain->lowest = o3l_scratch(call, count, sizeof *terrain->lowest);
    return !filter.cells || !filter.levels || !filter.is_ground || !terrain->lowest ||
           o3l_parallel_for(call, count, POINTS_PER_TASK, start_at_first, terrain) ||
           o3l_parallel_for(call, terrain->count, ROWS_PER_TASK, find_lowest, terrain) ||
           o3l_parallel_for(call, count, ROWS_PER_TASK, describe_cells, terrain) ||
           PICK_F32_VARIANT(filter_ground, call)(call, &filter);
}

static int fit_planes(o3l_call *call, struct terrain *terrain, int64_t count)
{
    terrain->planes = o3l_scratch(call, count, sizeof *terrain->planes);
    terrain->wanted = o3l_scratch(call, count, sizeof *terrain->wanted);
    terrain->lows = o3l_scratch(call, count, 3 * sizeof(real));
    terrain->centers = o3l_scratch(call, count, 3 * sizeof(real));
    const int64_t shape[] = {count, 3};
    const o3l_array lows = {.data = terrain->lows,
                            .shape = shape,
                            .size = 3 * count,
                            .rank = 2,
                            .dtype = REAL_BYTES == 4 ? O3L_F32 : O3L_F64};
    o3l_array centers = lows;
    centers.data = terrain->centers;
    struct search search;
    return !terrain->planes || !terrain->wanted || !terrain->lows || !terrain->centers ||
           o3l_parallel_for(call, count, ROWS_PER_TASK, place_cells, terrain) ||
           start_search(call, &search,
                        (struct search_arguments){.points = &lows, .queries = &centers},
                        nearest_request(L2, PLANE_NEIGHBORS)) ||
           VARIANT(trees_build)(call, &terrain->trees, &search) ||
           VARIANT(for_each_run)(call, &terrain->trees, grain_for_rows(PLANE_NEIGHBORS),
                                 fit_cell_planes, terrain);
}

int VARIANT(find_heights)(o3l_call *call, void *context, int64_t first_item, int64_t end_item)
{
    const struct ground *ground = context;
    for (int64_t item = first_item, mark = o3l_mark(call); item < end_item; item++) {
        int64_t begin = ground->items.splits[item], count = ground->items.splits[item + 1] - begin;
        if (!count)
            continue;
        struct terrain terrain = {
            .ground = ground,
            .points = (const real *)ground->points + 3 * begin,
            .heights = (real *)ground->heights + begin,
            .count = count,
            .grouping = {.dims = 2,
                         .cells = o3l_scratch(call, count, 2 * sizeof(int32_t)),
                         .items = {1, (int64_t[]){0, count}, NULL}},
        };
        if (!terrain.grouping.cells || place_grid(call, &terrain) ||
            o3l_parallel_for(call, count, ROWS_PER_TASK, number_cells, &terrain) ||
            group_points(call, &terrain.grouping) ||
            classify_cells(call, &terrain, terrain.grouping.voxels.count) ||
            fit_planes(call, &terrain, terrain.grouping.voxels.count) ||
            o3l_parallel_for(call, count, ROWS_PER_TASK, write_heights, &terrain))
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}
