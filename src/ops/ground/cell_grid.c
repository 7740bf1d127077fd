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

int sort_into_cells(o3l_call *call, struct cell_grid *grid, int32_t *pairs, int64_t count)
{
    struct grouping grouping = {.dims = 2, .items = {1, (int64_t[]){0, count}, NULL}};
    grouping.cells = pairs;
    if (sort_into_voxels(call, &grouping, true) != O3L_OK)
        return O3L_FAILED;
    grid->contents = grouping.voxels;
    grid->count = grouping.voxels.count;
    if (!(grid->keys = o3l_scratch(call, grid->count + 1, sizeof *grid->keys)))
        return O3L_FAILED;
    grid->keys[grid->count] = INT64_MAX;
    return o3l_parallel_for(call, grid->count, CELLS_PER_LIGHT_TASK, write_keys,
                            &(struct keying){&grouping, grid->keys});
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

/* Most moves pass two cells at most, which takes no branch that is hard to predict. */
static inline int64_t slide(const struct cell_grid *grid, int64_t cell, int64_t key)
{
    cell += grid->keys[cell] < key;
    cell += grid->keys[cell] < key;
    if ((grid->keys[cell] < key) | (grid->keys[cell - (cell > 0)] >= key))
        return seek_cell(grid, cell, key);
    return cell;
}

void move_window(struct window *window, int64_t key, int radius)
{
    const struct cell_grid grid = *window->grid;
    int count = 0;
    for (int row = -radius; row <= radius; row++) {
        int64_t *run = window->runs[radius * radius + radius + row];
        int64_t start = run[0] = slide(&grid, run[0], key + key_at(-radius, row));
        run[1] = slide(&grid, run[1], key + key_at(radius + 1, row));
        for (int i = 0; i < WINDOW_ROW_ROOM; i++)
            window->cells[count + i] = (int32_t)((uint32_t)start + (uint32_t)i);
        count += (int)(run[1] - start);
    }
    window->count = count;
}
