/* Distances in any dimension. All sum the axes in the same order, so a box's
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

/* The distance so far, with the step along one more axis. */
ALWAYS_INLINE vec add_axis(enum metric metric, vec sum, vec step)
{
    if (metric == L2)
        return sum + step * step;
    if (metric == L1)
        return sum + absolute(step);
    return maximum(absolute(step), sum + 0); /* The addition makes an empty sum positive. */
}

/* The same for one step that is not negative. */
ALWAYS_INLINE real add_step(enum metric metric, real sum, real step)
{
    if (metric == LINF)
        return sum > step ? sum : step;
    return sum + (metric == L2 ? step * step : step);
}

/* Adding to -0 changes nothing, so the compiler can leave it out. */
#define EMPTY_SUM splat((real) - 0.0)

/* To the nearest place in the box. */
ALWAYS_INLINE vec wide_box_distance(struct wide_queries queries, const real *box)
{
    vec sum = EMPTY_SUM;
    for (int64_t axis = 0; axis < queries.dims; axis++)
        sum = add_axis(queries.metric, sum,
                       gap(query_axis(queries, axis), box[axis], box[queries.dims + axis]));
    return sum;
}

/* To the furthest corner of the box. */
ALWAYS_INLINE vec wide_box_reach(struct wide_queries queries, const real *box)
{
    vec sum = EMPTY_SUM;
    for (int64_t axis = 0; axis < queries.dims; axis++) {
        vec at = query_axis(queries, axis);
        sum = add_axis(queries.metric, sum, maximum(at - box[axis], box[queries.dims + axis] - at));
    }
    return sum;
}

/* From all lanes to the point at `position`. */
ALWAYS_INLINE vec wide_point_distance(struct wide_queries queries, const struct forest *forest,
                                      int64_t position)
{
    vec sum = EMPTY_SUM;
    for (int64_t axis = 0; axis < queries.dims; axis++)
        sum = add_axis(queries.metric, sum,
                       query_axis(queries, axis) - forest_column(forest, axis)[position]);
    return sum;
}

/* Between the lanes and the points from `position` on, lane by lane. */
ALWAYS_INLINE vec wide_distances(struct wide_queries queries, const struct forest *forest,
                                 int64_t position)
{
    vec sum = EMPTY_SUM;
    for (int64_t axis = 0; axis < queries.dims; axis++)
        sum = add_axis(queries.metric, sum,
                       query_axis(queries, axis) - load(forest_column(forest, axis) + position));
    return sum;
}

ALWAYS_INLINE void block_distances_by(struct wide_queries queries, const struct forest *forest,
                                      int64_t position, vec *distances, enum metric metric)
{
    vec sums[WIDE_BLOCK] = {0};
    for (int64_t axis = 0; axis < queries.dims; axis++) {
        const real *values = forest_column(forest, axis) + position;
        __builtin_prefetch(values + MOST_LANES); /* The CPU cannot follow so many columns. */
        for (int i = 0; i < WIDE_BLOCK; i++)
            sums[i] = add_axis(metric, sums[i], query_axis(queries, axis) - values[i]);
    }
    UNROLLED_FOR (int i = 0; i < WIDE_BLOCK; i++)
        distances[i] = sums[i];
}

/* From all lanes to each of the WIDE_BLOCK points from `position` on. */
ALWAYS_INLINE void wide_block_distances(struct wide_queries queries, const struct forest *forest,
                                        int64_t position, vec *distances)
{
    WITH_METRIC(queries.metric, block_distances_by, queries, forest, position, distances);
}

#endif
