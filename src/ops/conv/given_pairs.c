/* The pairs of outputs that are given. It finds the planes of sorted inputs that the kernel meets
 * from each plane of outputs, and searches those line by line. The pairs are kept by piece, and
 * then copied into the order of the caller's rows. */
#include <string.h>

#include "core/result_size.h"
#include "site_planes.h"

enum { CELLS_PER_PIECE = 1 << 17, MIN_SITES_PER_PIECE = 16, PAIRS_PER_COPY = 8 };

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

struct builder {
    const struct sites *sites;
    const struct site_planes *inputs, *outputs;
    struct line_search search;
    struct kernel_axis depth, length; /* the kernel on axes 2 and 3 */
    int64_t piece_size;
    struct piece_buffer *buffers; /* one for each worker */
    struct result_size size;
    struct site_pair **rows;
    struct pair_results *results;
};

/* The sign of the plane's position less that of `cell`, on the axes from 2 on. */
static int64_t compare_plane(const struct site_planes *planes, int64_t plane, const int64_t *cell)
{
    const int32_t *own = cell_of(planes->sorted, planes->starts[plane]);
    int64_t difference = 0;
    for (int axis = planes->sorted->dims - 1; axis >= 2 && !difference; axis--)
        difference = own[axis] - cell[axis];
    return difference;
}

