/* L1 and squared L2 distances in any dimension. All sum the axes in the same order, so a box's
 * distance bounds the points in it exactly, as in distance.h. */
#ifndef WIDE_H
#define WIDE_H

#include "distance.h"

enum { WIDE_BLOCK = 8 };

/* One query in each lane, and a vector for each axis, `stride` values apart. */
struct wide_queries {
    const real *axes;
    int64_t stride, dims;
    enum metric metric;
};

ALWAYS_INLINE struct wide_queries queries_in_vectors(const vec *axes, int64_t dims,
                                                     enum metric metric)
{
    return (struct wide_queries){(const real *)axes, LANES, dims, metric};
}

ALWAYS_INLINE vec query_axis(struct wide_queries queries, int64_t axis)
{
    return load(queries.axes + axis * queries.stride);
}

ALWAYS_INLINE vec axis_distance(enum metric metric, vec step)
{
    return metric == L1 ? absolute(step) : step * step;
}

/* Adding to -0 changes nothing, so the compiler can leave it out. */
#define EMPTY_SUM splat((real) - 0.0)

/* To the nearest place in the box. */
ALWAYS_INLINE vec wide_box_distance(struct wide_queries queries, const real *box)
{
    vec sum = EMPTY_SUM;
    for (int64_t axis = 0; axis < queries.dims; axis++)
        sum += axis_distance(queries.metric,
                             gap(query_axis(queries, axis), box[axis], box[queries.dims + axis]));
    return sum;
}

/* To the furthest corner of the box. */
ALWAYS_INLINE vec wide_box_reach(struct wide_queries queries, const real *box)
{
    vec sum = EMPTY_SUM;
    for (int64_t axis = 0; axis < queries.dims; axis++) {
        vec at = query_axis(queries, axis);
        sum +=
            axis_distance(queries.metric, maximum(at - box[axis], box[queries.dims + axis] - at));
    }
    return sum;
}

/* From all lanes to the point at `position`. */
ALWAYS_INLINE vec wide_point_distance(struct wide_queries queries, const struct forest *forest,
                                      int64_t position)
{
    vec sum = EMPTY_SUM;
    for (int64_t axis = 0; axis < queries.dims; axis++)
        sum += axis_distance(queries.metric,
                             query_axis(queries, axis) - forest_column(forest, axis)[position]);
    return sum;
}

/* Between the lanes and the points from `position` on, lane by lane. */
ALWAYS_INLINE vec wide_distances(struct wide_queries queries, const struct forest *forest,
                                 int64_t position)
{
    vec sum = EMPTY_SUM;
    for (int64_t axis = 0; axis < queries.dims; axis++)
        sum += axis_distance(queries.metric, query_axis(queries, axis) -
                                                 load(forest_column(forest, axis) + position));
    return sum;
}

ALWAYS_INLINE void block_distances_by(enum metric metric, struct wide_queries queries,
                                      const struct forest *forest, int64_t position, vec *distances)
{
    vec sums[WIDE_BLOCK] = {0};
    for (int64_t axis = 0; axis < queries.dims; axis++) {
        const real *values = forest_column(forest, axis) + position;
        __builtin_prefetch(values + MOST_LANES); /* The CPU cannot follow so many columns. */
        for (int i = 0; i < WIDE_BLOCK; i++)
            sums[i] += axis_distance(metric, query_axis(queries, axis) - values[i]);
    }
    UNROLLED_FOR (int i = 0; i < WIDE_BLOCK; i++)
        distances[i] = sums[i];
}

/* From all lanes to each of the WIDE_BLOCK points from `position` on. */
ALWAYS_INLINE void wide_block_distances(struct wide_queries queries, const struct forest *forest,
                                        int64_t position, vec *distances)
{
    if (queries.metric == L1)
        block_distances_by(L1, queries, forest, position, distances);
    else
        block_distances_by(L2, queries, forest, position, distances);
}

#endif
