/* The steps that compare each cell with its nearest neighbours. */
#if REAL_BYTES == 4
#include <stdatomic.h>

#include "local_planes.h"

enum { TANGENT_NEIGHBORS = 12, LEAST_FOR_A_PLANE = 4 };
enum { ROUNDS = 12, FIRST_EDGE_ROUND = 11, NEVER = UINT8_MAX };

static int fit_tangents(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cells *cells = context;
    struct nearest_cells search = {{.grid = &cells->grid}, cells->lows, cells->is_pit, 0};
    for (int64_t first = begin; first < end; first += LANES) {
        struct samples samples;
        clear_samples(&samples);
        for (int64_t cell = first; cell < smaller(first + LANES, end); cell++) {
            int32_t *neighbors = cells->neighbors[cell];
            memset(neighbors, -1, sizeof *cells->neighbors);
            int count = VARIANT(find_nearest_cells)(&search, cells->grid.keys[cell],
                                                    cells->lows[cell], NEIGHBORS, neighbors);
            set_samples(&samples, (int)(cell - first), cells->lows[cell], cells->lows, neighbors,
                        (int)smaller(count, TANGENT_NEIGHBORS));
        }
        weigh_by_distance(&samples, 1);
        struct planes planes = fit_planes(&samples, samples.weights, true);
        vec roughness =
            choose(samples.counts >= LEAST_FOR_A_PLANE, planes.roughness, splat(INFINITY));
        for (int lane = 0; lane < smaller(LANES, end - first); lane++) {
            struct tangent tangent = {planes.slope_x[lane], planes.slope_y[lane], roughness[lane]};
            cells->tangents[first + lane] = tangent;
            /* On a steep slope, any cell has points above its lowest. */
            cells->is_wall[first + lane] &= slope_allowance(tangent) < 0.5F;
        }
    }
    return O3L_OK;
}

int VARIANT(find_tangents)(o3l_call *call, struct cells *cells)
{
    int64_t count = cells->grid.count;
    return !(cells->neighbors = o3l_scratch(call, count, sizeof *cells->neighbors)) ||
           !(cells->tangents = o3l_scratch(call, count, sizeof *cells->tangents)) ||
           o3l_parallel_for(call, count, CELLS_PER_TASK, fit_tangents, cells);
}

/* A round sees only the cells that joined before it, so the order of the tasks does not matter. */
struct growth {
    const struct cells *cells;
    _Atomic uint8_t *joined; /* in which round: 0 for a seed, or NEVER */
    int round;
};

ALWAYS_INLINE int joined_in(const struct growth *growth, int64_t cell)
{
    return atomic_load_explicit(&growth->joined[cell], memory_order_relaxed);
}

ALWAYS_INLINE void join(const struct growth *growth, int64_t cell, int round)
{
    atomic_store_explicit(&growth->joined[cell], (uint8_t)round, memory_order_relaxed);
}

/* Cells, one in each lane, with the ground among their neighbours. */
struct batch {
    int count;
    int64_t cells[LANES];
    struct samples ground;
};

ALWAYS_INLINE void add_to_batch(struct batch *batch, const struct cells *cells, int64_t cell,
                                const int32_t *ground, int count)
{
    if (!batch->count)
        clear_samples(&batch->ground);
    set_samples(&batch->ground, batch->count, cells->lows[cell], cells->lows, ground, count);
    batch->cells[batch->count++] = cell;
}

static void drop_misfits(const struct growth *growth, struct batch *batch)
{
    weigh_by_distance(&batch->ground, 1);
    struct planes planes = fit_planes(&batch->ground, batch->ground.weights, false);
    vec above = 0.2F + 0.3F * steepness(&planes) + 0.5F * planes.roughness, below = 2 + 2 * above;
    ivec is_off = (-planes.level > above) | (planes.level > below);
    for (int lane = 0; lane < batch->count; lane++)
        if (is_off[lane])
            join(growth, batch->cells[lane], NEVER);
    batch->count = 0;
}

/* Keeps the seeds that fit the seeds around them. The foot of a wall may hide behind something, so
 * it is a seed only where there is no other. */
static int check_seeds(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct growth *growth = context;
    const struct cells *cells = growth->cells;
    struct batch batch;
    batch.count = 0;
    for (int64_t cell = begin; cell < end; cell++) {
        atomic_init(&growth->joined[cell], cells->is_ground[cell] ? 0 : NEVER);
        if (!cells->is_ground[cell])
            continue;
        const int32_t *neighbors = cells->neighbors[cell];
        int32_t seeds[NEIGHBORS];
        int count = 0;
        for (int i = 0; i < NEIGHBORS && neighbors[i] >= 0; i++) {
            seeds[count] = neighbors[i];
            count += cells->is_ground[neighbors[i]] & !cells->is_wall[neighbors[i]];
        }
        if (count && cells->is_wall[cell])
            join(growth, cell, NEVER);
        else if (count >= LEAST_FOR_A_PLANE)
            add_to_batch(&batch, cells, cell, seeds, count);
        if (batch.count == LANES)
            drop_misfits(growth, &batch);
    }
    if (batch.count)
        drop_misfits(growth, &batch);
    return O3L_OK;
}