/* The first plane from `low` to `high` that is not before `cell`. */
static int64_t first_plane_from(const struct site_planes *planes, const int64_t *cell, int64_t low,
                                int64_t high)
{
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (compare_plane(planes, middle, cell) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Lists the planes of inputs that the kernel meets from this plane of outputs. Returns how many. */
static int64_t list_planes(const struct builder *builder, int64_t plane,
                           struct kernel_plane *planes)
{
    const struct site_planes *inputs = builder->inputs, *outputs = builder->outputs;
    const struct kernel_axis depth = builder->depth, length = builder->length;
    int64_t centre[MAX_DIMS] = {0}, corner[MAX_DIMS], count = 0;
    for (int axis = 0; axis < outputs->sorted->dims; axis++)
        centre[axis] = cell_of(outputs->sorted, outputs->starts[plane])[axis];
    memcpy(corner, centre, sizeof corner);
    int64_t front = centre[2] - depth.padding;
    for (int64_t slice = 0; slice < length.size; slice++) {
        corner[3] = centre[3] + slice - length.padding;
        corner[2] = front;
        bool is_near = inputs == outputs && corner[3] == centre[3];
        int64_t met =
            is_near ? first_plane_from(inputs, corner, larger(plane - depth.padding, 0), plane)
                    : first_plane_from(inputs, corner, 0, inputs->count);
        corner[2] = front + depth.size - 1;
        for (; met < inputs->count && compare_plane(inputs, met, corner) <= 0; met++) {
            int32_t begin = inputs->starts[met];
            int64_t layer = depth.size > 1 ? cell_of(inputs->sorted, begin)[2] - front : 0;
            int64_t cell =
                (slice * depth.size + layer) * builder->search.width * builder->search.height;
            planes[count++] = (struct kernel_plane){begin, inputs->starts[met + 1], (int32_t)cell};
        }
    }
    return count;
}

static int64_t most_pairs_per_site(const struct builder *builder)
{
    return smaller(kernel_cell_count(builder->sites), builder->inputs->sorted->voxels.count);
}

static int make_buffer(o3l_call *call, const struct builder *builder, struct piece_buffer *buffer)
{
    int64_t room = builder->piece_size * most_pairs_per_site(builder) + LINE_MARGIN;
    int64_t planes = builder->depth.size * builder->length.size;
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
    struct builder *builder = context;
    struct piece_buffer *buffer = &builder->buffers[call->worker];
    if (!buffer->ends && make_buffer(call, builder, buffer) != O3L_OK)
        return O3L_FAILED;
    int64_t plane = 0;
    for (int64_t above = builder->outputs->count; above - plane > 1;) {
        int64_t middle = plane + (above - plane) / 2;
        *(builder->outputs->starts[middle] <= begin ? &plane : &above) = middle;
    }
    struct pair_list pairs = {buffer->pairs.inputs, buffer->pairs.kernel_cells, 0};
    for (int64_t site = begin, stop; site < end; site = stop, plane++) {
        stop = smaller(builder->outputs->starts[plane + 1], end);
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
    const struct builder *builder = context;
    const struct piece_buffer buffer = builder->buffers[call->worker];
    struct site_pair *kept = o3l_scratch(call, buffer.pairs.count + PAIRS_PER_COPY, sizeof *kept);
    if (!kept)
        return O3L_FAILED;
    for (int64_t i = 0; i < buffer.pairs.count; i++)
        kept[i] = (struct site_pair){buffer.pairs.inputs[i], buffer.pairs.kernel_cells[i]};
    int64_t *lengths = builder->results->row_splits + 1;
    for (int64_t site = begin, start = 0; site < end; start = buffer.ends[site++ - begin]) {
        int64_t row = builder->outputs->sorted->first[site];
        builder->rows[row] = kept + start;
        lengths[row] = buffer.ends[site - begin] - start;
    }
    return O3L_OK;
}

/* With copies, `search.rows` holds the numbers of the sorted sites, and each pair stands for
 * several by the rule in pair_builder.h. Returns how many this copy has, and writes them if `to` is
 * given. */
static int64_t pairs_of_copy(const struct builder *builder, struct pair_list pairs, int64_t site,
                             int64_t place, struct site_pair *to)
{
    const struct segments copies = builder->outputs->sorted->voxels;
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
    const struct builder *builder = context;
    const struct piece_buffer buffer = builder->buffers[call->worker];
    const struct segments copies = builder->outputs->sorted->voxels;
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
    const struct builder *builder = context;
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

/* Equal outputs share the pairs of the first. */
static int share_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct builder *builder = context;
    const struct segments copies = builder->outputs->sorted->voxels;
    int64_t *lengths = builder->results->row_splits + 1;
    for (int64_t site = begin; site < end; site++) {
        int32_t first = builder->outputs->sorted->first[site];
        for (int64_t place = copies.splits[site] + 1; place < copies.splits[site + 1]; place++) {
            builder->rows[copies.members[place]] = builder->rows[first];
            lengths[copies.members[place]] = lengths[first];
        }
    }
    return O3L_OK;
}

/* `keep` is one of the two tasks that keep the pairs. */
static int find_pairs(o3l_call *call, const struct sites *sites, const struct site_planes *inputs,
                      const struct site_planes *outputs, o3l_task keep,
                      struct pair_results *results)
{
    const struct kernel_axis *axes = sites->axes;
    int64_t rows = point_count_of(outputs->sorted), distinct = outputs->sorted->voxels.count;
    int64_t cells = kernel_cell_count(sites);
    struct builder builder = {
        .sites = sites,
        .inputs = inputs,
        .outputs = outputs,
        .search = {.width = axes[0].size,
                   .height = axes[1].size,
                   .left = axes[0].padding,
                   .above = axes[1].padding,
                   .x = inputs->x,
                   .y = inputs->y,
                   .rows = inputs->rows,
                   .output_x = outputs->x,
                   .output_y = outputs->y},
        .depth = sites->dims > 2 ? axes[2] : ITEM_AXIS,
        .length = sites->dims > 3 ? axes[3] : ITEM_AXIS,
        .piece_size = smaller(CELLS_PER_PIECE / cells + MIN_SITES_PER_PIECE, distinct + 1),
        .size = {.entry_bytes = 2 * sizeof(struct site_pair)},
        .results = results,
    };
    if (!(builder.rows = (struct site_pair **)o3l_scratch(call, rows, sizeof(void *))) ||
        !(builder.buffers =
              o3l_scratch_zeroed(call, call->worker_count, sizeof *builder.buffers)) ||
        output_row_splits(call, results, rows))
        return O3L_FAILED;
    if (cells > USUAL_KERNEL && distinct * most_pairs_per_site(&builder) > SURELY_FITTING_PAIRS &&
        o3l_parallel_for(call, distinct, builder.piece_size, search_piece, &builder))
        return O3L_FAILED;
    builder.size.entries = 0;
    if (o3l_parallel_for(call, distinct, builder.piece_size, keep, &builder))
        return O3L_FAILED;
    if (keep == keep_pairs && distinct < rows &&
        o3l_parallel_for(call, distinct, POINTS_PER_TASK, share_pairs, &builder))
        return O3L_FAILED;
    if (prefix_sum(call, results->row_splits, rows) ||
        output_pairs(call, results, results->row_splits[rows]))
        return O3L_FAILED;
    return o3l_parallel_for(call, rows, 4 * builder.piece_size, write_pairs, &builder);
}

int submanifold_pairs(o3l_call *call, const struct sites *sites, const struct grouping *sorted,
                      struct pair_results *results)
{
    struct sites centred = *sites;
    for (int axis = 0; axis < sites->dims; axis++)
        centred.axes[axis].padding = sites->axes[axis].size / 2;
    struct site_planes planes;
    if (find_planes(call, sorted, &planes) != O3L_OK)
        return O3L_FAILED;
    bool has_copies = sorted->voxels.count < sites->count;
    for (int32_t site = 0; has_copies && site < sorted->voxels.count; site++)
        planes.rows[site] = site;
    return find_pairs(call, &centred, &planes, &planes,
                      has_copies ? keep_pairs_of_copies : keep_pairs, results);
}

int pairs_between(o3l_call *call, const struct sites *sites, int64_t input_count, bool are_outputs,
                  struct pair_results *results)
{
    struct grouping all, sorted_inputs, sorted_outputs;
    struct site_planes inputs, outputs;
    if (remove_dilation(call, sites, &all) ||
        sort_range(call, &all, 0, input_count, &sorted_inputs) ||
        find_planes(call, &sorted_inputs, &inputs))
        return O3L_FAILED;
    if (are_outputs)
        return find_pairs(call, sites, &inputs, &inputs, keep_pairs, results);
    if (sort_range(call, &all, input_count, sites->count, &sorted_outputs) ||
        find_planes(call, &sorted_outputs, &outputs))
        return O3L_FAILED;
    return find_pairs(call, sites, &inputs, &outputs, keep_pairs, results);
}
