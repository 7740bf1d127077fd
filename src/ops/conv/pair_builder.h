/* From the sites of a sparse grid to the pairs of a convolution over it, grouped by output and with
 * ascending kernel cells in a row. Time and memory follow the sites, and not the grid's volume. */
#ifndef PAIR_BUILDER_H
#define PAIR_BUILDER_H

#include "core/cells/grouping.h"

/* Four of space, and the batch item. */
enum { MAX_SITE_AXES = 5 };
enum { MAX_KERNEL_CELLS = 1 << 24 };

/* On one axis, output o meets input o * stride - padding + cell * dilation. A transposed kernel
 * swaps the two. Outputs lie in [0, bound), or anywhere if the bound is 0. */
struct kernel_axis {
    int64_t size, stride, padding, dilation, bound;
};

/* Axis 0 is the caller's last column, and so the least significant. The last axis is the batch
 * item, along which the kernel has one cell. */
struct sites {
    int dims;
    int64_t count;
    int32_t *cells; /* `dims` for each site; a private copy */
    struct kernel_axis axes[MAX_SITE_AXES];
};

/* Calls an inlined function(dims, ...), with a constant for 3-D sites so that its loops unroll. */
#define WITH_CONSTANT_DIMS(dims, function, ...)                                                    \
    ((dims) == 4 ? function(4, __VA_ARGS__) : function(dims, __VA_ARGS__))
#define INLINED static inline __attribute__((always_inline))

static const struct kernel_axis ITEM_AXIS = {.size = 1, .stride = 1, .dilation = 1};

static inline int64_t kernel_cell_count(const struct sites *sites)
{
    int64_t count = 1;
    for (int axis = 0; axis < sites->dims; axis++)
        count *= sites->axes[axis].size;
    return count;
}

/* The numbers of the op's results, and their arrays once they are made. */
struct pair_results {
    int32_t index_result, kernel_index_result, row_splits_result;
    int32_t *index, *kernel_index;
    int64_t *row_splits;
    o3l_array *index_array, *kernel_index_array;
};

static inline int output_pairs(o3l_call *call, struct pair_results *results, int64_t count)
{
    o3l_array *index = o3l_output_1d(call, results->index_result, O3L_I32, count);
    o3l_array *cells = o3l_output_1d(call, results->kernel_index_result, O3L_I32, count);
    if (!index || !cells)
        return O3L_FAILED;
    results->index_array = index;
    results->kernel_index_array = cells;
    results->index = index->data;
    results->kernel_index = cells->data;
    return O3L_OK;
}

static inline int shrink_pairs(o3l_call *call, struct pair_results *results, int64_t count)
{
    if (o3l_shrink(call, results->index_array, count) != O3L_OK)
        return O3L_FAILED;
    return o3l_shrink(call, results->kernel_index_array, count);
}

static inline int output_row_splits(o3l_call *call, struct pair_results *results, int64_t rows)
{
    o3l_array *splits = o3l_output_1d(call, results->row_splits_result, O3L_I64, rows + 1);
    if (!splits)
        return O3L_FAILED;
    results->row_splits = splits->data;
    return O3L_OK;
}

/* Sorts the sites for submanifold_pairs. */
int sort_sites(o3l_call *call, const struct sites *sites, struct grouping *sorted);

/* The outputs are the inputs, and the kernel is centred: only its odd sizes and its dilations
 * count.
 *
 * Where a site has several copies, each meets itself through the centre, and the first copy of a
 * neighbour through the cells after the centre. The cells before the centre hold the same pairs
 * with their ends swapped. So the list is always its own inverse under a mirrored kernel. */
int submanifold_pairs(o3l_call *call, const struct sites *sites, const struct grouping *sorted,
                      struct pair_results *results);

/* The first `input_count` sites are the inputs, and the others the outputs. Without outputs of
 * their own (`are_outputs`), the inputs serve. Output o meets input o + (cell - padding) *
 * dilation, so the strides do not count. Of equal inputs, only the first is met. */
int pairs_between(o3l_call *call, const struct sites *sites, int64_t input_count, bool are_outputs,
                  struct pair_results *results);

/* The result that lists the outputs, with `columns` of their axes in the caller's order. */
struct site_result {
    int32_t number;
    o3l_dtype dtype; /* i32 or i64 */
    int columns;
    o3l_array *array; /* once it is made */
};

/* The outputs are all sites within the bounds that meet an input, sorted. */
int strided_pairs(o3l_call *call, const struct sites *sites, bool transposed,
                  struct site_result *outputs, struct pair_results *results);

#endif
