#include "cell_grid.h"

#include <math.h>

#include "core/cells/grouping.h"

struct keying {
    const struct grouping *grouping;
    int64_t *keys;
};

static int write_keys(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct keying *keying = context;
    for (int64_t cell = begin; cell < end; cell++) {
        const int32_t *pair = keying->grouping->cells + 2 * (int64_t)keying->grouping->first[cell];
        keying->keys[cell] = key_at(pair[0], pair[1]);
    }
    return O3L_OK;
}

static int64_t place_in_table(const struct cell_grid *grid, int64_t cell)
{
    if (cell == grid->count)
        return grid->width * grid->height;
    return (y_of(grid->keys[cell]) - grid->bottom) * grid->width + x_of(grid->keys[cell]) -
           grid->left;
}

static int fill_table(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cell_grid grid = *(const struct cell_grid *)context;
    int64_t place = begin ? place_in_table(&grid, begin - 1) + 1 : 0;
    for (int64_t cell = begin; cell < end; cell++)
        for (int64_t last = place_in_table(&grid, cell); place <= last; place++)
            grid.table[place] = (int32_t)cell;
    return O3L_OK;
}

static int make_table(o3l_call *call, struct cell_grid *grid)
{
    enum { MOST_PLACES_PER_CELL = 16 };
    int32_t left = INT32_MAX, right = 0;
    for (int64_t cell = 0; cell < grid->count; cell++) {
        int32_t x = x_of(grid->keys[cell]);
        left = x < left ? x : left;
        right = x > right ? x : right;
    }
    grid->left = left;
    grid->bottom = y_of(grid->keys[0]);
    grid->width = right - left + 1;
    grid->height = y_of(grid->keys[grid->count - 1]) - grid->bottom + 1;
    if (grid->width * grid->height > MOST_PLACES_PER_CELL * grid->count)
        return O3L_OK;
    return !(grid->table = o3l_scratch(call, grid->width * grid->height + 1, sizeof(int32_t))) ||
           o3l_parallel_for(call, grid->count + 1, CELLS_PER_LIGHT_TASK, fill_table, grid);
}

int sort_into_cells(o3l_call *call, struct cell_grid *grid, int32_t *pairs, int64_t count)
{
    struct grouping grouping = {.dims = 2, .items = {1, (int64_t[]){0, count}, NULL}};
    grouping.cells = pairs;
    if (sort_into_voxels(call, &grouping, true) != O3L_OK)
        return O3L_FAILED;
    *grid = (struct cell_grid){.count = grouping.voxels.count, .contents = grouping.voxels};
    if (!(grid->keys = o3l_scratch(call, grid->count + 1, sizeof *grid->keys)))
        return O3L_FAILED;
    grid->keys[grid->count] = INT64_MAX;
    return o3l_parallel_for(call, grid->count, CELLS_PER_LIGHT_TASK, write_keys,
                            &(struct keying){&grouping, grid->keys}) ||
           (grid->count && make_table(call, grid));
}

struct coarsening {
    const int64_t *keys;
    const bool *kept;
    int shift;
    int32_t *pairs;
};

static int number_blocks(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct coarsening job = *(const struct coarsening *)context;
    for (int64_t cell = begin; cell < end; cell++) {
        bool is_kept = !job.kept || job.kept[cell];
        job.pairs[2 * cell] = is_kept ? x_of(job.keys[cell]) >> job.shift : -1;
        job.pairs[2 * cell + 1] = is_kept ? y_of(job.keys[cell]) >> job.shift : -1;
    }
    return O3L_OK;
}

int group_into_blocks(o3l_call *call, struct cell_grid *blocks, const struct cell_grid *cells,
                      int shift, const bool *kept)
{
    struct coarsening job = {cells->keys, kept, shift,
                             o3l_scratch(call, cells->count, 2 * sizeof(int32_t))};
    return !job.pairs ||
           o3l_parallel_for(call, cells->count, CELLS_PER_LIGHT_TASK, number_blocks, &job) ||
           sort_into_cells(call, blocks, job.pairs, cells->count);
}

struct minima {
    const struct segments *contents;
    const float *values;
    float *least;
};

static int find_minima(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct minima *minima = context;
    const struct segments *contents = minima->contents;
    for (int64_t block = begin; block < end; block++) {
        float least = INFINITY;
        for (int64_t i = contents->splits[block]; i < contents->splits[block + 1]; i++) {
            float value = minima->values[contents->members[i]];
            least = value < least ? value : least;
        }
        minima->least[block] = least;
    }
    return O3L_OK;
}

float *block_minima(o3l_call *call, const struct cell_grid *blocks, const float *values)
{
    struct minima minima = {&blocks->contents, values,
                            o3l_scratch(call, blocks->count, sizeof(float))};
    if (!minima.least ||
        for_each_segment(call, &blocks->contents, CELLS_PER_LIGHT_TASK, find_minima, &minima))
        return NULL;
    return minima.least;
}

/* Writes a fixed number, which is quicker than a loop whose end is hard to predict. */
static inline void add_run(struct window *window, int64_t start, int64_t end)
{
    int32_t *cells = window->cells + window->count;
    for (int i = 0; i < WINDOW_ROW_ROOM; i++)
        cells[i] = (int32_t)((uint32_t)start + (uint32_t)i);
    window->count += (int)(end - start);
}

void move_window(struct window *window, int64_t key, int radius)
{
    const struct cell_grid grid = *window->grid;
    window->count = 0;
    if (grid.table) {
        int64_t x = x_of(key) - grid.left, y = y_of(key) - grid.bottom;
        int64_t first = clamped(x - radius, 0, grid.width),
                end = clamped(x + radius + 1, 0, grid.width);
        for (int64_t row = larger(y - radius, 0); row < smaller(y + radius + 1, grid.height); row++)
            add_run(window, grid.table[row * grid.width + first],
                    grid.table[row * grid.width + end]);
        return;
    }
    for (int row = -radius; row <= radius; row++) {
        int64_t *start = &window->row_starts[MAX_WINDOW_RADIUS + row];
        int64_t end = *start = seek_cell(&grid, *start, key + key_at(-radius, row));
        while (grid.keys[end] <= key + key_at(radius, row))
            end++;
        add_run(window, *start, end);
    }
}
