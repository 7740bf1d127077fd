/* Finds the points inside boxes. */
#ifndef INSIDE_H
#define INSIDE_H

#include "box.h"

/* Points and boxes come in the same number of items, each of the same size. */
struct scene {
    const o3l_array *points, *boxes;
    enum layout layout;
    int64_t item_count, points_an_item, boxes_an_item;
};

typedef int scene_kernel(o3l_call *call, const struct scene *scene);
/* Makes the results of points_in_boxes, for one item. */
DECLARE_VARIANTS(scene_kernel, list_inside);

struct pooling {
    const o3l_array *features;
    o3l_array *pooled; /* Not empty. */
    int32_t *flags;
};

typedef int pool_kernel(o3l_call *call, const struct scene *scene, const struct pooling *pooling);
DECLARE_VARIANTS(pool_kernel, pool_inside);

#endif
