/* The connected components of the core points in a forest, by positions. For *.simd.c files. */
#ifndef COMPONENTS_H
#define COMPONENTS_H

#include "leaves.h"

/* What a node holds, if not the position of a core point that is connected to all its others. */
enum { NO_CORES = -1, SEVERAL_COMPONENTS = -2 };

struct components {
    const struct forest *forest;
    enum metric metric;
    real limit; /* the radius, which for L2 is squared */
    const bool *is_core;

    /* Set by link_cores: */
    int32_t *parents; /* Union-find. A root is the point of its component with the lowest row. */
    leaf_set *parts;  /* For a core point: those of its leaf that it reaches within the leaf. */
    leaf_set *leaf_cores; /* at each leaf's first position */
    int32_t *summaries;   /* at the first position of each inner node's second child */
};

int VARIANT(link_cores)(o3l_call *call, struct components *components);

ALWAYS_INLINE int32_t summary_of(const struct components *components, const struct node *node,
                                 int64_t dims)
{
    if (node->children)
        return components->summaries[second_child(node, dims)->begin];
    leaf_set cores = components->leaf_cores[node->begin];
    if (!cores)
        return NO_CORES;
    int32_t first = node->begin + __builtin_ctz(cores);
    return components->parts[first] == cores ? first : SEVERAL_COMPONENTS;
}

/* The points of a leaf that are within the radius of the point at `position`. May set more bits
 * than the leaf has points. */
ALWAYS_INLINE leaf_set near_point(const struct components *components, const struct node *leaf,
                                  int64_t position, int64_t dims, enum metric metric)
{
    leaf_set near = 0;
    for (int64_t i = 0; i < leaf->count; i += LANES)
        near |= lanes_at_most(wide_point_distance(
                                  lanes_from(components->forest, leaf->begin + i, dims, metric),
                                  components->forest, position),
                              splat(components->limit))
                << i;
    return near;
}

/* The same for the nearest place in a node's box. */
ALWAYS_INLINE leaf_set near_node(const struct components *components, const struct node *leaf,
                                 const struct node *node, int64_t dims, enum metric metric)
{
    leaf_set near = 0;
    for (int64_t i = 0; i < leaf->count; i += LANES)
        near |= lanes_at_most(
                    wide_box_distance(lanes_from(components->forest, leaf->begin + i, dims, metric),
                                      node->box),
                    splat(components->limit))
                << i;
    return near;
}

ALWAYS_INLINE bool nodes_are_near(const struct components *components, const struct node *a,
                                  const struct node *b, int64_t dims, enum metric metric)
{
    if (dims == DIMS)
        return boxes_distance(metric, a->box, b->box) <= components->limit;
    real sum = 0;
    for (int64_t axis = 0; axis < dims; axis++) {
        real above = a->box[axis] - b->box[dims + axis], below = b->box[axis] - a->box[dims + axis];
        real apart = above > 0 ? above : below > 0 ? below : 0;
        sum = add_step(metric, sum, apart);
    }
    return sum <= components->limit;
}

#endif
