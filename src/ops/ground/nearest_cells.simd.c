#if REAL_BYTES == 4
#include "local_planes.h"

/* A key is a squared distance in steps of 1 / STEPS, above the cell's place in the window. So the
 * rounding of map coordinates decides nothing, and ties go by position. */
enum { PLACE_BITS = 9, STEPS = 1 << 10 };

static int list_keys(struct nearest_cells *search, int64_t key, struct position center,
                     int32_t *keys)
{
    const double off_the_lattice = 0.382;
    struct window *window = &search->window;
    move_window(window, key, search->radius);
    const double limit = search->radius * search->radius * STEPS;
    int count = 0;
    for (int place = 0; place < window->count; place++) {
        int32_t cell = window->cells[place];
        double dx = search->positions[cell].x - center.x, dy = search->positions[cell].y - center.y;
        double steps = (dx * dx + dy * dy) * STEPS + off_the_lattice;
        keys[count] = (int32_t)(steps < limit ? steps : limit) << PLACE_BITS | place;
        count += (steps < limit) & (window->grid->keys[cell] != key) &
                 !(search->is_left_out && search->is_left_out[cell]);
    }
    store(keys + count, (vec)splat_int(INT32_MAX));
    return count;
}

int VARIANT(find_nearest_cells)(struct nearest_cells *search, int64_t key, struct position center,
                                int wanted, int32_t *nearest)
{
    int32_t keys[MAX_WINDOW_SIDE * MAX_WINDOW_SIDE + LANES], sorted[NEIGHBORS + 1] = {0};
    const int most = MAX_WINDOW_RADIUS;
    search->radius = (int)clamped(search->radius, 1, most);
    int count = list_keys(search, key, center, keys);
    while (count < wanted && search->radius < most) {
        search->radius = (int)smaller(search->radius + 1 + (2 * count < wanted), most);
        count = list_keys(search, key, center, keys);
    }
    for (int i = 0; i < count; i++)
        sorted[smaller(rank_among(keys, count, keys[i]), NEIGHBORS)] = keys[i];
    int found = (int)smaller(count, wanted);
    for (int i = 0; i < found; i++)
        nearest[i] = search->window.cells[sorted[i] & ((1 << PLACE_BITS) - 1)];
    if (found == wanted)
        search->radius = (int)(sqrtf((float)(sorted[found - 1] >> PLACE_BITS) / STEPS) + 1.2F);
    return found;
}
#endif
