/* Searches within a radius that Index and the graphs need beyond the core's. */
#ifndef FIND_SORTED_H
#define FIND_SORTED_H

#include "core/neighbors/search.h"

/* Fills row_splits, allocates, and fills the rows with up to k each, nearest first. */
DECLARE_VARIANTS(search_kernel, find_sorted);
/* Sorts each row that find_within has filled, with distances, by distance and then index. */
DECLARE_VARIANTS(search_kernel, sort_rows);
/* Sets one count a query, in `indices`. */
DECLARE_VARIANTS(search_kernel, find_counts);

#endif
