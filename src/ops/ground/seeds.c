/* The cells that are surely ground, by a progressive opening (Pingel, Clarke and McBride, 2013). A
 * cell is an object if widening the window lowers its opened level by more than the slope allows.
 * Radii beyond MAX_RADIUS are taken in stages, on blocks of 2, 4, 8, ... cells. */
#include <stdlib.h>

#include "ground.h"
#include "opening.h"

struct seeding {
    const struct cells *cells;
    double datum;
    float *levels;  /* above the datum */
    bool *is_used;  /* by the opening: no pit, no stray, and not sunken */
    float *opened;  /* by the widest window so far */
    float *cleared; /* by the first stage, so without trees and houses */

    /* Of the current stage: */
    int shift, first_radius, last_radius;
    float least_rises[MAX_RADIUS + 1];
    struct cell_grid blocks;
    const float *block_levels;
    uint8_t *dropped_at; /* for each cell: a radius, or 0 */
};

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Whether a cell lies well below nearly all others around it, and alone at its level, where some of
 * them are smooth. In a forest none are, and there such a cell is the floor. */
static bool is_low_stray(const struct cells *cells, struct window *window, int64_t cell)
{
    enum { MOST_LOW = 2, LEAST_SMOOTH = 5 };
    const double depth = 1.003, same_level = 0.503;
    double z = cells->lows[cell].z;
    int low = 0, level = 0, smooth_cells = 0;
    for (int i = 0; i < NEIGHBORS && cells->neighbors[cell][i] >= 0 && low <= MOST_LOW; i++)
        low += cells->lows[cells->neighbors[cell][i]].z < z + depth;
    if (low > MOST_LOW)
        return false;
    move_window(window, cells->grid.keys[cell], MAX_WINDOW_RADIUS);
    for (int i = 0; i < window->count; i++) {
        level += fabs(cells->lows[window->cells[i]].z - z) < same_level;
        smooth_cells += cells->tangents[window->cells[i]].roughness < SMOOTH;
    }
    return level - 1 <= MOST_LOW && smooth_cells >= LEAST_SMOOTH;
}

/* A level is a multiple of 1/256 above a whole datum. A float holds that exactly, up to 65,536
 * cells from the datum, so its choice changes no difference of levels. */
static int set_levels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct seeding *seeding = context;
    const struct cells *cells = seeding->cells;
    struct window window = {.grid = &cells->grid};
    for (int64_t cell = begin; cell < end; cell++) {
        double level = floor(cells->lows[cell].z * 256 + 0.382) / 256 - seeding->datum;
        seeding->opened[cell] = seeding->levels[cell] = (float)level;
        seeding->is_used[cell] = cells->is_ground[cell] =
            !cells->is_pit[cell] && !is_low_stray(cells, &window, cell);
    }
    return O3L_OK;
}

/* The level of the lowest blocks in a ring around one, but for a few that may hold strays. Minus
 * infinity if the ring is nearly empty. */
static float floor_around(const struct seeding *seeding, struct window *window, int64_t key)
{
    enum { INNER = 3, OUTER = 6, LEAST_BLOCKS = 12, RANK = 12 };
    float lowest[RANK];
    for (int rank = 0; rank < RANK; rank++)
        lowest[rank] = INFINITY;
    int count = 0;
    move_window(window, key, OUTER);
    for (int i = 0; i < window->count; i++) {
        int64_t other = seeding->blocks.keys[window->cells[i]];
        if (abs(x_of(other) - x_of(key)) < INNER && abs(y_of(other) - y_of(key)) < INNER)
            continue;
        float level = seeding->block_levels[window->cells[i]];
        for (int rank = 0; rank < RANK; rank++) {
            float held = lowest[rank];
            lowest[rank] = level < held ? level : held;
            level = level < held ? held : level;
        }
        count++;
    }
    return count >= LEAST_BLOCKS ? lowest[2 + count / 16] : -INFINITY;
}

/* Cells far below everything in a wide ring are a clump of false returns or, if they are smooth,
 * the bottom of a hole. Either would make objects of the ground around them. */
