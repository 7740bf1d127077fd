/* The pair builder on a grid with bounds, whose sites each name their batch item. */
#include <inttypes.h>

#include "pair_builder.h"

O3L_NAMES(grid_pairs,
          (indices, shape, out_shape, kernel_size, stride, padding, dilation, batch_size, kind),
          (out_indices, index, kernel_index, row_splits));
O3L_CHOICES(kind, KIND_SUBMANIFOLD, KIND_STRIDED, KIND_TRANSPOSED);

enum { MAX_KERNEL_SIZE = 1 << 15 };

/* Another thread may have changed it since it was checked. */
static int64_t size_at(const o3l_value *sizes, int64_t column, int64_t low, int64_t high)
{
    return clamped(((const int64_t *)sizes->array->data)[column], low, high);
}

static int read_kernel(o3l_call *call, struct sites *sites)
{
    struct grid_pairs_args args = grid_pairs_args(call);
    int64_t cells = 1;
    for (int axis = 0, column = sites->dims - 2; column >= 0; axis++, column--) {
        struct kernel_axis kernel = {.size = size_at(args.kernel_size, column, 1, MAX_KERNEL_SIZE),
                                     .stride = size_at(args.stride, column, 1, INT32_MAX),
                                     .padding = size_at(args.padding, column, 0, INT32_MAX),
                                     .dilation = size_at(args.dilation, column, 1, INT32_MAX),
                                     .bound = size_at(args.out_shape, column, 1, INT32_MAX)};
        if (args.kind->choice == KIND_SUBMANIFOLD && kernel.size % 2 == 0)
            return o3l_fail(call, O3L_BAD_VALUE,
                            "kernel_size must be odd in a submanifold convolution, got %" PRId64,
                            kernel.size);
        if ((cells *= kernel.size) > MAX_KERNEL_CELLS)
            return o3l_fail(call, O3L_BAD_VALUE, "kernel_size must have at most %d cells",
                            MAX_KERNEL_CELLS);
        sites->axes[axis] = kernel;
    }
    sites->axes[sites->dims - 1] = ITEM_AXIS;
    return O3L_OK;
}

static int64_t limit_of(const o3l_call *call, int64_t column)
{
    return column ? INT32_MAX
                  : smaller(grid_pairs_args(call).batch_size->integer, (int64_t)1 << 31);
}

INLINED int read_each(int dims, o3l_call *call, int32_t *cells, int64_t begin, int64_t end)
{
    const int32_t *indices = grid_pairs_args(call).indices->array->data;
    uint32_t limits[MAX_SITE_AXES] = {0};
    for (int column = 0; column < dims; column++)
        limits[column] = (uint32_t)limit_of(call, column);
    for (int64_t row = begin; row < end; row++)
        for (int column = 0; column < dims; column++) {
            int32_t value = indices[row * dims + column];
            if ((uint32_t)value >= limits[column])
                return o3l_fail(call, O3L_BAD_VALUE,
                                "indices[%" PRId64 ", %d] is %d, but %s allows [0, %u)", row,
                                column, value, column ? "a grid" : "batch_size", limits[column]);
            cells[row * dims + dims - 1 - column] = value;
        }
    return O3L_OK;
}

static int read_sites(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct sites *sites = context;
    return WITH_CONSTANT_DIMS(sites->dims, read_each, call, sites->cells, begin, end);
}

/* Published models pass their highest index as the shape. In spconv, two sites then meet only if
 * the later one, in C order, is within the shape. */
static int drop_pairs_beyond(o3l_call *call, const struct sites *sites, struct pair_results *pairs)
{
    bool *is_beyond = o3l_scratch_zeroed(call, sites->count, sizeof(bool)), any = false;
    if (!is_beyond)
        return O3L_FAILED;
    for (int axis = 0, column = sites->dims - 2; column >= 0; axis++, column--) {
        int64_t size = size_at(grid_pairs_args(call).shape, column, 0, INT32_MAX);
        for (int64_t site = 0; site < sites->count; site++)
            if (sites->cells[site * sites->dims + axis] >= size)
                any = is_beyond[site] = true;
    }
    if (!any)
        return O3L_OK;
    int64_t centre = kernel_cell_count(sites) / 2, kept = 0, pair = 0;
    for (int64_t site = 0; site < sites->count; site++) {
        for (; pair < pairs->row_splits[site + 1]; pair++) {
            int32_t input = pairs->index[pair], cell = pairs->kernel_index[pair];
            pairs->index[kept] = input;
            pairs->kernel_index[kept] = cell;
            kept += cell == centre || !is_beyond[cell > centre ? input : site];
        }
        pairs->row_splits[site + 1] = kept;
        if (o3l_poll_step(call, site) != O3L_OK)
            return O3L_FAILED;
    }
    return shrink_pairs(call, pairs, kept);
}

