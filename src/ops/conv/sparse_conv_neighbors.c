/* Cells hold the columns of coords in reverse, which makes the first column the most significant.
 */
#include <inttypes.h>
#include <string.h>

#include "core/cells/grouping.h"
#include "kernel_lines.h"

enum { COORDS, KERNEL_SIZE, STRIDE, PADDING, SUBMANIFOLD, ROW_SPLITS };
enum { OUT_COORDS, OUT_ROW_SPLITS, INDEX, KERNEL_INDEX, NEIGHBORS_ROW_SPLITS };
enum { CELLS_PER_PIECE = 1 << 17, FEWEST_OUTPUTS_PER_PIECE = 16, AHEAD = 32 };

enum { PAIRS_AT_ONCE = 8 };

struct voxel_pair {
    int32_t input, kernel_cell;
};

struct job {
    struct line_search search;
    bool submanifold;
    struct grouping inputs, outputs;
    int64_t piece_size, *row_splits;
    int64_t **buffers; /* room for a piece, for each worker */
    struct voxel_pair **rows;
    int32_t *index, *kernel_index;
    o3l_array *out_coords;
};

static int read_kernel(o3l_call *call, struct job *job)
{
    job->submanifold = call->args[SUBMANIFOLD]->integer;
    for (int column = 0; column < 3; column++) {
        int64_t size = job->search.size[2 - column] =
            call->args[KERNEL_SIZE]->items[column]->integer;
        int64_t stride = job->search.stride[2 - column] =
            call->args[STRIDE]->items[column]->integer;
        int64_t padding = call->args[PADDING]->items[column]->integer;
        job->search.padding[2 - column] = job->submanifold ? size / 2 : padding;
        const char *rule = size % 2 == 0 ? "kernel_size must be odd"
                           : stride != 1 ? "stride must be 1"
                           : padding && padding != size / 2
                               ? "padding must be 0 or kernel_size // 2"
                               : NULL;
        if (job->submanifold && rule)
            return o3l_fail(call, O3L_BAD_VALUE, "%s with submanifold=True, got %" PRId64, rule,
                            size % 2 == 0 ? size
                            : stride != 1 ? stride
                                          : padding);
    }
    return O3L_OK;
}

static int read_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const o3l_array *coords = call->args[COORDS]->array;
    const int32_t *narrow = coords->data;
    const int64_t *wide = coords->data;
    int32_t *cells = context;
    bool is_wide = coords->dtype == O3L_I64;
    for (int64_t i = 3 * begin; i < 3 * end; i += 3)
        for (int column = 0; column < 3; column++)
            cells[i + 2 - column] = is_wide ? (int32_t)wide[i + column] : narrow[i + column];
    return O3L_OK;
}

struct transposition {
    const struct grouping *grouping;
    int32_t **columns;
};

static int fill_columns(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct transposition *job = context;
    const int32_t *cells = job->grouping->cells, *first = job->grouping->first;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        __builtin_prefetch(cells + 3 * (int64_t)first[smaller(voxel + AHEAD, end - 1)]);
        for (int axis = 0; axis < 3; axis++)
            job->columns[axis][voxel] = cells[3 * (int64_t)first[voxel] + axis];
        job->columns[3][voxel] = first[voxel];
    }
    return O3L_OK;
}

/* The three axes of the voxels, and their first points. */
static int make_columns(o3l_call *call, const struct grouping *grouping, int32_t **columns)
{
    int64_t count = grouping->voxels.count;
    for (int i = 0; i < 4; i++) {
        if (!(columns[i] = o3l_scratch(call, count + LINE_MARGIN, sizeof(int32_t))))
            return O3L_FAILED;
        memset(columns[i] + count, 0, LINE_MARGIN * sizeof(int32_t));
    }
    return o3l_parallel_for(call, count, POINTS_PER_TASK, fill_columns,
                            &(struct transposition){grouping, columns});
}

