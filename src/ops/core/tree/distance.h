/* Distances in three dimensions, lane by lane. A box's distance goes through the same roundings as
 * a point's, and rounding is monotonic, so it bounds the points in the box exactly. */
#ifndef DISTANCE_H
#define DISTANCE_H

#include "metric.h"
#include "tree.h"

enum { DIMS = 3 };

struct vec3 {
    vec x, y, z;
};

ALWAYS_INLINE struct vec3 load_positions(const struct forest *forest, int64_t position)
{
    const real *x = forest->columns + position;
    return (struct vec3){load(x), load(x + forest->stride), load(x + 2 * forest->stride)};
}

ALWAYS_INLINE struct vec3 splat3(const real *x, int64_t stride)
{
    return (struct vec3){splat(x[0]), splat(x[stride]), splat(x[2 * stride])};
}

ALWAYS_INLINE vec length(enum metric metric, vec x, vec y, vec z)
{
    if (metric == L2)
        return x * x + y * y + z * z;
    if (metric == L1)
        return absolute(x) + absolute(y) + absolute(z);
    /* A NaN in x marks an idle lane, so it must reach the result. */
    vec others = maximum(absolute(y), absolute(z));
    return choose(others > absolute(x), others, absolute(x));
}

ALWAYS_INLINE vec distance(enum metric metric, struct vec3 a, struct vec3 b)
{
    return length(metric, a.x - b.x, a.y - b.y, a.z - b.z);
}

ALWAYS_INLINE vec gap(vec v, real low, real high)
{
    return v - minimum(maximum(v, splat(low)), splat(high));
}

/* To the nearest place in the box. */
ALWAYS_INLINE vec box_distance(enum metric metric, struct vec3 p, const real *box)
{
    return length(metric, gap(p.x, box[0], box[3]), gap(p.y, box[1], box[4]),
                  gap(p.z, box[2], box[5]));
}

/* To the furthest corner of the box. */
ALWAYS_INLINE vec box_reach(enum metric metric, struct vec3 p, const real *box)
{
    return length(metric, maximum(p.x - box[0], box[3] - p.x), maximum(p.y - box[1], box[4] - p.y),
                  maximum(p.z - box[2], box[5] - p.z));
}

/* Between the nearest places of two boxes. */
ALWAYS_INLINE real boxes_distance(enum metric metric, const real *a, const real *b)
{
    typedef real quad __attribute__((vector_size(4 * REAL_BYTES)));
    typedef lane_int quad_mask __attribute__((vector_size(4 * REAL_BYTES)));
    quad a_low, b_low, a_high, b_high;
    memcpy(&a_low, a, sizeof(quad));
    memcpy(&b_low, b, sizeof(quad));
    memcpy(&a_high, a + DIMS, sizeof(quad));
    memcpy(&b_high, b + DIMS, sizeof(quad));
    quad above = a_low - b_high, below = b_low - a_high;
    quad g = (quad)(((quad_mask)above & (above > 0)) | ((quad_mask)below & (below > 0)));
    if (metric == L2)
        g *= g;
    if (metric != LINF)
        return g[0] + g[1] + g[2];
    real larger = g[0] > g[1] ? g[0] : g[1];
    return larger > g[2] ? larger : g[2];
}

ALWAYS_INLINE ivec coincide(struct vec3 a, struct vec3 b)
{
    return (a.x == b.x) & (a.y == b.y) & (a.z == b.z);
}

#endif