/* Whether the ground at about a cell's own level leads to it. At the edge of a terrace, one plane
 * through the ground above and below fits neither. */
static ivec continues_terrace(const struct samples *ground)
{
    const float on_the_plane = 0.15F;
    struct planes side = {0};
    side = refit_planes(ground, &side, splat(0.5F), false);
    side = refit_planes(ground, &side, splat(0.25F), false);
    ivec support = {0};
    for (int i = 0; i < ground->count; i++)
        support -= (ground->counts > i) & (absolute(height_above(ground, i, &side)) < on_the_plane);
    return (support >= LEAST_FOR_A_PLANE) & (absolute(side.level) < on_the_plane);
}

/* The steepest smooth slope among the ground beside a cell. */
static float steepest_flank(const struct growth *growth, int64_t cell)
{
    const struct cells *cells = growth->cells;
    const int32_t *neighbors = cells->neighbors[cell];
    float steepest = 0;
    for (int i = 0; i < NEIGHBORS && neighbors[i] >= 0; i++) {
        struct tangent flank = cells->tangents[neighbors[i]];
        float square = flank.slope_x * flank.slope_x + flank.slope_y * flank.slope_y;
        bool counts =
            (flank.roughness < SMOOTH) & (joined_in(growth, neighbors[i]) < growth->round);
        steepest = counts && square > steepest ? square : steepest;
    }
    return sqrtf(steepest);
}

static void join_if_level(const struct growth *growth, struct batch *batch)
{
    const float above_for_walls = 0.1F, more_below = 1.5F, longest_stride = 4;
    struct samples *ground = &batch->ground;
    weigh_by_distance(ground, 1);
    struct planes planes = fit_planes(ground, ground->weights, false);
    vec distance = square_root(ground->x[0] * ground->x[0] + ground->y[0] * ground->y[0]);
    vec allowed = 0.25F + 0.1F * distance + 0.6F * planes.roughness;
    /* A crest rises above the plane between its flanks. */
    vec flanks = {0};
    for (int lane = 0; lane < batch->count; lane++)
        flanks[lane] = steepest_flank(growth, batch->cells[lane]);
    allowed += maximum(flanks - steepness(&planes) - 0.2F, splat(0)) * 1.5F * distance;
    /* Only in the last rounds, since this rule would also follow a bridge. */
    ivec is_edge = {0};
    if (growth->round >= FIRST_EDGE_ROUND)
        is_edge = continues_terrace(ground) & (distance < longest_stride);
    for (int lane = 0; lane < batch->count; lane++) {
        bool at_wall = growth->cells->is_wall[batch->cells[lane]];
        float above = at_wall ? above_for_walls : allowed[lane], height = -planes.level[lane];
        if ((height < above && height > -above - more_below) || (is_edge[lane] && !at_wall))
            join(growth, batch->cells[lane], growth->round);
    }
    batch->count = 0;
}

static int grow_once(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct growth *growth = context;
    const struct cells *cells = growth->cells;
    struct batch batch;
    batch.count = 0;
    for (int64_t cell = begin; cell < end; cell++) {
        if (joined_in(growth, cell) != NEVER || cells->is_pit[cell])
            continue;
        const int32_t *neighbors = cells->neighbors[cell];
        int32_t ground[NEIGHBORS];
        int count = 0;
        bool has_news = growth->round == FIRST_EDGE_ROUND;
        for (int i = 0; i < NEIGHBORS && neighbors[i] >= 0; i++) {
            int round = joined_in(growth, neighbors[i]);
            ground[count] = neighbors[i];
            count += round < growth->round;
            has_news |= round == growth->round - 1;
        }
        if (has_news && count >= LEAST_FOR_A_PLANE)
            add_to_batch(&batch, cells, cell, ground, count);
        if (batch.count == LANES)
            join_if_level(growth, &batch);
    }
    if (batch.count)
        join_if_level(growth, &batch);
    return O3L_OK;
}

static int mark_ground(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct growth *growth = context;
    for (int64_t cell = begin; cell < end; cell++)
        growth->cells->is_ground[cell] = joined_in(growth, cell) != NEVER;
    return O3L_OK;
}

int VARIANT(grow_ground)(o3l_call *call, struct cells *cells)
{
    int64_t count = cells->grid.count;
    struct growth growth = {cells, o3l_scratch(call, count, sizeof *growth.joined), 0};
    if (!growth.joined || o3l_parallel_for(call, count, CELLS_PER_TASK, check_seeds, &growth))
        return O3L_FAILED;
    for (growth.round = 1; growth.round <= ROUNDS; growth.round++)
        if (o3l_parallel_for(call, count, CELLS_PER_MIXED_TASK, grow_once, &growth) != O3L_OK)
            return O3L_FAILED;
    return o3l_parallel_for(call, count, CELLS_PER_LIGHT_TASK, mark_ground, &growth);
}
#endif
