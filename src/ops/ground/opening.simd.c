/* Empty cells are neither values nor centres of windows, so a shadow does not shield an object. The
 * dilation reaches one cell further than the erosion. That stands in for the centres that are
 * missing, and gives the blocks on a roof's rim, whose lowest point is ground, the roof's level.
 *
 * The grid is opened tile by tile, each with the margin that its windows reach. */
#if REAL_BYTES == 4
#include "opening.h"

#include "core/simd/simd.h"

enum { TILE_BITS = 7, TILE = 1 << TILE_BITS, OVERREACH = 1 };

struct tiling {
    const struct opening *opening;
    struct cell_grid tiles;
};

/* The cells of a tile and then those of its margin, relative to the tile's corner. */
struct patch {
    int64_t count, own_count;
    float *x, *y, *levels;
    int32_t low[2], width, height;
};

static void add_cell(struct patch *patch, const struct opening *opening, int64_t cell,
                     int64_t corner)
{
    int64_t key = opening->grid->keys[cell];
    patch->x[patch->count] = (float)(x_of(key) - x_of(corner));
    patch->y[patch->count] = (float)(y_of(key) - y_of(corner));
    patch->levels[patch->count++] = opening->levels[cell];
}

static int collect_patch(o3l_call *call, const struct tiling *tiling, int64_t tile,
                         struct patch *patch)
{
    const struct opening *opening = tiling->opening;
    const struct cell_grid *grid = opening->grid;
    const struct segments *contents = &tiling->tiles.contents;
    int64_t margin = 2 * opening->last_radius + OVERREACH, corner = tiling->tiles.keys[tile] * TILE;
    int64_t room = smaller((TILE + 2 * margin) * (TILE + 2 * margin), grid->count) + LANES;
    float *columns = o3l_scratch(call, 3 * room, sizeof(float));
    if (!columns)
        return O3L_FAILED;
    *patch = (struct patch){.x = columns, .y = columns + room, .levels = columns + 2 * room};
    for (int64_t i = contents->splits[tile]; i < contents->splits[tile + 1]; i++)
        add_cell(patch, opening, contents->members[i], corner);
    patch->own_count = patch->count;

    int64_t cell = contents->members[contents->splits[tile]];
    cell = seek_cell(grid, cell, corner + key_at(-margin, -margin));
    while (grid->keys[cell] < corner + key_at(TILE + margin, TILE + margin - 1)) {
        int64_t x = x_of(grid->keys[cell]) - x_of(corner),
                y = y_of(grid->keys[cell]) - y_of(corner);
        if (x < -margin || x >= TILE + margin)
            cell = seek_cell(grid, cell, corner + key_at(-margin, x < 0 ? y : y + 1));
        else if (x >= 0 && x < TILE && y >= 0 && y < TILE)
            cell = seek_cell(grid, cell, corner + key_at(TILE, y));
        else
            add_cell(patch, opening, cell++, corner);
    }
    store(patch->x + patch->count, splat(INFINITY));
    store(patch->y + patch->count, splat(INFINITY));
    return O3L_OK;
}

/* For few cells in a wide area. The results are negated, so that a second call dilates them. */
static void negated_minima(const struct patch *patch, const float *values, int radius,
                           int64_t wanted, float *minima)
{
    for (int64_t i = 0; i < wanted; i++) {
        vec least = splat(INFINITY);
        for (int64_t j = 0; j < patch->count; j += LANES) {
            vec apart = maximum(absolute(load(patch->x + j) - patch->x[i]),
                                absolute(load(patch->y + j) - patch->y[i]));
            least = minimum(least, choose(apart <= (float)radius, load(values + j), least));
        }
        minima[i] = -lowest(least);
    }
}

static int open_by_pairs(o3l_call *call, const struct opening *opening, const struct patch *patch,
                         float *opened)
{
    float *eroded = o3l_scratch(call, patch->count + LANES, sizeof(float));
    if (!eroded)
        return O3L_FAILED;
    for (int radius = opening->first_radius; radius <= opening->last_radius; radius++) {
        negated_minima(patch, patch->levels, radius, patch->count, eroded);
        negated_minima(patch, eroded, radius + OVERREACH, patch->own_count, opened);
        opened += patch->own_count;
    }
    return O3L_OK;
}

/* One array, with as many empty rows on top and empty places before each row as any window reaches,
 * so that none wraps around. A place holds the minimum of the square that starts there. */
