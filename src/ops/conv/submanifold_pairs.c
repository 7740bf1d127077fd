/* Sorts the sites, finds the planes that each plane's kernel meets, and searches those line by
 * line. The pairs are kept by piece, and then copied into the order of the caller's rows. */
#include <string.h>

#include "core/result_size.h"
#include "kernel_lines.h"
#include "pair_builder.h"

enum { CELLS_PER_PIECE = 1 << 17, MIN_SITES_PER_PIECE = 16, SITES_AHEAD = 32, PAIRS_PER_COPY = 8 };

/* With a kernel above this size, a result that may be huge is counted before any of it is kept. */
enum { USUAL_KERNEL = 125, SURELY_FITTING_PAIRS = 1 << 26 };

struct site_pair {
    int32_t input, kernel_cell;
};

struct piece_buffer {
    struct pair_list pairs;
    struct kernel_plane *planes;
    int64_t *cursors, *ends;
};

struct submanifold {
    const struct sites *sites;
    const struct grouping *sorted;
    struct line_search search;
    int32_t *plane_starts;
    int64_t plane_count, *planes_in_piece;
    int64_t depth, length; /* of the kernel, on axes 2 and 3 */
    int64_t piece_size;
    struct piece_buffer *buffers; /* one for each worker */
    struct result_size size;
    struct site_pair **rows;
    struct pair_results *results;
};

struct dilation {
    const struct sites *sites;
    int32_t *cells;
};

/* Only sites with equal remainders by the dilation meet, and those form a grid without dilation.
 * The remainders become one more axis, after the item. */
static int divide_by_dilation(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct dilation *dilation = context;
    const struct sites *sites = dilation->sites;
    for (int64_t site = begin; site < end; site++) {
        int32_t *to = dilation->cells + site * (sites->dims + 1), remainders = 0;
        for (int axis = 0; axis < sites->dims; axis++) {
            int32_t step = (int32_t)sites->axes[axis].dilation;
            int32_t coordinate = sites->cells[site * sites->dims + axis];
            to[axis] = coordinate / step;
            remainders = remainders * step + coordinate % step;
        }
        to[sites->dims] = remainders;
    }
    return O3L_OK;
}

int sort_sites(o3l_call *call, const struct sites *sites, struct grouping *sorted)
{
    *sorted = (struct grouping){.dims = sites->dims, .cells = sites->cells};
    int64_t classes = 1;
    for (int axis = 0; axis < sites->dims; axis++)
        if ((classes *= sites->axes[axis].dilation) > INT32_MAX)
            return o3l_fail(call, O3L_BAD_VALUE,
                            "the product of dilation must be below 2147483648");
    if (classes > 1) {
        sorted->dims++;
        if (!(sorted->cells = o3l_scratch(call, sites->count * sorted->dims, sizeof(int32_t))) ||
            o3l_parallel_for(call, sites->count, POINTS_PER_TASK, divide_by_dilation,
                             &(struct dilation){sites, sorted->cells}))
            return O3L_FAILED;
    }
    int64_t *splits = o3l_scratch(call, 2, sizeof *splits);
    if (!splits)
        return O3L_FAILED;
    splits[0] = 0;
    splits[1] = sites->count;
    sorted->items = (struct segments){1, splits, NULL};
    return sort_into_voxels(call, sorted, false);
}

static const int32_t *cell_of(const struct grouping *sorted, int64_t site)
{
    return sorted->cells + (int64_t)sorted->first[site] * sorted->dims;
}

/* Also lists the sites that start a plane, from the piece's own place in `plane_starts`. */
static int fill_columns(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct submanifold *builder = context;
    const struct grouping sorted = *builder->sorted;
    const struct line_search search = builder->search;
    const int32_t *previous = cell_of(&sorted, larger(begin - 1, 0));
    int32_t *starts = builder->plane_starts + begin;
    int64_t count = 0;
    for (int64_t site = begin; site < end; site++) {
        __builtin_prefetch(cell_of(&sorted, smaller(site + SITES_AHEAD, end - 1)));
        const int32_t *cell = cell_of(&sorted, site);
        search.x[site] = cell[0];
        search.y[site] = cell[1];
        search.rows[site] = sorted.first[site];
        int32_t differs = site == 0;
        for (int axis = 2; axis < sorted.dims; axis++)
            differs |= cell[axis] ^ previous[axis];
        starts[count] = (int32_t)site;
        count += differs != 0;
        previous = cell;
    }
    builder->planes_in_piece[begin / POINTS_PER_TASK] = count;
    return O3L_OK;
}

