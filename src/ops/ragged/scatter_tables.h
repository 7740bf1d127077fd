/* Reducing narrow rows by an index, straight into tables. Not for a mean of integers. */
#ifndef SCATTER_TABLES_H
#define SCATTER_TABLES_H

#include "core/segments/reduction.h"

bool suits_a_table(const struct reduction *reduction);

/* Sets `done` unless the tables would be too large or too few, or a sum has overflowed. */
int reduce_in_tables(o3l_call *call, const struct reduction *reduction, const o3l_array *index,
                     bool *done);

/* For `count` values from `first` on: unsigned integers of their width that rise as a value gets
 * better. A float that cannot win gets 0. `orders` has room for whole vectors. */
typedef void order_kernel(const struct reduction *reduction, int64_t first, int64_t count,
                          void *orders);
DECLARE_VARIANTS(order_kernel, find_orders);

#endif
