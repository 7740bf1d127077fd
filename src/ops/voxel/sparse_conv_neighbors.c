/* Inputs and outputs are both sorted by cell. The inputs that an output reads on one line of the
 * kernel then lie side by side, and those of the next output lie further on. So one cursor for each
 * line finds all pairs, and never goes back.
 *
 * Cells hold the columns of coords in reverse, which makes the first column the most significant.
 */
#include <inttypes.h>
#include <string.h>

#include "grouping.h"

enum { COORDS, KERNEL_SIZE, STRIDE, PADDING, SUBMANIFOLD, ROW_SPLITS };
enum { OUT_COORDS, OUT_ROW_SPLITS, INDEX, KERNEL_INDEX, NEIGHBORS_ROW_SPLITS };
enum { CELLS_A_PIECE = 1 << 17, FEWEST_OUTPUTS_A_PIECE = 16, AHEAD = 32 };

/* Wide enough for any cell and its neighbours, and ordered like them. */
typedef __int128 key;

struct pair {
    int32_t input, kernel_cell;
};

struct job {
    int64_t size[3], stride[3], padding[3]; /* in the order of the cells */
    bool submanifold;
    struct grouping inputs, outputs;
    key *keys; /* of the sorted inputs; each item ends with one above all others */
    int64_t piece_size, *row_splits;
    struct pair **pieces, **buffers; /* what each piece has found; room for each worker */
    int32_t *index, *kernel_index;
    o3l_array *out_coords;
};

static inline key key_of(int64_t low, int64_t middle, int64_t high)
{
    return high * ((key)1 << 80) + middle * ((key)1 << 40) + low;
}

static int read_kernel(o3l_call *call, struct job *job)
{
    job->submanifold = call->args[SUBMANIFOLD]->integer;
    for (int column = 0; column < 3; column++) {
        int64_t size = job->size[2 - column] = call->args[KERNEL_SIZE]->items[column]->integer;
        int64_t stride = job->stride[2 - column] = call->args[STRIDE]->items[column]->integer;
        int64_t padding = call->args[PADDING]->items[column]->integer;
        job->padding[2 - column] = job->submanifold ? size / 2 : padding;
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

static int make_keys(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    const struct grouping inputs = job->inputs;
    int64_t item = row_holding(inputs.item_splits, inputs.items.count, begin);
    for (int64_t place = begin; place < end; place++) {
        while (inputs.item_splits[item + 1] <= place)
            item++;
        const int32_t *cell = inputs.cells + 3 * (int64_t)inputs.first[place];
        __builtin_prefetch(inputs.cells +
                           3 * (int64_t)inputs.first[smaller(place + AHEAD, end - 1)]);
        job->keys[place + item] = key_of(cell[0], cell[1], cell[2]);
    }
    return O3L_OK;
}

static int sort_inputs(o3l_call *call, struct job *job)
{
    struct grouping *inputs = &job->inputs;
    int64_t count = call->args[COORDS]->array->shape[0];
    inputs->dims = 3;
    if (segments_of_splits(call, &inputs->items, call->args[ROW_SPLITS]->array, count) ||
        !(inputs->cells = o3l_scratch(call, count, sizeof(int32_t[3]))) ||
        o3l_parallel_for(call, count, POINTS_A_TASK, read_cells, inputs->cells) ||
        sort_into_voxels(call, inputs, false))
        return O3L_FAILED;
    for (int64_t voxel = 0; inputs->voxels.count < count; voxel++)
        if (inputs->voxels.splits[voxel + 1] > voxel + 1)
            return o3l_fail(call, O3L_BAD_VALUE,
                            "coords must be distinct within an item, but rows %d and %d are equal",
                            inputs->voxels.members[voxel], inputs->voxels.members[voxel + 1]);
    if (!(job->keys = o3l_scratch(call, count + inputs->items.count, sizeof *job->keys)))
        return O3L_FAILED;
    for (int64_t item = 0; item < inputs->items.count; item++)
        job->keys[inputs->item_splits[item + 1] + item] = key_of(0, 0, (int64_t)1 << 40);
    return o3l_parallel_for(call, count, POINTS_A_TASK, make_keys, job);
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
        int64_t padded = cell[axis] + job->padding[axis];
        int64_t low = floor_quotient(padded - job->size[axis], job->stride[axis]) + 1;
        int64_t high = floor_quotient(padded, job->stride[axis]);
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
        int64_t grain = POINTS_A_TASK / job->size[axis];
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
    return O3L_OK;
}

static inline int64_t row_of(const struct job *job, int64_t output)
{
    return job->submanifold ? job->outputs.first[output] : output;
}

/* The key of the input that an output reads through the kernel's first cell. */
static inline key corner_of(const struct job *job, int64_t output, int64_t item)
{
    if (job->submanifold)
        return job->keys[output + item] - key_of(job->padding[0], job->padding[1], job->padding[2]);
    const int32_t *cell = job->outputs.cells + 3 * (int64_t)job->outputs.first[output];
    return key_of(cell[0] * job->stride[0] - job->padding[0],
                  cell[1] * job->stride[1] - job->padding[1],
                  cell[2] * job->stride[2] - job->padding[2]);
}

struct line {
    key offset;
    const key *cursor;
};

static void start_lines(const struct job *job, struct line *lines, int64_t output, int64_t item)
{
    for (int64_t i = 0; i < job->size[1] * job->size[2]; i++) {
        lines[i].offset = key_of(0, i % job->size[1], i / job->size[1]);
        key target = corner_of(job, output, item) + lines[i].offset;
        int64_t low = job->inputs.item_splits[item], high = job->inputs.item_splits[item + 1];
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            if (job->keys[middle + item] < target)
                low = middle + 1;
            else
                high = middle;
        }
        lines[i].cursor = job->keys + low + item;
    }
}

static struct pair *pair_outputs(const struct job *job, struct line *lines, int64_t begin,
                                 int64_t end, int64_t item, struct pair *next)
{
    const int64_t length = job->size[0], line_count = job->size[1] * job->size[2];
    const key *keys = job->keys + item;
    for (int64_t output = begin; output < end; output++) {
        const struct pair *row = next;
        key corner = corner_of(job, output, item);
        for (int64_t i = 0; i < line_count; i++) {
            key target = corner + lines[i].offset;
            const key *cursor = lines[i].cursor;
            /* A cursor moves one step on average: the first two take no branch. */
            cursor += *cursor < target;
            cursor += *cursor < target;
            while (*cursor < target)
                cursor++;
            lines[i].cursor = cursor;
            for (key stop = target + length; *cursor < stop; cursor++)
                *next++ = (struct pair){job->inputs.first[cursor - keys],
                                        (int32_t)(i * length + (int64_t)(*cursor - target))};
        }
        job->row_splits[row_of(job, output) + 1] = next - row;
    }
    return next;
}

static int find_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    int64_t line_count = job->size[1] * job->size[2];
    struct pair **buffer = &job->buffers[call->worker];
    if (!*buffer && !(*buffer = o3l_scratch(call, job->piece_size * line_count * job->size[0],
                                            sizeof **buffer)))
        return O3L_FAILED;
    int64_t mark = o3l_mark(call);
    struct line *lines = o3l_scratch(call, line_count, sizeof *lines);
    if (!lines)
        return O3L_FAILED;
    struct pair *next = *buffer;
    const int64_t *splits = job->outputs.item_splits;
    for (int64_t output = begin, stop; output < end; output = stop) {
        int64_t item = row_holding(splits, job->outputs.items.count, output);
        stop = smaller(splits[item + 1], end);
        start_lines(job, lines, output, item);
        next = pair_outputs(job, lines, output, stop, item, next);
    }
    o3l_release(call, mark);
    struct pair *kept = job->pieces[begin / job->piece_size] =
        o3l_scratch(call, next - *buffer, sizeof *kept);
    if (!kept)
        return O3L_FAILED;
    memcpy(kept, *buffer, (next - *buffer) * sizeof *kept);
    return O3L_OK;
}

