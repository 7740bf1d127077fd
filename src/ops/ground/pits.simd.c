/* A pit is a cell below a smooth surface that fills most of its surroundings: a reflection under a
 * road, or a narrow ditch. Left alone, pits would make the ground between them look like an object.
 * A lone return from a forest floor is none, since the canopy around it is rough. */
#if REAL_BYTES == 4
#include "local_planes.h"

enum { RADIUS = 3, LEAST_SUPPORT = 6 };
static const float least_depth = 0.2503F, on_the_surface = 0.1203F, storey = 2.2F;

struct lifting {
    const struct cells *cells;
    struct position *lifted;
};

/* Whether enough cells lie above this one, and no quarter of the window is open ground. */
static bool may_be_pit(const struct cells *cells, const struct window *window, int64_t cell)
{
    enum { ENOUGH_OPEN_GROUND = 10 };
    /* The quarters share the axes. Each is counted in a byte. */
    static const uint32_t columns[] = {0x00010001, 0x01010101, 0x01000100};
    static const uint32_t rows[] = {0x00000101, 0x01010101, 0x01010000};
    const int64_t *keys = cells->grid.keys;
    uint32_t occupied = 0, raised = 0;
    int higher = 0;
    for (int i = 0; i < window->count; i++) {
        int32_t other = window->cells[i];
        int dx = x_of(keys[other]) - x_of(keys[cell]), dy = y_of(keys[other]) - y_of(keys[cell]);
        uint32_t quarters = columns[(dx >= 0) + (dx > 0)] & rows[(dy >= 0) + (dy > 0)];
        bool is_higher = cells->lows[other].z - cells->lows[cell].z > least_depth;
        occupied += quarters;
        raised += is_higher ? quarters : 0;
        higher += is_higher;
    }
    for (int shift = 0; shift < 32; shift += 8)
        if ((occupied >> shift & 255) >= ENOUGH_OPEN_GROUND && !(raised >> shift & 255))
            return false;
    return higher >= LEAST_SUPPORT && 3 * higher >= window->count;
}

static vec median_levels(const struct samples *samples)
{
    vec median = splat(0);
    for (int i = 0; i < samples->count; i++) {
        ivec lower = {0};
        for (int j = 0; j < samples->count; j++)
            lower -= (samples->z[j] < samples->z[i]) & (samples->counts > j);
        median = choose(2 * lower <= samples->counts, maximum(samples->z[i], median), median);
    }
    return median;
}

/* Takes the pit's lowest point on the surface, if it has one. */
static int lift_pit(o3l_call *call, const struct lifting *lifting, int64_t cell,
                    const struct planes *surfaces, int lane)
{
    const struct cells *cells = lifting->cells;
    const struct segments *contents = &cells->grid.contents;
    struct position low = cells->lows[cell], *best = &lifting->lifted[cell];
    cells->is_pit[cell] = true;
    for (int64_t i = contents->splits[cell]; i < contents->splits[cell + 1]; i++) {
        struct position point = position_at(cells, contents->members[i]);
        double height = point.z - low.z - surfaces->level[lane] -
                        surfaces->slope_x[lane] * (point.x - low.x) -
                        surfaces->slope_y[lane] * (point.y - low.y);
        if (fabs(height) <= on_the_surface && (cells->is_pit[cell] || is_lower(point, *best))) {
            *best = point;
            cells->is_pit[cell] = false;
        }
        if (o3l_poll_step(call, i) != O3L_OK)
            return O3L_FAILED;
    }
    cells->is_wall[cell] = false;
    return O3L_OK;
}

static int examine(o3l_call *call, const struct lifting *lifting, struct samples *samples,
                   const int64_t *suspects, int count)
{
    static const float tolerances[] = {0.4F, 0.2F, 0.1F, 0.1F};
    struct planes surfaces = {.level = median_levels(samples)};
    for (int i = 0; i < samples->count; i++)
        samples->weights[i] = choose(samples->counts > i, splat(1), splat(0));
    for (size_t pass = 0; pass < sizeof tolerances / sizeof *tolerances; pass++)
        surfaces = refit_planes(samples, &surfaces, splat(tolerances[pass]), false);
    ivec support = {0};
    for (int i = 0; i < samples->count; i++)
        support -= (absolute(height_above(samples, i, &surfaces)) <= on_the_surface) &
                   (samples->counts > i);
    for (int lane = 0; lane < count; lane++) {
        /* An alley between flat roofs is deep, and must be more closely surrounded. */
        float share = surfaces.level[lane] > storey ? 0.75F : 0.5F;
        if (surfaces.level[lane] > least_depth && support[lane] >= LEAST_SUPPORT &&
            (float)support[lane] >= share * (float)(samples->counts[lane] - 1) &&
            lift_pit(call, lifting, suspects[lane], &surfaces, lane) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int lift_some(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct lifting *lifting = context;
    const struct cells *cells = lifting->cells;
    struct window window = {.grid = &cells->grid};
    for (int64_t cell = begin; cell < end;) {
        struct samples samples;
        int64_t suspects[LANES];
        int count = 0;
        clear_samples(&samples);
        for (; cell < end && count < LANES; cell++) {
            lifting->lifted[cell] = cells->lows[cell];
            cells->is_pit[cell] = false;
            move_window(&window, cells->grid.keys[cell], RADIUS);
            if (may_be_pit(cells, &window, cell)) {
                set_samples(&samples, count, cells->lows[cell], cells->lows, window.cells,
                            window.count);
                suspects[count++] = cell;
            }
        }
        if (count && examine(call, lifting, &samples, suspects, count) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(lift_pits)(o3l_call *call, struct cells *cells)
{
    int64_t count = cells->grid.count;
    struct lifting lifting = {cells, o3l_scratch(call, count, sizeof(struct position))};
    if (!lifting.lifted || !(cells->is_pit = o3l_scratch(call, count, sizeof(bool))) ||
        o3l_parallel_for(call, count, CELLS_PER_TASK, lift_some, &lifting))
        return O3L_FAILED;
    cells->lows = lifting.lifted;
    return O3L_OK;
}
#endif
