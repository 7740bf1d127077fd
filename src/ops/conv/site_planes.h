/* Sites in the order in which the search of kernel_lines.h reads them. */
#ifndef SITE_PLANES_H
#define SITE_PLANES_H

#include "kernel_lines.h"
#include "pair_builder.h"

enum { SITES_AHEAD = 32 };

/* The distinct sites, sorted. A plane is a run of them that differ only in x and y. */
struct site_planes {
    const struct grouping *sorted;
    int32_t *x, *y, *rows; /* for each site; `rows` is its first place among the caller's */
    int32_t *starts;       /* for each plane, and then the end */
    int64_t count;
};

static inline const int32_t *cell_of(const struct grouping *sorted, int64_t site)
{
    return sorted->cells + (int64_t)sorted->first[site] * sorted->dims;
}

/* Only sites with equal remainders by the dilation meet, and those form a grid without dilation.
 * Sets `dims` and `cells` to that grid's, with one more axis, after the item, for the remainders.
 */
int remove_dilation(o3l_call *call, const struct sites *sites, struct grouping *grid);

/* Sorts that grid's cells from `begin` to `end`, and counts them from `begin`. */
int sort_range(o3l_call *call, const struct grouping *grid, int64_t begin, int64_t end,
               struct grouping *sorted);

int find_planes(o3l_call *call, const struct grouping *sorted, struct site_planes *planes);

#endif
