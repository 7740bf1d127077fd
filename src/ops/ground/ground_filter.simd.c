/* A progressive morphological opening (Pingel, Clarke and McBride, 2013). A cell is an object if
 * widening the window lowers its opened level by more than the slope allows over that radius.
 * Empty cells are neither values nor centres of windows, so a shadow does not shield an object.
 *
 * The cells are filtered tile by tile, each with the margin that its windows reach. Radii beyond
 * MAX_RADIUS are taken on a grid that is 4, 16, ... times as coarse. */
#include "core/simd/simd.h"
#include "ground.h"

#if REAL_BYTES == 4

enum { TILE_BITS = 7, TILE = 1 << TILE_BITS, MAX_RADIUS = 16, COARSER_BITS = 2 };
enum { PIT_RADIUS = 2, PIT_SIDE = TILE + 2 * PIT_RADIUS, CELLS_PER_TASK = 1 << 12 };

struct stage {
    const struct ground_filter *filter;
    float *opened; /* by the widest window so far */
    int shift, radius_count, radii[8];
    struct grouping tiles;
};

/* The cells of a tile and then those of its margin, relative to the tile's corner. */
struct patch {
    int64_t count, own_count;
    int32_t *cells;
    float *x, *y, *levels;
    int32_t low[2], width, height;
};

static int assign_tiles(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct stage *stage = context;
    for (int64_t i = 2 * begin; i < 2 * end; i++)
        stage->tiles.cells[i] = (stage->filter->cells[i] >> stage->shift) >> TILE_BITS;
    return O3L_OK;
}

static const int32_t *tile_position(const struct grouping *tiles, int64_t tile)
{
    return tiles->cells + 2 * (int64_t)tiles->voxels.members[tiles->voxels.splits[tile]];
}