struct raster {
    float *values;
    int64_t width, size;
    int side; /* of those squares */
};

static void clear_raster(struct raster *raster)
{
    for (int64_t i = 0; i < raster->size + LANES; i += LANES)
        store(raster->values + i, splat(INFINITY));
    raster->side = 1;
}

/* Each pass makes the squares up to three times as wide. Returns where the square around the
 * raster's first place would start. */
static int64_t widen_squares(struct raster *raster, int radius)
{
    while (raster->side < 2 * radius + 1) {
        int64_t more = smaller(raster->side, radius - raster->side / 2);
        for (int axis = 0; axis < 2; axis++) {
            int64_t ahead = axis ? more * raster->width : more;
            float *end = raster->values + raster->size - 2 * ahead;
            for (float *at = raster->values; at < end; at += LANES)
                store(at, minimum(minimum(load(at), load(at + ahead)), load(at + 2 * ahead)));
        }
        raster->side += 2 * (int)more;
    }
    return -radius * (raster->width + 1);
}

static int open_by_raster(o3l_call *call, const struct opening *opening, const struct patch *patch,
                          float *opened)
{
    int64_t reach = opening->last_radius + OVERREACH;
    int64_t width = pieces_of(patch->width + reach, LANES) * LANES;
    struct raster eroded = {.width = width, .size = width * (patch->height + 2 * reach) + reach};
    struct raster dilated = eroded;
    int32_t *places = o3l_scratch(call, patch->count, sizeof *places);
    eroded.values = o3l_scratch(call, eroded.size + 2 * (int64_t)LANES, sizeof(float));
    dilated.values = o3l_scratch(call, eroded.size + 2 * (int64_t)LANES, sizeof(float));
    if (!places || !eroded.values || !dilated.values)
        return O3L_FAILED;
    clear_raster(&eroded);
    int64_t corner = (reach - patch->low[1]) * width + reach - patch->low[0];
    for (int64_t i = 0; i < patch->count; i++) {
        places[i] = (int32_t)(corner + (int64_t)(patch->y[i] * (float)width + patch->x[i]));
        eroded.values[places[i]] = patch->levels[i];
    }
    for (int radius = opening->first_radius; radius <= opening->last_radius; radius++) {
        int64_t offset = widen_squares(&eroded, radius);
        clear_raster(&dilated);
        for (int64_t i = 0; i < patch->count; i++)
            dilated.values[places[i]] = -eroded.values[places[i] + offset];
        offset = widen_squares(&dilated, radius + OVERREACH);
        for (int64_t i = 0; i < patch->own_count; i++)
            *opened++ = -dilated.values[places[i] + offset];
    }
    return O3L_OK;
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

static int open_patch(o3l_call *call, const struct opening *opening, struct patch *patch,
                      const int32_t *cells)
{
    measure_patch(patch);
    int64_t area = (int64_t)(patch->width + MAX_RADIUS) * (patch->height + 2 * MAX_RADIUS);
    bool is_sparse = patch->count * patch->count < 2 * area;
    float *opened = o3l_scratch(call, patch->own_count, MAX_RADIUS * sizeof(float));
    if (!opened || (is_sparse ? open_by_pairs : open_by_raster)(call, opening, patch, opened))
        return O3L_FAILED;
    for (int64_t i = 0; i < patch->own_count; i++)
        opening->visit(opening->context, cells[i], opened + i, patch->own_count);
    return o3l_poll(call);
}

static int open_tiles(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct tiling *tiling = context;
    const struct segments *contents = &tiling->tiles.contents;
    for (int64_t tile = begin, mark = o3l_mark(call); tile < end; tile++) {
        struct patch patch;
        if (collect_patch(call, tiling, tile, &patch) ||
            open_patch(call, tiling->opening, &patch, contents->members + contents->splits[tile]))
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

int VARIANT(open_grid)(o3l_call *call, const struct opening *opening)
{
    int64_t mark = o3l_mark(call);
    struct tiling tiling = {.opening = opening};
    if (group_into_blocks(call, &tiling.tiles, opening->grid, TILE_BITS, NULL) != O3L_OK)
        return O3L_FAILED;
    int64_t grain = tiling.tiles.count * CELLS_PER_TASK / (opening->grid->count + 1) + 1;
    if (o3l_parallel_for(call, tiling.tiles.count, grain, open_tiles, &tiling) != O3L_OK)
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}
#endif
