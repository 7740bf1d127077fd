/* Finds the points inside boxes. A point that is not finite is in none. */
#ifndef INSIDE_H
#define INSIDE_H

#include "box.h"

/* Points and boxes come in the same number of items, each of the same size. */
struct scene {
    const o3l_array *points, *boxes;
    enum layout layout;
    int64_t item_count, points_per_item, boxes_per_item;
    int64_t most;  /* A box takes only so many points, those of lowest index. */
    double margin; /* Moves each face outward. */
    /* OpenPCDet's rule: the margin moves only the four sides, which are outside themselves, and a
     * box of height 0 still holds its plane. */
    bool open_sides;
};

/* The points of each box, ascending, and counted within their item. */
struct box_rows {
    int64_t *splits;        /* room for one more than the boxes */
    int32_t indices_result; /* The result that becomes `indices`. */
    o3l_array *indices;
};

typedef int list_kernel(o3l_call *call, const struct scene *scene, struct box_rows *rows);
DECLARE_VARIANTS(list_kernel, list_inside);

/* Sets for each point the lowest box of its item that holds it, or -1. */
typedef int owner_kernel(o3l_call *call, const struct scene *scene, int32_t *owners);
DECLARE_VARIANTS(owner_kernel, find_owners);

struct pooling {
    const o3l_array *features;
    o3l_array *pooled; /* Not empty. It has scene->most rows for each box. */
    int32_t *flags;
};

typedef int pool_kernel(o3l_call *call, const struct scene *scene, const struct pooling *pooling);
DECLARE_VARIANTS(pool_kernel, pool_inside);

#endif
