/* The search behind sparse_conv_neighbors. Inputs and outputs are both sorted by cell. The inputs
 * that an output reads on one line of the kernel then lie side by side, and those of the next
 * output lie further on. So one cursor for each line finds all pairs, and never goes back. */
#ifndef KERNEL_LINES_H
#define KERNEL_LINES_H

#include "core/cells/grid.h"

/* How many items the search may read past the inputs, or write past the pairs. */
enum { LINE_MARGIN = 16 };

struct pair_list {
    int32_t *inputs, *kernel_cells;
    int64_t count;
};

/* Axis 0 is the least significant, and the lines run along it. */
struct line_search {
    int64_t size[3], stride[3], padding[3];
    int32_t *inputs[4]; /* sorted: a column for each axis, and one of indices */
    const int32_t *outputs[3];
};

/* Appends the pairs of the outputs from `begin` to `end` with the inputs from `first` to `last`.
 * `ends` gets the count after each output. `cursors` is room for each line. */
typedef void line_kernel(const struct line_search *search, int64_t begin, int64_t end,
                         int64_t first, int64_t last, int64_t *cursors, struct pair_list *pairs,
                         int64_t *ends);
line_kernel VARIANTS_OF(search_lines, f32);

#endif
