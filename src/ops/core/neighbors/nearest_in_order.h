/* One nearest point for each query in three dimensions, without a tree of the queries. That tree
 * would cost a third of the search, and scanners already give close points one after another. */
#ifndef NEAREST_IN_ORDER_H
#define NEAREST_IN_ORDER_H

#include "trees.h"

/* Fills rows of one entry, and sets `is_done`, unless the order of the queries proves too poor.
 * Every item with queries must have a row for each. */
int VARIANT(nearest_in_order)(o3l_call *call, const struct search *search,
                              const struct forest *points, bool *is_done);

#endif