/* The first tile that is not before (x, y), in the order of rows. */
static int64_t first_tile_from(const struct grouping *tiles, int32_t x, int32_t y)
{
    int64_t low = 0, high = tiles->voxels.count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        const int32_t *at = tile_position(tiles, middle);
        if (at[1] < y || (at[1] == y && at[0] < x))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int add_cells(o3l_call *call, const struct stage *stage, struct patch *patch,
                     const int32_t *tile, int margin, const int64_t range[2])
{
    const struct ground_filter *filter = stage->filter;
    for (int64_t place = range[0]; place < range[1]; place++) {
        int64_t cell = stage->tiles.voxels.members[place], next = patch->count;
        int32_t x = (filter->cells[2 * cell] >> stage->shift) - tile[0] * TILE;
        int32_t y = (filter->cells[2 * cell + 1] >> stage->shift) - tile[1] * TILE;
        if (x < -margin || x >= TILE + margin || y < -margin || y >= TILE + margin ||
            !(filter->levels[cell] < INFINITY))
            continue;
        patch->cells[next] = (int32_t)cell;
        patch->x[next] = (float)x;
        patch->y[next] = (float)y;
        patch->levels[next] = filter->levels[cell];
        patch->count++;
    }
    return o3l_poll(call);
}

static int collect_patch(o3l_call *call, const struct stage *stage, int64_t tile, int margin,
                         struct patch *patch)
{
    const struct grouping *tiles = &stage->tiles;
    const int32_t *at = tile_position(tiles, tile);
    const int64_t *splits = tiles->voxels.splits;
    int64_t rows[3][2], room = LANES;
    for (int row = 0; row < 3; row++) {
        rows[row][0] = splits[first_tile_from(tiles, at[0] - 1, at[1] + row - 1)];
        rows[row][1] = splits[first_tile_from(tiles, at[0] + 2, at[1] + row - 1)];
        room += rows[row][1] - rows[row][0];
    }
    float *columns = o3l_scratch(call, 3 * room, sizeof(float));
    *patch = (struct patch){.cells = o3l_scratch(call, room, sizeof(int32_t))};
    if (!columns || !patch->cells)
        return O3L_FAILED;
    patch->x = columns;
    patch->y = columns + room;
    patch->levels = columns + 2 * room;
    if (add_cells(call, stage, patch, at, margin, splits + tile))
        return O3L_FAILED;
    patch->own_count = patch->count;
    if (add_cells(call, stage, patch, at, margin, rows[0]) ||
        add_cells(call, stage, patch, at, margin, (int64_t[]){rows[1][0], splits[tile]}) ||
        add_cells(call, stage, patch, at, margin, (int64_t[]){splits[tile + 1], rows[1][1]}) ||
        add_cells(call, stage, patch, at, margin, rows[2]))
        return O3L_FAILED;
    store(patch->x + patch->count, splat(INFINITY));
    store(patch->y + patch->count, splat(INFINITY));
    return O3L_OK;
}

/* A stray low point: nearly alone at its level, below a smooth surface. A lone return from a forest
 * floor is kept, since the canopy around it is rough. */
static bool is_pit(const float *center, float step)
{
    enum { ENOUGH_SUPPORT = 4, WINDOW = 2 * PIT_RADIUS + 1 }; /* The cell itself is support. */
    float around[WINDOW * WINDOW], level = *center;
    int count = 0, support = 0, higher = 0;
    for (int64_t y = -PIT_RADIUS; y <= PIT_RADIUS && support < ENOUGH_SUPPORT; y++)
        for (int64_t x = -PIT_RADIUS; x <= PIT_RADIUS; x++) {
            float other = around[count] = center[y * PIT_SIDE + x];
            count += other < INFINITY;
            support += fabsf(other - level) <= step;
            higher += (other > level + step) & (other < INFINITY);
        }
    if (support >= ENOUGH_SUPPORT || higher < ENOUGH_SUPPORT || 2 * higher <= count)
        return false;
    for (int i = 0; i < count; i++) {
        int level_with_it = 0;
        for (int j = 0; j < count; j++)
            level_with_it += (around[j] >= around[i]) & (around[j] <= around[i] + 2 * step);
        if (around[i] > level + step && 2 * level_with_it >= count)
            return true;
    }
    return false;
}

static float *pit_place(float *raster, const struct patch *patch, int64_t i)
{
    return raster + (int64_t)((patch->y[i] + PIT_RADIUS) * PIT_SIDE + patch->x[i] + PIT_RADIUS);
}

static void fill_with_infinity(float *raster, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        raster[i] = INFINITY;
}

/* Sets `opened` to the levels without the pits. */
static int find_pits(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct stage *stage = context;
    const float roughness = 0.15F; /* of ground that counts as level, as a slope */
    int64_t mark = o3l_mark(call);
    float *raster = o3l_scratch(call, PIT_SIDE, PIT_SIDE * sizeof(float));
    if (!raster)
        return O3L_FAILED;
    fill_with_infinity(raster, (int64_t)PIT_SIDE * PIT_SIDE);
    for (int64_t tile = begin, tile_mark = o3l_mark(call); tile < end; tile++) {
        struct patch patch;
        if (collect_patch(call, stage, tile, PIT_RADIUS, &patch) != O3L_OK)
            return O3L_FAILED;
        for (int64_t i = 0; i < patch.count; i++)
            *pit_place(raster, &patch, i) = patch.levels[i];
        for (int64_t i = 0; i < patch.own_count; i++)
            if (is_pit(pit_place(raster, &patch, i), roughness + stage->filter->max_slope))
                stage->opened[patch.cells[i]] = INFINITY;
        for (int64_t i = 0; i < patch.count; i++)
            *pit_place(raster, &patch, i) = INFINITY;
        o3l_release(call, tile_mark);
    }
    o3l_release(call, mark);
    return O3L_OK;
}

/* For few cells in a wide area. */
static void minima_of_pairs(const struct patch *patch, const float *values, int radius,
                            int64_t wanted, float *minima)
{
    for (int64_t i = 0; i < wanted; i++) {
        vec least = splat(INFINITY);
        for (int64_t j = 0; j < patch->count; j += LANES) {
            vec apart = maximum(absolute(load(patch->x + j) - patch->x[i]),
                                absolute(load(patch->y + j) - patch->y[i]));
            least = minimum(least, choose(apart <= (float)radius, load(values + j), least));
        }
        minima[i] = lowest(least);
    }
}

/* Each pass doubles the run of places, `step` apart, whose minimum the first of them holds. */
static void running_minima(float *raster, int64_t size, int64_t step, int length)
{
    for (int done = 1; done < length;) {
        int64_t more = smaller(done, length - done), ahead = more * step;
        for (int64_t i = 0; i + ahead < size; i += LANES)
            store(raster + i, minimum(load(raster + i), load(raster + i + ahead)));
        done += (int)more;
    }
}

/* The raster is one array, with `radius` empty rows on top and as many empty places before each
 * row, so that no window wraps around. */
static void minima_of_raster(const struct patch *patch, const float *values, int radius,
                             int64_t wanted, float *minima, float *raster)
{
    int64_t width = ((int64_t)patch->width + radius + LANES - 1) / LANES * LANES;
    int64_t size = width * (patch->height + radius) + radius;
    int64_t corner = -patch->low[1] * width - patch->low[0], center = radius * (width + 1);
    fill_with_infinity(raster, size + LANES);
    for (int64_t i = 0; i < patch->count; i++) {
        float *place =
            raster + (corner + center + (int64_t)(patch->y[i] * (float)width + patch->x[i]));
        *place = values[i] < *place ? values[i] : *place;
    }
    running_minima(raster, size, 1, 2 * radius + 1);
    running_minima(raster, size, width, 2 * radius + 1);
    for (int64_t i = 0; i < wanted; i++)
        minima[i] = raster[corner + (int64_t)(patch->y[i] * (float)width + patch->x[i])];
}

static void measure_patch(struct patch *patch)
{
    int32_t low[2] = {TILE, TILE}, high[2] = {0, 0};
    for (int64_t i = 0; i < patch->count; i++) {
        int32_t x = (int32_t)patch->x[i], y = (int32_t)patch->y[i];
        low[0] = x < low[0] ? x : low[0];
        low[1] = y < low[1] ? y : low[1];
        high[0] = x > high[0] ? x : high[0];
        high[1] = y > high[1] ? y : high[1];
    }
    memcpy(patch->low, low, sizeof low);
    patch->width = high[0] - low[0] + 1;
    patch->height = high[1] - low[1] + 1;
}

static int open_patch(o3l_call *call, const struct stage *stage, struct patch *patch)
{
    enum { PAIRS_PER_PLACE = 2 }; /* that cost as much as the passes over a raster */
    measure_patch(patch);
    int64_t count = patch->count, room = count + LANES;
    int64_t area = (int64_t)(patch->width + MAX_RADIUS + LANES) * (patch->height + MAX_RADIUS + 2);
    bool is_sparse = count * count < PAIRS_PER_PLACE * area;
    float *eroded = o3l_scratch(call, 2 * room + (is_sparse ? 0 : area), sizeof(float));
    if (!eroded)
        return O3L_FAILED;
    float *dilated = eroded + room, *raster = dilated + room;
    for (int step = 0; step < stage->radius_count; step++) {
        int radius = stage->radii[step];
        if (is_sparse)
            minima_of_pairs(patch, patch->levels, radius, count, eroded);
        else
            minima_of_raster(patch, patch->levels, radius, count, eroded, raster);
        for (int64_t i = 0; i < count; i++)
            eroded[i] = -eroded[i];
        if (is_sparse)
            minima_of_pairs(patch, eroded, radius, patch->own_count, dilated);
        else
            minima_of_raster(patch, eroded, radius, patch->own_count, dilated, raster);
        float allowed = stage->filter->max_slope * (float)((int64_t)radius << stage->shift);
        for (int64_t i = 0; i < patch->own_count; i++) {
            float *opened = &stage->opened[patch->cells[i]];
            stage->filter->is_ground[patch->cells[i]] &= !(*opened + dilated[i] > allowed);
            *opened = -dilated[i];
        }
        if (o3l_poll(call) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int open_tiles(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct stage *stage = context;
    int margin = 2 * stage->radii[stage->radius_count - 1];
    for (int64_t tile = begin, mark = o3l_mark(call); tile < end; tile++) {
        struct patch patch;
        if (collect_patch(call, stage, tile, margin, &patch) ||
            (patch.own_count && open_patch(call, stage, &patch)))
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

/* Each radius is at most about half as much again as the one before, also across stages. Returns
 * whether they reach the widest. */
static bool choose_radii(struct stage *stage)
{
    static const int radii[] = {1, 2, 3, 4, 6, 9, 13, MAX_RADIUS};
    int64_t widest = (stage->filter->max_radius + ((int64_t)1 << stage->shift) - 1) >> stage->shift;
    stage->radius_count = 0;
    for (size_t i = 0; i < sizeof radii / sizeof *radii; i++) {
        if (stage->shift && radii[i] <= MAX_RADIUS >> COARSER_BITS)
            continue;
        bool is_last = widest <= smaller(radii[i] + radii[i] / 6, MAX_RADIUS);
        stage->radii[stage->radius_count++] = is_last ? (int)widest : radii[i];
        if (is_last)
            return true;
    }
    return false;
}

static int group_into_tiles(o3l_call *call, struct stage *stage, struct segments all)
{
    int64_t count = stage->filter->count;
    stage->tiles = (struct grouping){
        .dims = 2, .cells = o3l_scratch(call, count, 2 * sizeof(int32_t)), .items = all};
    return !stage->tiles.cells ||
           o3l_parallel_for(call, count, POINTS_PER_TASK, assign_tiles, stage) ||
           sort_into_voxels(call, &stage->tiles, false);
}

static int copy_levels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct stage *stage = context;
    for (int64_t i = begin; i < end; i++) {
        stage->opened[i] = stage->filter->levels[i];
        stage->filter->is_ground[i] = stage->filter->levels[i] < INFINITY;
    }
    return O3L_OK;
}

int VARIANT(filter_ground)(o3l_call *call, const struct ground_filter *filter)
{
    int64_t count = filter->count, mark = o3l_mark(call);
    struct segments all = {1, (int64_t[]){0, count}, NULL};
    float *without_pits = o3l_scratch(call, count, 2 * sizeof(float));
    int64_t stage_mark = o3l_mark(call);
    struct stage stage = {.filter = filter, .opened = without_pits};
    if (!without_pits || o3l_parallel_for(call, count, POINTS_PER_TASK, copy_levels, &stage) ||
        group_into_tiles(call, &stage, all) ||
        for_each_segment(call, &stage.tiles.voxels, CELLS_PER_TASK, find_pits, &stage))
        return O3L_FAILED;

    struct ground_filter rest = *filter;
    rest.levels = without_pits;
    stage.filter = &rest;
    stage.opened = without_pits + count;
    if (o3l_parallel_for(call, count, POINTS_PER_TASK, copy_levels, &stage) != O3L_OK)
        return O3L_FAILED;
    for (bool is_done = !filter->max_radius; !is_done; stage.shift += COARSER_BITS) {
        is_done = choose_radii(&stage);
        if (stage.shift) {
            o3l_release(call, stage_mark);
            if (group_into_tiles(call, &stage, all) != O3L_OK)
                return O3L_FAILED;
        }
        int64_t tiles = stage.tiles.voxels.count, grain = tiles * CELLS_PER_TASK / count + 1;
        if (o3l_parallel_for(call, tiles, grain, open_tiles, &stage) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

#endif