static int sort_inputs(o3l_call *call, struct job *job)
{
    struct grouping *inputs = &job->inputs;
    int64_t count = call->args[COORDS]->array->shape[0];
    inputs->dims = 3;
    if (segments_of_splits(call, &inputs->items, call->args[ROW_SPLITS]->array, count) ||
        !(inputs->cells = o3l_scratch(call, count, sizeof(int32_t[3]))) ||
        o3l_parallel_for(call, count, POINTS_PER_TASK, read_cells, inputs->cells) ||
        sort_into_voxels(call, inputs, false))
        return O3L_FAILED;
    for (int64_t voxel = 0; inputs->voxels.count < count; voxel++)
        if (inputs->voxels.splits[voxel + 1] > voxel + 1)
            return o3l_fail(call, O3L_BAD_VALUE,
                            "coords must be distinct within an item, but rows %d and %d are equal",
                            inputs->voxels.members[voxel], inputs->voxels.members[voxel + 1]);
    return make_columns(call, inputs, job->search.inputs);
}

/* Replaces each voxel by all that read it along one axis. */
struct spreading {
    const struct job *job;
    int axis;
    struct grouping from, to;
    int64_t item, count;
};

static int64_t floor_quotient(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

/* Only counts, until there are cells to write to. */
static int spread_voxels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct spreading *step = context;
    const struct job *job = step->job;
    int axis = step->axis;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        while (step->from.item_splits[step->item] <= voxel)
            step->to.items.splits[step->item++] = step->count;
        const int32_t *cell = step->from.cells + 3 * (int64_t)step->from.first[voxel];
        int64_t padded = cell[axis] + job->search.padding[axis];
        int64_t low = floor_quotient(padded - job->search.size[axis], job->search.stride[axis]) + 1;
        int64_t high = floor_quotient(padded, job->search.stride[axis]);
        if (low <= high && (low < INT32_MIN || high > INT32_MAX))
            return o3l_fail(call, O3L_BAD_VALUE,
                            "coords has %d in column %d, whose outputs do not fit int32",
                            cell[axis], 2 - axis);
        for (int64_t output = low; step->to.cells && output <= high; output++) {
            int32_t *to = step->to.cells + 3 * (step->count + output - low);
            memcpy(to, cell, sizeof(int32_t[3]));
            to[axis] = (int32_t)output;
        }
        step->count += high - low + 1;
    }
    return O3L_OK;
}

/* Axis by axis, so that repeats are dropped before they multiply. */
static int find_outputs(o3l_call *call, struct job *job)
{
    job->outputs = job->inputs;
    for (int axis = 0; !job->submanifold && axis < 3; axis++) {
        int64_t items = job->inputs.items.count, count = job->outputs.voxels.count;
        int64_t grain = POINTS_PER_TASK / job->search.size[axis];
        int64_t *splits = o3l_scratch(call, items + 1, sizeof *splits);
        struct spreading step = {job, axis, job->outputs, {3, .items = {items, splits, NULL}},
                                 0,   0};
        if (!splits || serial_for(call, count, grain, spread_voxels, &step))
            return O3L_FAILED;
        if (step.count > INT32_MAX)
            return o3l_fail(call, O3L_NO_MEMORY,
                            "coords and kernel_size give %" PRId64
                            " candidate outputs, and the limit is %d",
                            step.count, INT32_MAX);
        step.to.cells = o3l_scratch(call, step.count, sizeof(int32_t[3]));
        step.item = step.count = 0;
        if (!step.to.cells || serial_for(call, count, grain, spread_voxels, &step))
            return O3L_FAILED;
        while (step.item <= items)
            splits[step.item++] = step.count;
        if (sort_into_voxels(call, &step.to, false) != O3L_OK)
            return O3L_FAILED;
        job->outputs = step.to;
    }
    int32_t *columns[4];
    memcpy((void *)columns, (void *)job->search.inputs, sizeof columns);
    if (!job->submanifold && make_columns(call, &job->outputs, columns))
        return O3L_FAILED;
    for (int axis = 0; axis < 3; axis++)
        job->search.outputs[axis] = columns[axis];
    return O3L_OK;
}

