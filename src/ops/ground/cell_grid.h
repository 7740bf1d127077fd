/* The occupied cells of a plane, sorted by y and then x. The cells of a window are a run in each of
 * its rows, so no raster is needed. */
#ifndef CELL_GRID_H
#define CELL_GRID_H

#include "core/segments/segments.h"

/* Cells are numbered from 0 to 2^CELL_BITS on each axis, so a window's reach can be added. */
enum { CELL_BITS = 30, MAX_WINDOW_RADIUS = 8, MAX_WINDOW_SIDE = 2 * MAX_WINDOW_RADIUS + 1 };

/* For steps that fit a plane for each cell, for some cells, and for none. */
enum { CELLS_PER_TASK = 1 << 9, CELLS_PER_MIXED_TASK = 1 << 12, CELLS_PER_LIGHT_TASK = 1 << 14 };

struct cell_grid {
    int64_t count;
    int64_t *keys;            /* They ascend, and INT64_MAX follows the last. */
    struct segments contents; /* of each cell: points, or the cells of a finer grid */

    /* Where the cells fill enough of their bounding box, a table spares the searches. For each
     * place in the box and one more, it has the first cell that is not before it. Otherwise it is
     * NULL. */
    int32_t *table;
    int64_t left, bottom, width, height;
};

static inline int64_t key_at(int64_t x, int64_t y)
{
    return y * ((int64_t)1 << 32) + x;
}

static inline int32_t x_of(int64_t key)
{
    return (int32_t)(key & INT32_MAX);
}

static inline int32_t y_of(int64_t key)
{
    return (int32_t)(key >> 32);
}

/* Groups `count` pairs of x and y. A negative pair is left out. */
int sort_into_cells(o3l_call *call, struct cell_grid *grid, int32_t *pairs, int64_t count);

/* Groups the cells that are `kept`, or with NULL all, into blocks with a side of 2^shift. */
int group_into_blocks(o3l_call *call, struct cell_grid *blocks, const struct cell_grid *cells,
                      int shift, const bool *kept);

/* The least of each block's values, in scratch memory. NULL on failure. */
float *block_minima(o3l_call *call, const struct cell_grid *blocks, const float *values);

/* The first cell that is not before a key. It is found the sooner, the nearer it is to `guess`. */
static inline int64_t seek_cell(const struct cell_grid *grid, int64_t guess, int64_t key)
{
    const int64_t *keys = grid->keys;
    int64_t low = guess, high = guess;
    for (int64_t step = 1; keys[high] < key; step *= 2) {
        low = high + 1;
        high = smaller(high + step, grid->count);
    }
    for (int64_t step = 1; low > 0 && keys[low - 1] >= key; step *= 2) {
        high = low - 1;
        low = larger(low - step, 0);
    }
    while (low < high) {
        int64_t middle = (low + high) / 2;
        low = keys[middle] < key ? middle + 1 : low;
        high = keys[middle] < key ? high : middle;
    }
    return low;
}

enum { WINDOW_ROW_ROOM = (MAX_WINDOW_SIDE + 3) / 4 * 4 };

/* A square that slides over a grid. It starts with all but `grid` zero. */
struct window {
    const struct cell_grid *grid;
    int64_t row_starts[MAX_WINDOW_SIDE];
    int count;
    int32_t cells[MAX_WINDOW_SIDE * WINDOW_ROW_ROOM];
};

/* Lists the cells up to `radius` from a key on each axis, in their order. */
void move_window(struct window *window, int64_t key, int radius);

#endif