static int grid_pairs(o3l_call *call)
{
    struct grid_pairs_args args = grid_pairs_args(call);
    const o3l_array *indices = args.indices->array;
    struct sites sites = {.dims = (int)indices->shape[1], .count = indices->shape[0]};
    struct site_result outputs = {O3L_RESULT(grid_pairs, out_indices), O3L_I32, sites.dims, NULL};
    struct pair_results pairs = {.index_result = O3L_RESULT(grid_pairs, index),
                                 .kernel_index_result = O3L_RESULT(grid_pairs, kernel_index),
                                 .row_splits_result = O3L_RESULT(grid_pairs, row_splits)};
    if (read_kernel(call, &sites) ||
        !(sites.cells = o3l_scratch(call, indices->size, sizeof(int32_t))) ||
        o3l_parallel_for(call, sites.count, POINTS_PER_TASK / 4, read_sites, &sites))
        return O3L_FAILED;
    if (args.kind->choice != KIND_SUBMANIFOLD)
        return strided_pairs(call, &sites, args.kind->choice == KIND_TRANSPOSED, &outputs, &pairs);
    struct grouping sorted;
    if (!o3l_output(call, outputs.number, O3L_I32, 2, (int64_t[]){0, sites.dims}) ||
        sort_sites(call, &sites, &sorted))
        return O3L_FAILED;
    return submanifold_pairs(call, &sites, &sorted, &pairs) ||
           drop_pairs_beyond(call, &sites, &pairs);
}

const o3l_op grid_pairs_op = {
    .signature = "open3dlike::grid_pairs(Tensor indices, Tensor shape, Tensor out_shape, "
                 "Tensor kernel_size, Tensor stride, Tensor padding, Tensor dilation, "
                 "int batch_size, str kind) -> "
                 "(Tensor out_indices, Tensor index, Tensor kernel_index, Tensor row_splits)",
    .contract = "internal\n"
                "kind: 'submanifold' | 'strided' | 'transposed'\n"
                "indices: i32[N, 1 + D]\n"
                "shape: i64[D] in [0, 2147483648)\n"
                "out_shape: i64[D] in [1, 2147483648) unless kind == 'submanifold'\n"
                "kernel_size: i64[D] in [1, 32768)\n"
                "stride: i64[D] in [1, 2147483648)\n"
                "padding: i64[D] in [0, 2147483648)\n"
                "dilation: i64[D] in [1, 2147483648)\n"
                "batch_size: >= 1\n"
                "require D >= 1 and D <= 4\n" GROUPING_LIMIT "-> out_indices: i32[*New, 1 + D]\n"
                "-> index: i32[*E] in [0, N)\n"
                "-> kernel_index: i32[E] >= 0\n"
                "-> row_splits: i64[N + 1] if kind == 'submanifold' else [New + 1] in [0, E]\n",
    .doc = "The pairs of a sparse convolution on a grid with bounds, as sparse_conv takes them.\n"
           "\n"
           "On each axis, 'strided' output o reads input o * stride - padding + cell * dilation, "
           "and 'transposed' swaps the two. A 'submanifold' kernel is centred on each input, and "
           "ignores out_shape, stride and padding.\n"
           "@param indices The batch item of each input, then its coordinates. Rows may repeat.\n"
           "@param shape The size of the inputs' grid. Inputs may lie beyond it, but two meet in a "
           "'submanifold' kernel only if the later, in C order, does not.\n"
           "@param out_shape The size of the outputs' grid.\n"
           "@param kernel_size How many cells the kernel has on each axis.\n"
           "@param stride The step of the kernel.\n"
           "@param padding How far the kernel is moved back.\n"
           "@param dilation The distance between the kernel's cells.\n"
           "@param batch_size The number of items.\n"
           "@param kind How outputs and inputs meet.\n"
           "@return out_indices The outputs, sorted. None are listed for 'submanifold', whose "
           "outputs are the inputs.\n"
           "@return index The input of each pair.\n"
           "@return kernel_index Its cell of the kernel, in C order.\n"
           "@return row_splits Where each output's pairs start and end.\n",
    .run = grid_pairs,
    .names = grid_pairs_names,
    .choices = {kind_choices},
};
