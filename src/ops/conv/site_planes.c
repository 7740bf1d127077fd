#include "site_planes.h"

#include <string.h>

struct division {
    const struct sites *sites;
    int32_t *cells, *remainders;
    const int32_t *classes;
};

static int divide_by_dilation(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct division *division = context;
    int dims = division->sites->dims;
    const int32_t *restrict from = division->sites->cells;
    int32_t *restrict cells = division->cells, *restrict remainders = division->remainders;
    for (int axis = 0; axis < dims; axis++) {
        int32_t step = (int32_t)division->sites->axes[axis].dilation;
        int shift = step & (step - 1) ? -1 : __builtin_ctz((uint32_t)step);
        for (int64_t site = begin; site < end; site++) {
            int32_t coordinate = from[site * dims + axis];
            int32_t quotient =
                shift >= 0 ? coordinate >> shift : coordinate / step - (coordinate % step < 0);
            cells[site * (dims + 1) + axis] = quotient;
            remainders[site * dims + axis] = (int32_t)(coordinate - (int64_t)quotient * step);
        }
    }
    return O3L_OK;
}

static int append_classes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct division *division = context;
    int dims = division->sites->dims;
    for (int64_t site = begin; site < end; site++)
        division->cells[site * (dims + 1) + dims] = division->classes[site];
    return O3L_OK;
}

int remove_dilation(o3l_call *call, const struct sites *sites, struct grouping *grid)
{
    *grid = (struct grouping){.dims = sites->dims, .cells = sites->cells};
    bool is_dilated = false;
    for (int axis = 0; axis < sites->dims; axis++)
        is_dilated |= sites->axes[axis].dilation > 1;
    if (!is_dilated)
        return O3L_OK;
    grid->dims++;
    if (!(grid->cells = o3l_scratch(call, sites->count * grid->dims, sizeof(int32_t))))
        return O3L_FAILED;
    int64_t mark = o3l_mark(call), splits[] = {0, sites->count};
    struct grouping classes = {.dims = sites->dims,
                               .cells =
                                   o3l_scratch(call, sites->count * sites->dims, sizeof(int32_t)),
                               .items = {1, splits, NULL}};
    struct division division = {sites, grid->cells, classes.cells, NULL};
    if (!classes.cells ||
        o3l_parallel_for(call, sites->count, POINTS_PER_TASK / 4, divide_by_dilation, &division) ||
        group_points(call, &classes))
        return O3L_FAILED;
    division.classes = classes.voxel_of;
    if (o3l_parallel_for(call, sites->count, POINTS_PER_TASK, append_classes, &division))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

int sort_range(o3l_call *call, const struct grouping *grid, int64_t begin, int64_t end,
               struct grouping *sorted)
{
    int64_t *splits = o3l_scratch(call, 2, sizeof *splits);
    if (!splits)
        return O3L_FAILED;
    splits[0] = 0;
    splits[1] = end - begin;
    *sorted = (struct grouping){
        .dims = grid->dims, .cells = grid->cells + begin * grid->dims, .items = {1, splits, NULL}};
    return sort_into_voxels(call, sorted, false);
}

int sort_sites(o3l_call *call, const struct sites *sites, struct grouping *sorted)
{
    struct grouping grid;
    if (remove_dilation(call, sites, &grid) != O3L_OK)
        return O3L_FAILED;
    return sort_range(call, &grid, 0, sites->count, sorted);
}

struct plane_search {
    struct site_planes planes;
    int64_t *planes_in_piece;
};

/* Also lists the sites that start a plane, from the piece's own place in `starts`. */
static int fill_columns(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct plane_search *search = context;
    const struct site_planes planes = search->planes;
    const struct grouping sorted = *planes.sorted;
    const int32_t *previous = cell_of(&sorted, larger(begin - 1, 0));
    int32_t *starts = planes.starts + begin;
    int64_t count = 0;
    for (int64_t site = begin; site < end; site++) {
        __builtin_prefetch(cell_of(&sorted, smaller(site + SITES_AHEAD, end - 1)));
        const int32_t *cell = cell_of(&sorted, site);
        planes.x[site] = cell[0];
        planes.y[site] = cell[1];
        planes.rows[site] = sorted.first[site];
        int32_t differs = site == 0;
        for (int axis = 2; axis < sorted.dims; axis++)
            differs |= cell[axis] ^ previous[axis];
        starts[count] = (int32_t)site;
        count += differs != 0;
        previous = cell;
    }
    search->planes_in_piece[begin / POINTS_PER_TASK] = count;
    return O3L_OK;
}

static int32_t *make_column(o3l_call *call, int64_t count)
{
    int32_t *column = o3l_scratch(call, count + LINE_MARGIN, sizeof *column);
    if (column)
        memset(column + count, 0, LINE_MARGIN * sizeof *column);
    return column;
}

int find_planes(o3l_call *call, const struct grouping *sorted, struct site_planes *planes)
{
    int64_t count = sorted->voxels.count, pieces = pieces_of(count, POINTS_PER_TASK);
    *planes = (struct site_planes){.sorted = sorted};
    if (!(planes->x = make_column(call, count)) || !(planes->y = make_column(call, count)) ||
        !(planes->rows = make_column(call, count)) || !(planes->starts = make_column(call, count)))
        return O3L_FAILED;
    struct plane_search search = {*planes, o3l_scratch(call, pieces, sizeof(int64_t))};
    if (!search.planes_in_piece ||
        o3l_parallel_for(call, count, POINTS_PER_TASK, fill_columns, &search))
        return O3L_FAILED;
    for (int64_t piece = 0; piece < pieces; piece++) {
        memmove(planes->starts + planes->count, planes->starts + piece * POINTS_PER_TASK,
                (size_t)search.planes_in_piece[piece] * sizeof(int32_t));
        planes->count += search.planes_in_piece[piece];
    }
    planes->starts[planes->count] = (int32_t)count;
    return O3L_OK;
}
