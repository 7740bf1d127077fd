/* The pair builder between two given sets of sites, and the grouping of equal sites. */
#include <inttypes.h>
#include <string.h>

#include "pair_builder.h"

O3L_NAMES(site_pairs, (inputs, outputs, kernel_size, step, cross),
          (index, kernel_index, row_splits));

static int read_kernel(o3l_call *call, struct sites *sites)
{
    struct site_pairs_args args = site_pairs_args(call);
    int64_t cells = 1;
    for (int axis = 0; axis < sites->dims - 1; axis++) {
        int64_t size = args.kernel_size->items[axis]->integer;
        if (args.cross->integer && size % 2 == 0)
            return o3l_fail(call, O3L_BAD_VALUE, "kernel_size must be odd in a cross, got %" PRId64,
                            size);
        if ((cells *= size) > MAX_KERNEL_CELLS)
            return o3l_fail(call, O3L_BAD_VALUE, "kernel_size must have at most %d cells",
                            MAX_KERNEL_CELLS);
        sites->axes[axis] = (struct kernel_axis){.size = size,
                                                 .stride = 1,
                                                 .padding = size % 2 ? size / 2 : 0,
                                                 .dilation = args.step->items[axis]->integer};
    }
    sites->axes[sites->dims - 1] = ITEM_AXIS;
    return O3L_OK;
}

struct reading {
    const o3l_array *from;
    int32_t *cells;
};

/* The item moves from the first column to the last axis. */
static int read_sites(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct reading *reading = context;
    const int32_t *from = reading->from->data;
    int64_t dims = reading->from->shape[1];
    memcpy(reading->cells + begin * dims, from + begin * dims + 1,
           (size_t)((end - begin) * dims - 1) * sizeof *from);
    for (int64_t row = begin; row < end; row++)
        reading->cells[(row + 1) * dims - 1] = from[row * dims];
    return O3L_OK;
}

static int read_all(o3l_call *call, const o3l_array *from, int32_t *cells)
{
    return o3l_parallel_for(call, from->shape[0], POINTS_PER_TASK, read_sites,
                            &(struct reading){from, cells});
}

/* Keeps the pairs whose cell of the box lies on the cross, and gives them its numbers. */
static int keep_cross(o3l_call *call, const struct sites *sites, int64_t rows,
                      struct pair_results *pairs)
{
    int64_t cells = kernel_cell_count(sites), centre = cells / 2;
    int32_t *numbers = o3l_scratch(call, cells, sizeof *numbers), count = 0;
    if (!numbers)
        return O3L_FAILED;
    memset(numbers, -1, (size_t)cells * sizeof *numbers);
    numbers[centre] = count++;
    for (int64_t axis = 0, weight = 1; axis < sites->dims; weight *= sites->axes[axis++].size) {
        int64_t size = sites->axes[axis].size;
        for (int64_t i = 1; i < size; i++)
            numbers[centre + (i <= size / 2 ? i : i - size) * weight] = count++;
    }
    int64_t kept = 0;
    for (int64_t row = 0, pair = 0; row < rows; row++) {
        for (; pair < pairs->row_splits[row + 1]; pair++) {
            int32_t number = numbers[pairs->kernel_index[pair]];
            pairs->index[kept] = pairs->index[pair];
            pairs->kernel_index[kept] = number;
            kept += number >= 0;
        }
        pairs->row_splits[row + 1] = kept;
        if (o3l_poll_step(call, row) != O3L_OK)
            return O3L_FAILED;
    }
    return shrink_pairs(call, pairs, kept);
}

static int site_pairs(o3l_call *call)
{
    struct site_pairs_args args = site_pairs_args(call);
    const o3l_array *inputs = args.inputs->array, *outputs = args.outputs->array;
    /* Two arguments that are one array need one sort. */
    bool are_same = outputs->data == inputs->data && outputs->size == inputs->size;
    struct sites sites = {.dims = (int)inputs->shape[1],
                          .count = inputs->shape[0] + (are_same ? 0 : outputs->shape[0])};
    struct pair_results pairs = {.index_result = O3L_RESULT(site_pairs, index),
                                 .kernel_index_result = O3L_RESULT(site_pairs, kernel_index),
                                 .row_splits_result = O3L_RESULT(site_pairs, row_splits)};
    if (read_kernel(call, &sites) ||
        !(sites.cells = o3l_scratch(call, sites.count * sites.dims, sizeof(int32_t))) ||
        read_all(call, inputs, sites.cells) ||
        (!are_same && read_all(call, outputs, sites.cells + inputs->size)) ||
        pairs_between(call, &sites, inputs->shape[0], are_same, &pairs))
        return O3L_FAILED;
    return args.cross->integer ? keep_cross(call, &sites, outputs->shape[0], &pairs) : O3L_OK;
}

