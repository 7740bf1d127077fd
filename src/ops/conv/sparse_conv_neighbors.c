/* The pair builder on a 3-D grid without bounds, whose items come as row splits. */
#include <inttypes.h>

#include "pair_builder.h"

O3L_NAMES(sparse_conv_neighbors, (coords, kernel_size, stride, padding, submanifold, row_splits),
          (out_coords, out_row_splits, neighbors_index, neighbors_kernel_index,
           neighbors_row_splits));

enum { COLUMNS = 3, AXES = COLUMNS + 1 };

struct batch {
    struct sites sites;
    struct segments items;
    o3l_array *copy; /* the outputs of a submanifold convolution */
};

static int check_centred(o3l_call *call, struct kernel_axis kernel)
{
    if (kernel.size % 2 == 0)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "kernel_size must be odd with submanifold=True, got %" PRId64, kernel.size);
    if (kernel.stride != 1)
        return o3l_fail(call, O3L_BAD_VALUE, "stride must be 1 with submanifold=True, got %" PRId64,
                        kernel.stride);
    if (kernel.padding && kernel.padding != kernel.size / 2)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "padding must be 0 or kernel_size // 2 with submanifold=True, got %" PRId64,
                        kernel.padding);
    return O3L_OK;
}

static int read_kernel(o3l_call *call, struct sites *sites)
{
    struct sparse_conv_neighbors_args args = sparse_conv_neighbors_args(call);
    for (int column = 0; column < COLUMNS; column++) {
        struct kernel_axis kernel = {.size = args.kernel_size->items[column]->integer,
                                     .stride = args.stride->items[column]->integer,
                                     .padding = args.padding->items[column]->integer,
                                     .dilation = 1};
        if (args.submanifold->integer && check_centred(call, kernel) != O3L_OK)
            return O3L_FAILED;
        sites->axes[COLUMNS - 1 - column] = kernel;
    }
    sites->axes[COLUMNS] = ITEM_AXIS;
    return O3L_OK;
}

static int read_sites(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct batch *batch = context;
    const o3l_array *coords = sparse_conv_neighbors_args(call).coords->array;
    const int32_t *narrow = coords->data;
    const int64_t *wide = coords->data, *splits = batch->items.splits;
    bool is_wide = coords->dtype == O3L_I64;
    int32_t *cells = batch->sites.cells;
    for (int64_t row = begin, item = o3l_row_of(splits, batch->items.count, row); row < end; item++)
        for (int64_t stop = smaller(splits[item + 1], end); row < stop; row++) {
            for (int64_t column = 0, place = row * COLUMNS; column < COLUMNS; column++, place++)
                cells[row * AXES + COLUMNS - 1 - column] =
                    is_wide ? (int32_t)wide[place] : narrow[place];
            cells[row * AXES + COLUMNS] = (int32_t)item;
        }
    if (batch->copy) {
        int64_t row_bytes = COLUMNS * o3l_item_bytes(coords->dtype);
        memcpy((char *)batch->copy->data + begin * row_bytes,
               (const char *)coords->data + begin * row_bytes, (size_t)((end - begin) * row_bytes));
    }
    return O3L_OK;
}

static int check_distinct(o3l_call *call, const struct sites *sites, const struct segments *copies)
{
    for (int64_t site = 0; copies->count < sites->count; site++)
        if (copies->splits[site + 1] > site + 1)
            return o3l_fail(call, O3L_BAD_VALUE,
                            "coords must be distinct within an item, but rows %d and %d are equal",
                            copies->members[site], copies->members[site + 1]);
    return O3L_OK;
}

struct item_search {
    const struct segments *items;
    const struct pair_results *pairs;
    int64_t rows, *out_splits;
};

/* Outputs are sorted by item, and each belongs to the item of its first input. */
static int split_outputs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct item_search *search = context;
    for (int64_t item = begin; item < end; item++) {
        int64_t low = 0, high = search->rows;
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            if (search->pairs->index[search->pairs->row_splits[middle]] <
                search->items->splits[item])
                low = middle + 1;
            else
                high = middle;
        }
        search->out_splits[item] = low;
    }
    return O3L_OK;
}

static int sparse_conv_neighbors(o3l_call *call)
{
    struct sparse_conv_neighbors_args args = sparse_conv_neighbors_args(call);
    const o3l_array *coords = args.coords->array;
    bool submanifold = args.submanifold->integer;
    struct batch batch = {.sites = {.dims = AXES, .count = coords->shape[0]}};
    struct sites *sites = &batch.sites;
    struct site_result outputs = {O3L_RESULT(sparse_conv_neighbors, out_coords), coords->dtype,
                                  COLUMNS, NULL};
    struct pair_results pairs = {
        .index_result = O3L_RESULT(sparse_conv_neighbors, neighbors_index),
        .kernel_index_result = O3L_RESULT(sparse_conv_neighbors, neighbors_kernel_index),
        .row_splits_result = O3L_RESULT(sparse_conv_neighbors, neighbors_row_splits)};
    if (read_kernel(call, sites) ||
        segments_of_splits(call, &batch.items, args.row_splits->array, sites->count) ||
        !(sites->cells = o3l_scratch(call, sites->count, sizeof(int32_t[AXES]))) ||
        (submanifold &&
         !(batch.copy = o3l_output(call, outputs.number, coords->dtype, 2, coords->shape))) ||
        o3l_parallel_for(call, sites->count, POINTS_PER_TASK, read_sites, &batch))
        return O3L_FAILED;
    o3l_array *out_splits = o3l_output_1d(call, O3L_RESULT(sparse_conv_neighbors, out_row_splits),
                                          O3L_I64, batch.items.count + 1);
    int64_t mark = o3l_mark(call);
    struct grouping sorted;
    if (!out_splits || sort_sites(call, sites, &sorted) ||
        check_distinct(call, sites, &sorted.voxels))
        return O3L_FAILED;
    if (submanifold) {
        memcpy(out_splits->data, batch.items.splits, (size_t)out_splits->size * sizeof(int64_t));
        return submanifold_pairs(call, sites, &sorted, &pairs);
    }
    o3l_release(call, mark);
    if (strided_pairs(call, sites, false, &outputs, &pairs) != O3L_OK)
        return O3L_FAILED;
    struct item_search search = {&batch.items, &pairs, outputs.array->shape[0], out_splits->data};
    return o3l_parallel_for(call, out_splits->size, POINTS_PER_TASK / 32, split_outputs, &search);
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
                "-> neighbors_row_splits: splits[M] of E\n"
                "bound M <= N if submanifold\n"
                "bound M <= N * kernel_size[0] * kernel_size[1] * kernel_size[2]\n"
                "bound E <= N * kernel_size[0] * kernel_size[1] * kernel_size[2]\n",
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
           "@see sparse_conv, voxel_sample\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> pairs = ops.sparse_conv_neighbors([[0, 0, 0], [0, 0, 1], [5, 5, 5]], 3)\n"
           ">>> pairs.neighbors_index, pairs.neighbors_row_splits\n"
           "(array([0, 1, 0, 1, 2], dtype=int32), array([0, 2, 4, 5]))\n"
           ">>> pairs.neighbors_kernel_index\n"
           "array([13, 14, 12, 13, 13], dtype=int32)\n",
    .run = sparse_conv_neighbors,
    .names = sparse_conv_neighbors_names,
};
