/* The methods that fill an output. methods.simd.c chooses among them. */
#ifndef METHODS_H
#define METHODS_H

#include "output.h"
#include "trees.h"

/* Fills allocated rows with the nearest points, and drops coincident points if asked. */
int VARIANT(find_nearest)(o3l_call *call, const struct trees *trees, struct search_output *output);

/* One nearest point for each query in three dimensions, without a tree of the queries. That tree
 * would cost a third of the search, and scanners already give close points one after another. It
 * fills rows of one entry, and sets `is_done`, unless the order of the queries proves too poor. */
int VARIANT(nearest_in_order)(o3l_call *call, const struct trees *trees,
                              const struct search_output *output, bool *is_done);

/* As find_nearest, but it keeps coincident points, and takes the queries one at a time as they
 * come. Without a forest, each scans the rows of the points. */
int VARIANT(nearest_one_by_one)(o3l_call *call, const struct search *search,
                                const struct forest *points, const struct search_output *output);

/* As find_nearest, but with no tree, and it keeps coincident points. See exhaustive.h. */
int VARIANT(find_exhaustively)(o3l_call *call, const struct search *search,
                               const struct search_output *output);

/* The next three count ragged rows, allocate them, and fill them. */

/* Every point within the radius, in the order of the tree. */
int VARIANT(find_within)(o3l_call *call, const struct trees *trees, struct search_output *output);

/* The same, and then each row is sorted. */
int VARIANT(find_and_sort)(o3l_call *call, const struct trees *trees, struct search_output *output);

/* Once a row's length is known, it is that many nearest points. */
int VARIANT(find_counted_nearest)(o3l_call *call, const struct trees *trees,
                                  struct search_output *output);

#endif