static int32_t *make_column(o3l_call *call, int64_t count)
{
    int32_t *column = o3l_scratch(call, count + LINE_MARGIN, sizeof *column);
    if (column)
        memset(column + count, 0, LINE_MARGIN * sizeof *column);
    return column;
}

static int find_planes(o3l_call *call, struct submanifold *builder)
{
    int64_t count = builder->sorted->voxels.count, pieces = pieces_of(count, POINTS_PER_TASK);
    if (!(builder->search.x = make_column(call, count)) ||
        !(builder->search.y = make_column(call, count)) ||
        !(builder->search.rows = make_column(call, count)) ||
        !(builder->plane_starts = make_column(call, count)) ||
        !(builder->planes_in_piece = o3l_scratch(call, pieces, sizeof(int64_t))) ||
        o3l_parallel_for(call, count, POINTS_PER_TASK, fill_columns, builder))
        return O3L_FAILED;
    for (int64_t piece = 0; piece < pieces; piece++) {
        memmove(builder->plane_starts + builder->plane_count,
                builder->plane_starts + piece * POINTS_PER_TASK,
                (size_t)builder->planes_in_piece[piece] * sizeof(int32_t));
        builder->plane_count += builder->planes_in_piece[piece];
    }
    builder->plane_starts[builder->plane_count] = (int32_t)count;
    return O3L_OK;
}

/* The sign of the plane's position less that of `cell`, on the axes from 2 on. */
static int64_t compare_plane(const struct submanifold *builder, int64_t plane, const int64_t *cell)
{
    const int32_t *own = cell_of(builder->sorted, builder->plane_starts[plane]);
    int64_t difference = 0;
    for (int axis = builder->sorted->dims - 1; axis >= 2 && !difference; axis--)
        difference = own[axis] - cell[axis];
    return difference;
}

/* Lists the planes that the kernel of this one meets, and returns how many. */
static int64_t list_planes(const struct submanifold *builder, int64_t plane,
                           struct kernel_plane *planes)
{
    const struct grouping *sorted = builder->sorted;
    int64_t centre[MAX_DIMS] = {0}, corner[MAX_DIMS], count = 0, reach = builder->depth / 2;
    for (int axis = 0; axis < sorted->dims; axis++)
        centre[axis] = cell_of(sorted, builder->plane_starts[plane])[axis];
    memcpy(corner, centre, sizeof corner);
    for (int64_t slice = 0; slice < builder->length; slice++) {
        corner[3] = centre[3] + slice - builder->length / 2;
        corner[2] = centre[2] - reach;
        int64_t low = corner[3] == centre[3] ? larger(plane - reach, 0) : 0;
        for (int64_t high = corner[3] > centre[3] ? builder->plane_count : plane; low < high;) {
            int64_t middle = low + (high - low) / 2;
            if (compare_plane(builder, middle, corner) < 0)
                low = middle + 1;
            else
                high = middle;
        }
        corner[2] = centre[2] + reach;
        for (; low < builder->plane_count && compare_plane(builder, low, corner) <= 0; low++) {
            int32_t begin = builder->plane_starts[low];
            int64_t layer = reach ? cell_of(sorted, begin)[2] - centre[2] + reach : 0;
            int64_t cell =
                (slice * builder->depth + layer) * builder->search.width * builder->search.height;
            planes[count++] =
                (struct kernel_plane){begin, builder->plane_starts[low + 1], (int32_t)cell};
        }
    }
    return count;
}

static int64_t most_pairs_per_site(const struct submanifold *builder)
{
    return smaller(kernel_cell_count(builder->sites), builder->sorted->voxels.count);
}

