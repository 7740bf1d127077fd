/* Squared distances in more than three dimensions. `axes` has a vector for each. All sum the axes
 * in the same order, so a box's distance bounds the points in it exactly, as in distance.h. */
#ifndef WIDE_H
#define WIDE_H

#include "distance.h"

enum { WIDE_BLOCK = 8 };

ALWAYS_INLINE vec wide_box_distance(const vec *axes, int64_t dims, const real *box)
{
    vec sum = {0};
    for (int64_t axis = 0; axis < dims; axis++) {
        vec step = gap(axes[axis], box[axis], box[dims + axis]);
        sum += step * step;
    }
    return sum;
}

ALWAYS_INLINE vec wide_box_reach(const vec *axes, int64_t dims, const real *box)
{
    vec sum = {0};
    for (int64_t axis = 0; axis < dims; axis++) {
        vec step = maximum(axes[axis] - box[axis], box[dims + axis] - axes[axis]);
        sum += step * step;
    }
    return sum;
}

/* Between the lanes and the points from `position` on, lane by lane. */
ALWAYS_INLINE vec wide_distances(const vec *axes, const struct forest *forest, int64_t position)
{
    vec sum = {0};
    for (int64_t axis = 0; axis < forest->dims; axis++) {
        vec step = axes[axis] - load(forest_column(forest, axis) + position);
        sum += step * step;
    }
    return sum;
}

/* From all lanes to each of the WIDE_BLOCK points from `position` on. */
ALWAYS_INLINE void wide_block_distances(const vec *axes, const struct forest *forest,
                                        int64_t position, vec *distances)
{
    vec sums[WIDE_BLOCK] = {0};
    for (int64_t axis = 0; axis < forest->dims; axis++) {
        const real *values = forest_column(forest, axis) + position;
        __builtin_prefetch(values + MOST_LANES); /* The CPU cannot follow so many columns. */
        for (int i = 0; i < WIDE_BLOCK; i++) {
            vec step = axes[axis] - values[i];
            sums[i] += step * step;
        }
    }
    UNROLLED_FOR (int i = 0; i < WIDE_BLOCK; i++)
        distances[i] = sums[i];
}

#endif
