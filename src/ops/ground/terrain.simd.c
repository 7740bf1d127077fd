/* A facet for each cell, from the ground points nearest to it. A cell deep in a gap takes the
 * ground's centroids in ever coarser blocks instead, until it is surrounded by enough of them. */
#if REAL_BYTES == 4
#include "local_planes.h"

enum { GAP_RADIUS = 3, LEAST_LAST_SHIFT = 4, ENOUGH = 16 };

/* The ground in blocks of 2^shift cells. */
struct layer {
    const struct terrain *terrain;
    int shift, last_shift; /* Beyond the last, any ground at all will do. */
    struct cell_grid grid;
    struct position *positions;
    const struct position *finer;
    uint8_t *support; /* of each wanted cell's facet so far, up to ENOUGH */
};

static int find_centroids(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct layer *layer = context;
    const struct segments *contents = &layer->grid.contents;
    for (int64_t block = begin; block < end; block++) {
        struct position sum = {0};
        double count = (double)(contents->splits[block + 1] - contents->splits[block]);
        for (int64_t i = contents->splits[block]; i < contents->splits[block + 1]; i++) {
            struct position part = layer->finer[contents->members[i]];
            sum = (struct position){sum.x + part.x, sum.y + part.y, sum.z + part.z};
        }
        layer->positions[block] = (struct position){sum.x / count, sum.y / count, sum.z / count};
    }
    return O3L_OK;
}

/* Cells, one in each lane, whose facets have their anchors. */
struct batch {
    int count;
    bool is_ground; /* Then the anchor is the cell's own point, and the facet runs through it. */
    struct facet *facets[LANES];
    struct samples samples;
};

static void fit_facets(const struct layer *layer, struct batch *batch)
{
    struct samples *samples = &batch->samples;
    if (!batch->count)
        return;
    weigh_by_distance(samples, (float)((int64_t)1 << layer->shift));
    struct planes planes = fit_planes(samples, samples->weights, batch->is_ground);
    vec roughness = planes.roughness;
    /* At a crest or a kerb, a cell's facet follows its own side. */
    for (int pass = 0; batch->is_ground && pass < 2; pass++)
        planes = refit_planes(samples, &planes, 0.05F + planes.roughness, true);
    for (int lane = 0; lane < batch->count; lane++) {
        batch->facets[lane]->anchor.z += planes.level[lane];
        batch->facets[lane]->tangent =
            (struct tangent){planes.slope_x[lane], planes.slope_y[lane], roughness[lane]};
    }
    batch->count = 0;
}

static void add_facet(const struct layer *layer, struct batch *batch, int64_t cell,
                      struct position anchor, const struct position *positions,
                      const int32_t *ground, int count)
{
    if (!batch->count)
        clear_samples(&batch->samples);
    if (!batch->is_ground)
        anchor.z = positions[ground[0]].z;
    set_samples(&batch->samples, batch->count, anchor, positions, ground, count);
    layer->terrain->facets[cell].anchor = anchor;
    batch->facets[batch->count++] = &layer->terrain->facets[cell];
    if (batch->count == LANES)
        fit_facets(layer, batch);
}

/* The number of blocks, up to ENOUGH. They are not enough if all lie far off, as along the rim of a
 * gap: the next layer may see its other side. */
static uint8_t support_of(const struct layer *layer, const int32_t *blocks, int count,
                          struct position center)
{
    double reach = 1.003 + (double)((int64_t)2 << layer->shift);
    for (int i = 0; i < count; i++) {
        double dx = layer->positions[blocks[i]].x - center.x;
        double dy = layer->positions[blocks[i]].y - center.y;
        if (dx * dx + dy * dy < reach * reach)
            return (uint8_t)smaller(count, ENOUGH);
    }
    return (uint8_t)smaller(count, ENOUGH - 1);
}

static struct position center_of(const struct terrain *terrain, int64_t key)
{
    return (struct position){terrain->corner[0] + x_of(key) + 0.5,
                             terrain->corner[1] + y_of(key) + 0.5, NAN};
}

/* A ground cell's neighbours often hold its nearest ground, which spares a search. Returns how many
 * of them are ground, or -1 if a search would find more. */
static int ground_among_neighbors(const struct cells *cells, int64_t cell, int32_t *nearest)
{
    const int32_t *neighbors = cells->neighbors[cell];
    int count = 0, seen = 0;
    for (; seen < NEIGHBORS && neighbors[seen] >= 0; seen++) {
        nearest[count] = neighbors[seen];
        count += cells->is_ground[neighbors[seen]];
    }
    return count >= ENOUGH || seen < NEIGHBORS ? (int)smaller(count, ENOUGH) : -1;
}

