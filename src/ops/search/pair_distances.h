/* The distances of the pairs that a search has found, and their derivatives.
 *
 * A pair's distance is a function f of e, its point less its query. A direction moves the points
 * and the queries, and so e by some u. The five things to compute are
 *
 *     directions   for each pair          summed into both clouds, with a weight g for each pair
 *     none         f(e)                   g f'(e)
 *     u            f'(e) u                g f''(e) u
 *     u and v      v f''(e) u
 *
 * and each one's gradient is others of them. At e = 0 all derivatives are 0. */
#ifndef PAIR_DISTANCES_H
#define PAIR_DISTANCES_H

#include <open3dlike/op.h>

/* As in Open3D, L2 is squared. */
O3L_CHOICES(pair_metric, PAIR_L1, PAIR_L2, PAIR_LINF, PAIR_EUCLIDEAN);

/* Arrays like the points and the queries. */
struct direction {
    const o3l_array *points, *queries;
};

struct pairs {
    const o3l_array *points, *queries; /* The last axis has the coordinates. */
    const o3l_array *indices;          /* i32 or i64. One outside the points is no pair. */
    const o3l_array *row_splits;       /* NULL for rows of equal length */
    const o3l_array *radii; /* Each row is divided by its own, squared for L2. Or NULL. */
    int64_t items; /* If not 0, both clouds are so many equal items, each with its own indices. */
    enum pair_metric metric;
    int direction_count;
    struct direction directions[2];
};

/* The left column. It is 0 where there is no pair. */
int measure_pairs(o3l_call *call, const struct pairs *pairs, o3l_array *out);
/* The right column. */
int spread_pairs(o3l_call *call, const struct pairs *pairs, const o3l_array *weights,
                 o3l_array *to_points, o3l_array *to_queries);

#endif
