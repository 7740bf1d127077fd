/* Segments that are given as an index: the segment of each row, in any order. */
#ifndef SCATTER_H
#define SCATTER_H

#include "core/segments/reduction.h"

/* Lists the rows of each of `size` segments. `index` is i32 or i64, and -1 leaves a row out. */
int segments_of_index(o3l_call *call, struct segments *segments, const o3l_array *index,
                      int64_t size);

/* The same in any order, in memory that depends on the rows and not on `size`. */
int groups_of_index(o3l_call *call, struct segments *groups, const o3l_array *index, int64_t size);

/* reduce_segments, where only the count of the segments is set. */
int reduce_by_index(o3l_call *call, struct reduction *reduction, const o3l_array *index);

#endif