static int fit_near_ground(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct layer *layer = context;
    const struct terrain *terrain = layer->terrain;
    const struct cells *cells = terrain->cells;
    struct nearest_cells search = {{.grid = &layer->grid}, layer->positions, NULL, 0};
    struct batch on_ground = {.is_ground = true}, beside = {.is_ground = false};
    for (int64_t cell = begin, own = 0; cell < end; cell++) {
        int64_t key = terrain->wanted->keys[cell];
        own = seek_cell(&layer->grid, own, key);
        bool is_ground = layer->grid.keys[own] == key;
        struct position anchor = is_ground ? layer->positions[own] : center_of(terrain, key);
        int32_t nearest[NEIGHBORS];
        int count = -1;
        if (is_ground && cells->neighbors)
            count = ground_among_neighbors(cells, layer->grid.contents.members[own], nearest);
        const struct position *positions = count < 0 ? layer->positions : cells->lows;
        if (count < 0)
            count = VARIANT(find_nearest_cells)(&search, key, anchor, ENOUGH, nearest);
        layer->support[cell] = is_ground ? ENOUGH : support_of(layer, nearest, count, anchor);
        if (layer->support[cell])
            add_facet(layer, is_ground ? &on_ground : &beside, cell, anchor, positions, nearest,
                      count);
        else
            terrain->facets[cell] = (struct facet){.anchor = anchor};
    }
    fit_facets(layer, &on_ground);
    fit_facets(layer, &beside);
    return O3L_OK;
}

static int support_needed(const struct layer *layer)
{
    return layer->shift <= layer->last_shift ? ENOUGH : 1;
}

static int fit_in_gaps(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct layer *layer = context;
    struct window window = {.grid = &layer->grid};
    struct batch batch = {.is_ground = false};
    for (int64_t cell = begin, window_key = -1; cell < end; cell++) {
        if (layer->support[cell] >= support_needed(layer))
            continue;
        int64_t key = layer->terrain->wanted->keys[cell];
        int64_t block_key = key_at(x_of(key) >> layer->shift, y_of(key) >> layer->shift);
        if (block_key != window_key)
            move_window(&window, window_key = block_key, GAP_RADIUS);
        struct position center = center_of(layer->terrain, key);
        uint8_t support = support_of(layer, window.cells, window.count, center);
        if (support && support >= layer->support[cell]) {
            layer->support[cell] = support;
            add_facet(layer, &batch, cell, center, layer->positions, window.cells, window.count);
        }
    }
    fit_facets(layer, &batch);
    return O3L_OK;
}

static bool has_gaps(const struct layer *layer)
{
    for (int64_t cell = 0; cell < layer->terrain->wanted->count; cell++)
        if (layer->support[cell] < support_needed(layer))
            return true;
    return false;
}

static int make_layer(o3l_call *call, struct layer *layer, struct cell_grid finer, int shift,
                      const bool *kept)
{
    layer->finer = layer->positions;
    return group_into_blocks(call, &layer->grid, &finer, shift, kept) ||
           !(layer->positions = o3l_scratch(call, layer->grid.count, sizeof(struct position))) ||
           o3l_parallel_for(call, layer->grid.count, CELLS_PER_LIGHT_TASK, find_centroids, layer);
}

int VARIANT(fit_terrain)(o3l_call *call, const struct terrain *terrain)
{
    const struct cells *cells = terrain->cells;
    int64_t count = terrain->wanted->count;
    struct layer layer = {.terrain = terrain,
                          .last_shift = LEAST_LAST_SHIFT,
                          .positions = cells->lows,
                          .support = o3l_scratch(call, count, sizeof(uint8_t))};
    while (ldexp(2 * GAP_RADIUS, layer.last_shift) < cells->max_object_size)
        layer.last_shift++;
    if (!layer.support || make_layer(call, &layer, cells->grid, 0, cells->is_ground) ||
        o3l_parallel_for(call, count, CELLS_PER_TASK, fit_near_ground, &layer))
        return O3L_FAILED;
    for (layer.shift = 1; layer.shift < CELL_BITS && layer.grid.count && has_gaps(&layer);
         layer.shift++)
        if (make_layer(call, &layer, layer.grid, 1, NULL) ||
            o3l_parallel_for(call, count, CELLS_PER_MIXED_TASK, fit_in_gaps, &layer))
            return O3L_FAILED;
    return O3L_OK;
}
#endif