static int leave_out_sunken(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const float depth = 2.5F;
    const struct seeding *seeding = context;
    const struct segments *contents = &seeding->blocks.contents;
    struct window window = {.grid = &seeding->blocks};
    for (int64_t block = begin; block < end; block++) {
        float limit = floor_around(seeding, &window, seeding->blocks.keys[block]) - depth;
        for (int64_t i = contents->splits[block]; i < contents->splits[block + 1]; i++) {
            int32_t cell = contents->members[i];
            if (seeding->levels[cell] < limit) {
                seeding->is_used[cell] = false;
                seeding->cells->is_ground[cell] = seeding->cells->tangents[cell].roughness < SMOOTH;
            }
        }
    }
    return O3L_OK;
}

/* What an object must rise by, if a window of this radius, in blocks, is the first to remove it. */
static float least_rise(const struct seeding *seeding, int radius)
{
    float side = (float)((int64_t)1 << seeding->shift), reach = (float)radius * side;
    const float longest_reach = 16; /* A wide building need not be higher than a house. */
    return seeding->cells->max_slope *
           ((reach < longest_reach ? reach : longest_reach) + 2.5F * (side - 1));
}

static void find_drops(void *context, int64_t block, const float *opened, int64_t step)
{
    const struct seeding *seeding = context;
    const struct segments *contents = &seeding->blocks.contents;
    float side = (float)((int64_t)1 << seeding->shift);
    for (int64_t i = contents->splits[block]; i < contents->splits[block + 1]; i++) {
        int32_t cell = contents->members[i];
        float level = seeding->opened[cell];
        float allowance = side * slope_allowance(seeding->cells->tangents[cell]);
        int dropped_at = 0;
        for (int radius = seeding->first_radius; radius <= seeding->last_radius; radius++) {
            float next = opened[(radius - seeding->first_radius) * step];
            if (level - next > seeding->least_rises[radius] + allowance && !dropped_at)
                dropped_at = radius;
            level = next < level ? next : level;
        }
        seeding->opened[cell] = level;
        seeding->dropped_at[cell] = (uint8_t)dropped_at;
        if (!seeding->shift) {
            seeding->cleared[cell] = level;
            seeding->cells->is_ground[cell] = !dropped_at;
        }
    }
}

/* Between neighbouring blocks, more than this is a wall or a cliff. */
static float least_step(const struct seeding *seeding)
{
    return seeding->least_rises[MAX_RADIUS] / 2;
}

struct walk {
    int blocks_met;
    int outcome; /* -1 if its steps ever led below the start, 1 if they ended above it, or 0 */
};

/* Walks from a block in one direction, and adds up the steps that are too high for a slope. */
static struct walk walk_from(const struct seeding *seeding, int64_t block, int64_t direction)
{
    enum { LONGEST_WALK = 42 };
    const struct cell_grid *blocks = &seeding->blocks;
    double widest = ldexp(seeding->cells->max_object_size, -seeding->shift) + 1;
    float limit = least_step(seeding), level = seeding->block_levels[block], climbed = 0;
    int64_t key = blocks->keys[block];
    int met = 0;
    float more_in_gaps = ldexpf(seeding->cells->max_slope, seeding->shift), allowed = limit;
    for (int walked = 0; walked < LONGEST_WALK && walked < widest; walked++) {
        key += direction;
        block = seek_cell(blocks, block, key);
        if (blocks->keys[block] != key) {
            allowed += more_in_gaps;
            continue;
        }
        float step = seeding->block_levels[block] - level;
        climbed += fabsf(step) > allowed ? step : 0;
        level = seeding->block_levels[block];
        allowed = limit;
        met++;
        if (climbed < -limit)
            return (struct walk){met, -1};
    }
    return (struct walk){met, climbed > limit};
}

/* A wide window also removes a terrace that juts out, or that the data cuts off. But a roof falls
 * away on most sides. The edge of a wide terrace is seen in three directions. */
static bool is_roof(const struct seeding *seeding, int64_t block, int radius)
{
    enum { WIDE = 20, ENOUGH_BLOCKS = 8 };
    int falls = 0;
    bool is_blind = true; /* Where the blocks are too sparse to tell, the opening decides. */
    for (int y = -1; y <= 1; y++)
        for (int x = -1; x <= 1; x++)
            if (x || y) {
                struct walk walk = walk_from(seeding, block, key_at(x, y));
                falls -= walk.outcome;
                is_blind &= walk.blocks_met < ENOUGH_BLOCKS;
            }
    return is_blind || falls >= (((int64_t)radius << seeding->shift) > WIDE ? 4 : 2);
}

