/* Points in columns, in ascending order of their indices, and the filter that keeps those near a
 * box. Part of first_within.simd.c. */
#ifndef POINT_LIST_H
#define POINT_LIST_H

#include "core/integers.h"
#include "core/tree/distance.h"

enum { LIST_STEP = 2 * LANES };

/* One column for each axis, then the indices. NaN points fill the last LIST_STEP. */
struct point_list {
    real *columns;
    int64_t stride, count;
};

ALWAYS_INLINE lane_int *list_indices(const struct point_list *list, int64_t dims)
{
    return (lane_int *)(list->columns + dims * list->stride);
}

static inline int list_allocate(o3l_call *call, struct point_list *list, int64_t capacity,
                                int64_t dims)
{
    list->stride = forest_stride(capacity + LIST_STEP);
    list->columns = o3l_scratch(call, dims + 1, list->stride * REAL_BYTES);
    return list->columns ? O3L_OK : O3L_FAILED;
}

ALWAYS_INLINE void list_end(struct point_list *list, int64_t count, int64_t dims)
{
    list->count = count;
    for (int64_t column = 0; column <= dims; column++)
        UNROLLED_FOR (int64_t i = 0; i < LIST_STEP; i += LANES)
            store(list->columns + column * list->stride + count + i, splat(NAN));
}

/* Puts the points first + offsets[i], or first + i without offsets, from `place` on. */
ALWAYS_INLINE void list_load(const struct point_list *list, int64_t place, const real *points,
                             int64_t first, const uint16_t *offsets, int64_t count, int64_t dims)
{
    real *restrict columns = list->columns + place;
    lane_int *restrict indices = list_indices(list, dims) + place;
    for (int64_t i = 0, stride = list->stride; i < count; i++) {
        int64_t point = first + (offsets ? offsets[i] : i);
        for (int64_t axis = 0; axis < dims; axis++)
            columns[axis * stride + i] = points[point * dims + axis];
        indices[i] = (lane_int)point;
    }
}

ALWAYS_INLINE void copy_lanes(struct point_list to, int64_t place, struct point_list from,
                              int64_t first, lane_set lanes, int64_t dims)
{
    for (int64_t column = 0; column <= dims; column++)
        store_packed(to.columns + column * to.stride + place,
                     load(from.columns + column * from.stride + first), lanes);
}

/* Keeps the points within `limit`, a squared distance, of some place in the box. With `enough`
 * above 0, it stops after that many are between `least` and the limit from all places. Rounding
 * is monotonic, so the tests are exact bounds on the distance of a query in the box. */
ALWAYS_INLINE void list_filter(struct point_list *kept, struct point_list from,
                               const real *restrict box, real limit, real least, int64_t enough,
                               int64_t dims)
{
    struct point_list to = *kept;
    int64_t count = 0, certain = 0;
    for (int64_t i = 0; i < from.count && (!enough || certain < enough); i += LANES) {
        vec nearest = {0}, furthest = {0};
        for (int64_t axis = 0; axis < dims; axis++) {
            vec values = load(from.columns + axis * from.stride + i);
            vec step = gap(values, box[axis], box[dims + axis]);
            vec reach = maximum(values - box[axis], box[dims + axis] - values);
            nearest = axis ? nearest + step * step : step * step;
            furthest = axis ? furthest + reach * reach : reach * reach;
        }
        lane_set near = lanes_at_most(nearest, splat(limit));
        copy_lanes(to, count, from, i, near, dims);
        count += lane_count(near);
        if (enough)
            certain += lane_count(near & lanes_at_most(furthest, splat(limit)) &
                                  lanes_at_most(splat(least), nearest));
    }
    list_end(kept, count, dims);
}

static inline bool list_points_equal(const struct point_list *list, int64_t a, int64_t b,
                                     int64_t dims)
{
    for (int64_t axis = 0; axis < dims; axis++)
        if (list->columns[axis * list->stride + a] != list->columns[axis * list->stride + b])
            return false;
    return true;
}

/* A point that occurs twice in a small sample, and so probably very often, or -1. */
static inline int64_t list_find_pile(const struct point_list *list, int64_t dims)
{
    enum { SAMPLES = 8 };
    int64_t step = list->count / SAMPLES;
    for (int64_t a = 1; a < SAMPLES; a++)
        for (int64_t b = 0; b < a; b++)
            if (list_points_equal(list, a * step, b * step, dims))
                return a * step;
    return -1;
}

/* Drops the copies of a point that come after the first `enough`. `point` is room for it. */
static inline void list_thin_pile(struct point_list *list, int64_t pile, int64_t enough,
                                  real *point, int64_t dims)
{
    for (int64_t axis = 0; axis < dims; axis++)
        point[axis] = list->columns[axis * list->stride + pile];
    int64_t count = 0;
    for (int64_t i = 0, copies = 0; i < list->count; i += LANES) {
        lane_set same = ALL_LANES, lanes = lanes_below(list->count - i);
        for (int64_t axis = 0; axis < dims; axis++)
            same &= lanes_of(load(list->columns + axis * list->stride + i) == point[axis]);
        lanes &= copies < enough ? ALL_LANES : ~same;
        copy_lanes(*list, count, *list, i, lanes, dims);
        count += lane_count(lanes);
        copies += lane_count(same);
    }
    list_end(list, count, dims);
}

#endif