static int find_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int64_t lines = job->search.size[1] * job->search.size[2];
    int64_t room = job->piece_size * lines * job->search.size[0] + LINE_MARGIN;

    int64_t **buffer = &job->buffers[call->worker];
    if (!*buffer && !(*buffer = o3l_scratch(call, room + lines + job->piece_size, sizeof **buffer)))
        return O3L_FAILED;
    int64_t *cursors = *buffer + room, *ends = cursors + lines;
    struct pair_list pairs = {(int32_t *)*buffer, (int32_t *)*buffer + room, 0};

    line_kernel *search = PICK_F32_VARIANT(search_lines, call);
    const int64_t *splits = job->outputs.item_splits, *input_splits = job->inputs.item_splits;
    for (int64_t output = begin, stop; output < end; output = stop) {
        int64_t item = o3l_row_of(splits, job->outputs.items.count, output);
        stop = smaller(splits[item + 1], end);
        search(&job->search, output, stop, input_splits[item], input_splits[item + 1], cursors,
               &pairs, ends + (output - begin));
    }
    struct voxel_pair *kept = o3l_scratch(call, pairs.count + PAIRS_AT_ONCE, sizeof *kept);
    if (!kept)
        return O3L_FAILED;
    for (int64_t i = 0; i < pairs.count; i++)
        kept[i] = (struct voxel_pair){pairs.inputs[i], pairs.kernel_cells[i]};
    for (int64_t output = begin, start = 0; output < end; start = ends[output++ - begin]) {
        int64_t row = job->submanifold ? job->outputs.first[output] : output;
        job->rows[row] = kept + start;
        job->row_splits[row + 1] = ends[output - begin] - start;
    }
    return O3L_OK;
}

static inline void unzip(const struct voxel_pair *restrict pairs, int64_t count,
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
    const struct job *job = context;
    int32_t *index = job->index, *kernel_index = job->kernel_index;
    const int64_t *splits = job->row_splits;
    for (int64_t row = begin; row < end; row++) {
        const struct voxel_pair *pairs = job->rows[row];
        int64_t place = splits[row], stop = splits[row + 1];
        __builtin_prefetch(job->rows[smaller(row + AHEAD, end - 1)]);
        if (stop + PAIRS_AT_ONCE > splits[end])
            unzip(pairs, stop - place, index + place, kernel_index + place);
        else
            for (; place < stop; place += PAIRS_AT_ONCE, pairs += PAIRS_AT_ONCE)
                unzip(pairs, PAIRS_AT_ONCE, index + place, kernel_index + place);
    }
    return O3L_OK;
}

static int write_coords(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    bool is_wide = job->out_coords->dtype == O3L_I64;
    int32_t *narrow = job->out_coords->data;
    int64_t *wide = job->out_coords->data;
    for (int64_t row = begin; row < end; row++) {
        const int32_t *cell =
            job->outputs.cells + 3 * (job->submanifold ? row : job->outputs.first[row]);
        for (int column = 0; column < 3; column++)
            if (is_wide)
                wide[3 * row + column] = cell[2 - column];
            else
                narrow[3 * row + column] = cell[2 - column];
    }
    return O3L_OK;
}

static int output_pairs(o3l_call *call, struct job *job, int64_t count)
{
    int64_t kernel_cells = job->search.size[0] * job->search.size[1] * job->search.size[2];
    job->piece_size = smaller(CELLS_PER_PIECE / kernel_cells + FEWEST_OUTPUTS_PER_PIECE, count + 1);
    job->rows = (struct voxel_pair **)o3l_scratch(call, count, sizeof(void *));
    job->buffers = (int64_t **)o3l_scratch(call, call->worker_count, sizeof(void *));
    o3l_array *splits = o3l_output_1d(call, NEIGHBORS_ROW_SPLITS, O3L_I64, count + 1);
    if (!job->rows || !job->buffers || !splits)
        return O3L_FAILED;
    for (int worker = 0; worker < call->worker_count; worker++)
        job->buffers[worker] = NULL;
    job->row_splits = splits->data;
    if (o3l_parallel_for(call, count, job->piece_size, find_pairs, job) != O3L_OK)
        return O3L_FAILED;
    int64_t total = job->row_splits[0] = 0;
    for (int64_t row = 1; row <= count; row++) {
        job->row_splits[row] = total += job->row_splits[row];
        if (poll_now_and_then(call, row))
            return O3L_FAILED;
    }
    o3l_array *index = o3l_output_1d(call, INDEX, O3L_I32, total);
    o3l_array *kernel_index = o3l_output_1d(call, KERNEL_INDEX, O3L_I32, total);
    if (!index || !kernel_index)
        return O3L_FAILED;
    job->index = index->data;
    job->kernel_index = kernel_index->data;
    return o3l_parallel_for(call, count, 8 * job->piece_size, write_pairs, job);
}

