/* The search for pairs between given sites. The sites are sorted, so those that an output reads on
 * one line of the kernel lie side by side, and those of the next output lie further on. One cursor
 * for each line therefore finds all pairs, and never goes back. */
#ifndef KERNEL_LINES_H
#define KERNEL_LINES_H

#include "core/integers.h"
#include "core/simd/variants.h"

/* How many items the search may read past the sites, or write past the pairs. */
enum { LINE_MARGIN = 16 };

struct pair_list {
    int32_t *inputs, *kernel_cells;
    int64_t count;
};

/* A plane is a run of sites that differ only in x and y. The lines run along x. */
struct line_search {
    int64_t width, height; /* of the kernel, in x and y */
    int64_t left, above;   /* how many of its cells come before the output */
    int32_t *x, *y, *rows; /* for each sorted input; `rows` is its place among the caller's */
    const int32_t *output_x, *output_y;
};

/* The inputs from `begin` to `end` meet the plane of the kernel that starts at `first_cell`. */
struct kernel_plane {
    int32_t begin, end, first_cell;
};

/* Appends the pairs of the outputs from `begin` to `end`, which lie on one plane. `ends` gets the
 * count after each. `cursors` is room for each line of the planes. */
typedef void line_kernel(const struct line_search *search, int64_t begin, int64_t end,
                         const struct kernel_plane *planes, int64_t plane_count, int64_t *cursors,
                         struct pair_list *pairs, int64_t *ends);
line_kernel VARIANTS_OF(search_lines, f32);

#endif