static int remove_roofs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct seeding *seeding = context;
    const struct segments *contents = &seeding->blocks.contents;
    bool *is_ground = seeding->cells->is_ground;
    for (int64_t block = begin; block < end; block++) {
        const int32_t *first = contents->members + contents->splits[block];
        const int32_t *last = contents->members + contents->splits[block + 1];
        int radius = 0;
        for (const int32_t *cell = first; cell < last; cell++)
            radius = (int)larger(radius, is_ground[*cell] ? seeding->dropped_at[*cell] : 0);
        if (!radius)
            continue;
        /* The walks start from the block's lowest cell, and say nothing of those far above it. */
        float highest_kept = is_roof(seeding, block, radius)
                                 ? -INFINITY
                                 : seeding->block_levels[block] + least_step(seeding);
        for (const int32_t *cell = first; cell < last; cell++)
            if (seeding->dropped_at[*cell] && seeding->cleared[*cell] > highest_kept)
                is_ground[*cell] = false;
    }
    return O3L_OK;
}

static int group_used_cells(o3l_call *call, struct seeding *seeding, int shift)
{
    return group_into_blocks(call, &seeding->blocks, &seeding->cells->grid, shift,
                             seeding->is_used) ||
           !(seeding->block_levels = block_minima(call, &seeding->blocks, seeding->levels));
}

static int run_stage(o3l_call *call, struct seeding *seeding)
{
    for (int radius = 1; radius <= MAX_RADIUS; radius++)
        seeding->least_rises[radius] = least_rise(seeding, radius);
    if (group_used_cells(call, seeding, seeding->shift) != O3L_OK)
        return O3L_FAILED;
    const struct opening opening = {&seeding->blocks,
                                    seeding->block_levels,
                                    seeding->first_radius,
                                    seeding->last_radius,
                                    find_drops,
                                    seeding};
    if (PICK_F32_VARIANT(open_grid, call)(call, &opening) != O3L_OK)
        return O3L_FAILED;
    if (!seeding->shift)
        return O3L_OK;
    return !(seeding->block_levels = block_minima(call, &seeding->blocks, seeding->cleared)) ||
           o3l_parallel_for(call, seeding->blocks.count, CELLS_PER_TASK, remove_roofs, seeding);
}

static double find_datum(const struct cells *cells)
{
    enum { SAMPLES = 31 };
    double sample[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        sample[i] = cells->lows[cells->grid.count * i / SAMPLES].z;
    qsort(sample, SAMPLES, sizeof *sample, compare_doubles);
    return floor(sample[SAMPLES / 2]);
}

int find_seeds(o3l_call *call, struct cells *cells)
{
    enum { SUNKEN_SHIFT = 3 };
    int64_t count = cells->grid.count;
    if (!(cells->is_ground = o3l_scratch(call, count, sizeof(bool))))
        return O3L_FAILED;
    int64_t mark = o3l_mark(call);
    struct seeding seeding = {.cells = cells,
                              .datum = find_datum(cells),
                              .levels = o3l_scratch(call, count, sizeof(float)),
                              .is_used = o3l_scratch(call, count, sizeof(bool)),
                              .opened = o3l_scratch(call, count, sizeof(float)),
                              .cleared = o3l_scratch(call, count, sizeof(float)),
                              .dropped_at = o3l_scratch(call, count, sizeof(uint8_t))};
    int64_t stage_mark = o3l_mark(call);
    if (!seeding.levels || !seeding.is_used || !seeding.opened || !seeding.cleared ||
        !seeding.dropped_at ||
        o3l_parallel_for(call, count, CELLS_PER_MIXED_TASK, set_levels, &seeding) ||
        group_used_cells(call, &seeding, SUNKEN_SHIFT) ||
        o3l_parallel_for(call, seeding.blocks.count, CELLS_PER_TASK, leave_out_sunken, &seeding))
        return O3L_FAILED;
    for (bool is_done = cells->max_object_size == 0; !is_done; seeding.shift++) {
        double radius = floor(ldexp(cells->max_object_size / 2, -seeding.shift) + 1e-6) + 1;
        seeding.first_radius = seeding.shift ? MAX_RADIUS / 2 : 1;
        seeding.last_radius = (int)fmin(radius, MAX_RADIUS);
        o3l_release(call, stage_mark);
        if (run_stage(call, &seeding) != O3L_OK)
            return O3L_FAILED;
        is_done = radius <= MAX_RADIUS || seeding.blocks.count <= 1;
    }
    o3l_release(call, mark);
    return O3L_OK;
}