static int sparse_conv_neighbors(o3l_call *call)
{
    struct job job = {0};
    if (read_kernel(call, &job) || sort_inputs(call, &job) || find_outputs(call, &job))
        return O3L_FAILED;
    int64_t count = job.outputs.voxels.count;
    job.out_coords =
        o3l_output(call, OUT_COORDS, call->args[COORDS]->array->dtype, 2, (int64_t[]){count, 3});
    o3l_array *splits = o3l_output_1d(call, OUT_ROW_SPLITS, O3L_I64, job.inputs.items.count + 1);
    if (!job.out_coords || !splits ||
        o3l_parallel_for(call, count, POINTS_PER_TASK, write_coords, &job))
        return O3L_FAILED;
    memcpy(splits->data, job.outputs.item_splits, splits->size * sizeof(int64_t));
    return output_pairs(call, &job, count);
}

const o3l_op sparse_conv_neighbors_op = {
    .signature = "open3dlike::sparse_conv_neighbors(Tensor coords, int[3] kernel_size, int[3] "
                 "stride=1, int[3] padding=0, bool submanifold=True, Tensor? row_splits=None) -> "
                 "(Tensor out_coords, Tensor out_row_splits, Tensor neighbors_index, Tensor "
                 "neighbors_kernel_index, Tensor neighbors_row_splits)",
    .contract = "I: i32 | i64\n"
                "coords: I[N, 3] in [-2147483648, 2147483648)\n"
                "kernel_size: in [1, 128)\n"
                "stride: in [1, 2147483648)\n"
                "padding: in [0, 2147483648)\n"
                "row_splits: splits[B] of N\n"
                "require B < 2147483648\n" GROUPING_LIMIT "-> out_coords: I[*M, 3]\n"
                "-> out_row_splits: splits[B] of M\n"
                "-> neighbors_index: i32[*E] in [0, N)\n"
                "-> neighbors_kernel_index: i32[E] >= 0\n"
                "-> neighbors_row_splits: splits[M] of E\n",
    .doc = "From the cells of voxels, the lists of pairs that sparse_conv takes.\n"
           "\n"
           "As in a dense convolution, output o reads the input at o * stride - padding + cell for "
           "each cell of the kernel. The grid has no bounds. Each of the three sizes is a number, "
           "or one for each column of coords, and the axes of the filter follow those columns.\n"
           "@param coords The inputs, distinct within an item.\n"
           "@param kernel_size How many cells the kernel has on an axis.\n"
           "@param stride How far apart, among the inputs, neighbouring outputs are.\n"
           "@param padding How far the kernel is moved back.\n"
           "@param submanifold The outputs are the inputs, in their order, and the kernel is "
           "centred: its size must be odd, the stride 1, and the padding 0 or kernel_size // 2, "
           "which mean the same. Otherwise each output that reads an input exists, sorted by "
           "item and then by column.\n"
           "@param row_splits Where each batch item starts and ends. None is one item.\n"
           "@return out_coords The outputs.\n"
           "@return out_row_splits Where each item's outputs start and end.\n"
           "@return neighbors_index The input of each pair.\n"
           "@return neighbors_kernel_index Its cell of the kernel, in C order. These ascend in a "
           "row.\n"
           "@return neighbors_row_splits Where each output's pairs start and end.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> pairs = ops.sparse_conv_neighbors([[0, 0, 0], [0, 0, 1], [5, 5, 5]], 3)\n"
           ">>> pairs.neighbors_index, pairs.neighbors_row_splits\n"
           "(array([0, 1, 0, 1, 2], dtype=int32), array([0, 2, 4, 5]))\n"
           ">>> pairs.neighbors_kernel_index\n"
           "array([13, 14, 12, 13, 13], dtype=int32)\n",
    .run = sparse_conv_neighbors,
};