const o3l_op site_pairs_op = {
    .signature = "open3dlike::site_pairs(Tensor inputs, Tensor outputs, int[] kernel_size, "
                 "int[] step, bool cross=False) -> "
                 "(Tensor index, Tensor kernel_index, Tensor row_splits)",
    .contract = "internal\n"
                "inputs: i32[N, 1 + D]\n"
                "outputs: i32[M, 1 + D]\n"
                "kernel_size: in [1, 32768)\n"
                "step: in [1, 2147483648)\n"
                "require D >= 1 and D <= 4\n"
                "require len(kernel_size) == D and len(step) == D\n"
                "require N + M < 2147483648\n"
                "-> index: i32[*E] in [0, N)\n"
                "-> kernel_index: i32[E] >= 0\n"
                "-> row_splits: splits[M] of E\n",
    .doc = "The pairs of a sparse convolution between given sites, as sparse_conv takes them.\n"
           "\n"
           "On each axis, output o reads input o + offset * step. An odd size k has the offsets "
           "from -(k // 2) to k // 2, and an even one those from 0 to k - 1.\n"
           "@param inputs The batch item of each input, then its coordinates. Of equal rows, only "
           "the first is read.\n"
           "@param outputs Likewise. Equal rows get the same pairs.\n"
           "@param kernel_size How many cells the kernel has on each axis.\n"
           "@param step The distance between its cells.\n"
           "@param cross Keep only the cells on the axes. The centre is first, and then come, axis "
           "by axis, the positive offsets and the negative ones, each ascending.\n"
           "@return index The input of each pair.\n"
           "@return kernel_index Its cell of the kernel. In a box, the first axis runs fastest.\n"
           "@return row_splits Where each output's pairs start and end.\n",
    .run = site_pairs,
    .names = site_pairs_names,
};

O3L_NAMES(group_sites, (coordinates), (first, inverse));

struct widening {
    const int32_t *from;
    int64_t *to;
};

static int widen(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct widening *widening = context;
    for (int64_t i = begin; i < end; i++)
        widening->to[i] = widening->from[i];
    return O3L_OK;
}

static int output_wide(o3l_call *call, int32_t result, const int32_t *values, int64_t count)
{
    o3l_array *array = o3l_output_1d(call, result, O3L_I64, count);
    if (!array)
        return O3L_FAILED;
    return o3l_parallel_for(call, count, POINTS_PER_TASK, widen,
                            &(struct widening){values, array->data});
}

static int group_sites(o3l_call *call)
{
    const o3l_array *coordinates = group_sites_args(call).coordinates->array;
    int64_t count = coordinates->shape[0], splits[] = {0, count};
    struct grouping grouping = {.dims = (int)coordinates->shape[1],
                                .cells = o3l_scratch(call, coordinates->size, sizeof(int32_t)),
                                .items = {1, splits, NULL}};
    if (!grouping.cells || read_all(call, coordinates, grouping.cells) ||
        group_points(call, &grouping) ||
        output_wide(call, O3L_RESULT(group_sites, first), grouping.first, grouping.voxels.count))
        return O3L_FAILED;
    return output_wide(call, O3L_RESULT(group_sites, inverse), grouping.voxel_of, count);
}

const o3l_op group_sites_op = {
    .signature = "open3dlike::group_sites(Tensor coordinates) -> (Tensor first, Tensor inverse)",
    .contract = "internal\n"
                "coordinates: i32[N, D]\n"
                "require D >= 1 and D <= 8\n" GROUPING_LIMIT "-> first: i64[*M] in [0, N)\n"
                "-> inverse: i64[N] in [0, M)\n"
                "bound M <= N\n",
    .doc = "The distinct rows of integers, in the order in which they first occur.\n"
           "@param coordinates The rows.\n"
           "@return first Where each distinct row first occurs.\n"
           "@return inverse For each row, which distinct one it is.\n",
    .run = group_sites,
    .names = group_sites_names,
};
