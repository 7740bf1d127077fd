/* Ragged rows whose members may lie anywhere in an array: voxels, batch items, scatter targets. */
#ifndef SEGMENTS_H
#define SEGMENTS_H

#include <open3dlike/op.h>
#include <stdbool.h>

#include "core/integers.h"

struct segments {
    int64_t count;
    int64_t *splits;
    int32_t *members; /* NULL if the members are the places themselves */
};

static inline int64_t member_at(const int32_t *members, int64_t place)
{
    return members ? members[place] : place;
}

/* Turns the lengths in splits[1] to splits[count] into row splits, in parallel if they are many. */
int prefix_sum(o3l_call *call, int64_t *splits, int64_t count);

/* A copy in scratch memory, or NULL on failure. It ascends from 0 to `total` even if another thread
 * has written to the caller's array since it was checked. */
int64_t *copy_row_splits(o3l_call *call, const o3l_array *splits, int64_t total);

/* The segments of such a copy. */
int segments_of_splits(o3l_call *call, struct segments *segments, const o3l_array *splits,
                       int64_t total);

/* Runs `task` on ranges of segments with about `grain` members in all. One that has much of the
 * whole work gets the calling thread, from where the task's own loops can use the others. */
int for_each_segment(o3l_call *call, const struct segments *segments, int64_t grain, o3l_task task,
                     void *context);

/* o3l_parallel_for, but in order on this thread. */
int serial_for(o3l_call *call, int64_t count, int64_t grain, o3l_task task, void *context);

/* Result number `result`: of the shape of `model`, but with so many rows. NULL on failure. */
o3l_array *output_rows_like(o3l_call *call, int result, o3l_dtype dtype, const o3l_array *model,
                            int64_t rows);

/* Result number `result`: the `rows` of `array` that `chosen` lists. */
int output_chosen_rows(o3l_call *call, int result, const o3l_array *array, const int32_t *chosen,
                       int64_t rows);

/* Result number `result`: a copy of the splits of `count` rows. */
int output_splits(o3l_call *call, int result, const int64_t *splits, int64_t count);

/* NULL on failure. */
void *copy_to_scratch(o3l_call *call, const void *data, int64_t bytes);

/* to[i] = from[i]. */
int widen_indices(o3l_call *call, int64_t *to, const int32_t *from, int64_t count);

#endif