static int write_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    const struct pair *pair = job->pieces[begin / job->piece_size];
    int32_t *index = job->index, *kernel_index = job->kernel_index;
    for (int64_t output = begin; output < end; output++) {
        const int64_t *splits = job->row_splits + row_of(job, output);
        for (int64_t place = splits[0], stop = splits[1]; place < stop; place++, pair++) {
            index[place] = pair->input;
            kernel_index[place] = pair->kernel_cell;
        }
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
    int64_t kernel_cells = job->size[0] * job->size[1] * job->size[2];
    job->piece_size = smaller(CELLS_A_PIECE / kernel_cells + FEWEST_OUTPUTS_A_PIECE, count + 1);
    job->pieces = (struct pair **)o3l_scratch(call, count / job->piece_size + 1, sizeof(void *));
    job->buffers = (struct pair **)o3l_scratch(call, call->worker_count, sizeof(void *));
    o3l_array *splits = o3l_output_1d(call, NEIGHBORS_ROW_SPLITS, O3L_I64, count + 1);
    if (!job->pieces || !job->buffers || !splits)
        return O3L_FAILED;
    for (int worker = 0; worker < call->worker_count; worker++)
        job->buffers[worker] = NULL;
    job->row_splits = splits->data;
    if (o3l_parallel_for(call, count, job->piece_size, find_pairs, job) != O3L_OK)
        return O3L_FAILED;
    int64_t total = job->row_splits[0] = 0;
    for (int64_t row = 1; row <= count; row++)
        job->row_splits[row] = total += job->row_splits[row];
    o3l_array *index = o3l_output_1d(call, INDEX, O3L_I32, total);
    o3l_array *kernel_index = o3l_output_1d(call, KERNEL_INDEX, O3L_I32, total);
    if (!index || !kernel_index)
        return O3L_FAILED;
    job->index = index->data;
    job->kernel_index = kernel_index->data;
    return o3l_parallel_for(call, count, job->piece_size, write_pairs, job);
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
        o3l_parallel_for(call, count, POINTS_A_TASK, write_coords, &job))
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