static int make_buffer(o3l_call *call, const struct submanifold *builder,
                       struct piece_buffer *buffer)
{
    int64_t room = builder->piece_size * most_pairs_per_site(builder) + LINE_MARGIN;
    int64_t planes = builder->depth * builder->length;
    if (!(buffer->pairs.inputs = o3l_scratch(call, room, sizeof(int32_t))) ||
        !(buffer->pairs.kernel_cells = o3l_scratch(call, room, sizeof(int32_t))) ||
        !(buffer->planes = o3l_scratch(call, planes, sizeof *buffer->planes)) ||
        !(buffer->cursors = o3l_scratch(call, planes * builder->search.height, sizeof(int64_t))) ||
        !(buffer->ends = o3l_scratch(call, builder->piece_size, sizeof(int64_t))))
        return O3L_FAILED;
    return O3L_OK;
}

/* Leaves the pairs of these sorted sites in the worker's buffer. */
static int search_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct submanifold *builder = context;
    struct piece_buffer *buffer = &builder->buffers[call->worker];
    if (!buffer->ends && make_buffer(call, builder, buffer) != O3L_OK)
        return O3L_FAILED;
    int64_t plane = 0;
    for (int64_t above = builder->plane_count; above - plane > 1;) {
        int64_t middle = plane + (above - plane) / 2;
        *(builder->plane_starts[middle] <= begin ? &plane : &above) = middle;
    }
    struct pair_list pairs = {buffer->pairs.inputs, buffer->pairs.kernel_cells, 0};
    for (int64_t site = begin, stop; site < end; site = stop, plane++) {
        stop = smaller(builder->plane_starts[plane + 1], end);
        int64_t count = list_planes(builder, plane, buffer->planes);
        PICK_F32_VARIANT(search_lines, call)(&builder->search, site, stop, buffer->planes, count,
                                             buffer->cursors, &pairs,
                                             buffer->ends + (site - begin));
    }
    buffer->pairs.count = pairs.count;
    return result_size_add(call, &builder->size, pairs.count);
}

static int keep_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    if (search_piece(call, context, begin, end) != O3L_OK)
        return O3L_FAILED;
    const struct submanifold *builder = context;
    const struct piece_buffer buffer = builder->buffers[call->worker];
    struct site_pair *kept = o3l_scratch(call, buffer.pairs.count + PAIRS_PER_COPY, sizeof *kept);
    if (!kept)
        return O3L_FAILED;
    for (int64_t i = 0; i < buffer.pairs.count; i++)
        kept[i] = (struct site_pair){buffer.pairs.inputs[i], buffer.pairs.kernel_cells[i]};
    int64_t *lengths = builder->results->row_splits + 1;
    for (int64_t site = begin, start = 0; site < end; start = buffer.ends[site++ - begin]) {
        int64_t row = builder->sorted->first[site];
        builder->rows[row] = kept + start;
        lengths[row] = buffer.ends[site - begin] - start;
    }
    return O3L_OK;
}

/* With copies, `search.rows` holds the numbers of the sorted sites, and each pair stands for
 * several by the rule in pair_builder.h. Returns how many this copy has, and writes them if `to` is
 * given. */
static int64_t pairs_of_copy(const struct submanifold *builder, struct pair_list pairs,
                             int64_t site, int64_t place, struct site_pair *to)
{
    const struct segments copies = builder->sorted->voxels;
    int64_t count = 0, centre = kernel_cell_count(builder->sites) / 2;
    for (int64_t i = 0; i < pairs.count; i++) {
        int32_t cell = pairs.kernel_cells[i];
        int64_t first = cell == centre ? place : copies.splits[pairs.inputs[i]], end = first + 1;
        if (cell < centre)
            end = place == copies.splits[site] ? copies.splits[pairs.inputs[i] + 1] : first;
        for (int64_t copy = first; to && copy < end; copy++)
            to[count + copy - first] = (struct site_pair){copies.members[copy], cell};
        count += end - first;
    }
    return count;
}

