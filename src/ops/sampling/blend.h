/* Weighted sums of a few nodes for each point, with channels first, and their transpose. */
#ifndef BLEND_H
#define BLEND_H

#include "core/simd/variants.h"

enum blend_layout {
    THREE_TOGETHER, /* indices and weights are (items, points, 3) */
    EIGHT_APART     /* they are (items, 8, points) */
};

struct blend {
    enum blend_layout layout;
    int64_t items, channels, points, nodes;
    const int32_t *indices;
    const void *weights;
    /* blend_nodes finds EIGHT_APART corners itself, from (items, 3, points) in a grid. */
    const void *coords;
    int32_t side;
    const void *from; /* (items, channels, nodes), or (items, channels, points) */
    void *to;         /* the other of the two; not empty */
};

typedef int blend_kernel(o3l_call *call, struct blend *blend);
/* to[point] = the sum of weight * from[index] */
DECLARE_VARIANTS(blend_kernel, blend_nodes);
/* to[node] = the sum of weight * from[point], wherever the index is that node */
DECLARE_VARIANTS(blend_kernel, spread_to_nodes);

/* to[point][k] = the sum over the channels of gradient[point] * from[index], for THREE_TOGETHER.
 * `gradient` is (items, channels, points), and `to` is shaped like the indices. */
typedef int weights_kernel(o3l_call *call, const struct blend *blend, const void *gradient);
DECLARE_VARIANTS(weights_kernel, find_weight_gradients);

/* The eight corners of the grid cell around each of `coords` (items, 3, points). */
typedef int corner_kernel(o3l_call *call, const o3l_array *coords, int32_t side, int32_t *indices,
                          void *weights);
DECLARE_VARIANTS(corner_kernel, find_corners);

#endif