static int keep_pairs_of_copies(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    if (search_piece(call, context, begin, end) != O3L_OK)
        return O3L_FAILED;
    const struct submanifold *builder = context;
    const struct piece_buffer buffer = builder->buffers[call->worker];
    const struct segments copies = builder->sorted->voxels;
    struct site_pair *kept = NULL;
    for (int writes = 0; writes <= 1; writes++) {
        int64_t total = 0, tally = 0;
        for (int64_t site = begin, start = 0; site < end; start = buffer.ends[site++ - begin]) {
            struct pair_list pairs = {buffer.pairs.inputs + start,
                                      buffer.pairs.kernel_cells + start,
                                      buffer.ends[site - begin] - start};
            for (int64_t place = copies.splits[site]; place < copies.splits[site + 1]; place++) {
                struct site_pair *row = writes ? kept + total : NULL;
                int64_t count = pairs_of_copy(builder, pairs, site, place, row);
                builder->rows[copies.members[place]] = row;
                builder->results->row_splits[copies.members[place] + 1] = count;
                total += count;
                if (o3l_poll_after(call, &tally, pairs.count + count) != O3L_OK)
                    return O3L_FAILED;
            }
        }
        if (!writes && !(kept = o3l_scratch(call, total + PAIRS_PER_COPY, sizeof *kept)))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static inline void unzip(const struct site_pair *restrict pairs, int64_t count,
                         int32_t *restrict index, int32_t *restrict kernel_index)
{
    for (int64_t i = 0; i < count; i++) {
        index[i] = pairs[i].input;
        kernel_index[i] = pairs[i].kernel_cell;
    }
}

/* Most rows take one copy of fixed length, whose excess the next row overwrites. */
static int write_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct submanifold *builder = context;
    int32_t *index = builder->results->index, *kernel_index = builder->results->kernel_index;
    const int64_t *splits = builder->results->row_splits;
    for (int64_t row = begin; row < end; row++) {
        const struct site_pair *pairs = builder->rows[row];
        int64_t place = splits[row], stop = splits[row + 1];
        __builtin_prefetch(builder->rows[smaller(row + SITES_AHEAD, end - 1)]);
        if (stop + PAIRS_PER_COPY > splits[end])
            unzip(pairs, stop - place, index + place, kernel_index + place);
        else
            for (; place < stop; place += PAIRS_PER_COPY, pairs += PAIRS_PER_COPY)
                unzip(pairs, PAIRS_PER_COPY, index + place, kernel_index + place);
    }
    return O3L_OK;
}

int submanifold_pairs(o3l_call *call, const struct sites *sites, const struct grouping *sorted,
                      struct pair_results *results)
{
    int64_t rows = sites->count, distinct = sorted->voxels.count, cells = kernel_cell_count(sites);
    struct submanifold builder = {
        .sites = sites,
        .sorted = sorted,
        .search = {.width = sites->axes[0].size, .height = sites->axes[1].size},
        .depth = sites->dims > 2 ? sites->axes[2].size : 1,
        .length = sites->dims > 3 ? sites->axes[3].size : 1,
        .piece_size = smaller(CELLS_PER_PIECE / cells + MIN_SITES_PER_PIECE, distinct + 1),
        .size = {.entry_bytes = 2 * sizeof(struct site_pair)},
        .results = results,
    };
    if (!(builder.rows = (struct site_pair **)o3l_scratch(call, rows, sizeof(void *))) ||
        !(builder.buffers =
              o3l_scratch_zeroed(call, call->worker_count, sizeof *builder.buffers)) ||
        output_row_splits(call, results, rows) || find_planes(call, &builder))
        return O3L_FAILED;
    bool has_copies = distinct < rows;
    for (int32_t site = 0; has_copies && site < distinct; site++)
        builder.search.rows[site] = site;
    if (cells > USUAL_KERNEL && distinct * most_pairs_per_site(&builder) > SURELY_FITTING_PAIRS &&
        o3l_parallel_for(call, distinct, builder.piece_size, search_piece, &builder))
        return O3L_FAILED;
    builder.size.entries = 0;
    if (o3l_parallel_for(call, distinct, builder.piece_size,
                         has_copies ? keep_pairs_of_copies : keep_pairs, &builder) ||
        prefix_sum(call, results->row_splits, rows) ||
        output_pairs(call, results, results->row_splits[rows]))
        return O3L_FAILED;
    return o3l_parallel_for(call, rows, 4 * builder.piece_size, write_pairs, &builder);
}
