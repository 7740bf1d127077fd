/* Packet traversal: one query in each lane of a few vectors, and all walk the tree together, nearer
 * child first. */
#ifndef PACKET_WALK_H
#define PACKET_WALK_H

#include "nearest.h"

enum {
    /* In a node up to this size, visiting the children in the wrong order wastes little. */
    SMALL_NODE = 128,
    /* With more axes, lanes that diverge end up scanning the same leaves one after another. */
    MOST_DIMS_TO_DIVERGE = 4
};

struct visit {
    vec distances[PACKET_VECTORS];
    const struct node *node;
    lane_set lanes;
};

/* In three dimensions `axes` is a constant NULL, and all else is constant too. */
struct space {
    struct wide_queries wide;
    int vectors;
};

ALWAYS_INLINE lane_set lanes_of_vector(lane_set lanes, int v)
{
    return lanes >> v * LANES & ALL_LANES;
}

struct packet_walk {
    struct visit stack[2 * TREE_MAX_DEPTH + 2];
};

/* Also leaves out the lanes for which the node can only tie, with higher indices. */
ALWAYS_INLINE lane_set lanes_in_reach(const struct bounds *bounds, const struct visit *visit,
                                      int vectors)
{
    lane_set near = 0, inside = 0;
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        near |= lanes_at_most(visit->distances[v], bounds[v].distances) << v * LANES;
        inside |= lanes_at_most(bounds[v].distances, visit->distances[v]) << v * LANES;
    }
    near &= visit->lanes;
    if (__builtin_expect((near & inside) != 0, 0))
        for (int v = 0; v < vectors; v++)
            near &=
                ~(inside & lanes_of(above(splat_int(visit->node->lowest_index), bounds[v].indices))
                               << v * LANES);
    return near;
}

ALWAYS_INLINE void measure_node(struct visit *visit, const struct bounds *bounds,
                                const struct node *node, const struct vec3 *queries, lane_set lanes,
                                struct space space)
{
    lane_set near = 0;
    UNROLLED_FOR (int v = 0; v < space.vectors; v++) {
        visit->distances[v] = space.wide.axes
                                  ? wide_box_distance(space.wide, node->box)
                                  : box_distance(space.wide.metric, queries[v], node->box);
        near |= lanes_at_most(visit->distances[v], bounds[v].distances) << v * LANES;
    }
    visit->node = node;
    visit->lanes = lanes & near;
}

ALWAYS_INLINE lane_set lanes_as_near(const struct visit *a, const struct visit *b, int vectors)
{
    lane_set lanes = 0;
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        lanes |= lanes_at_most(a->distances[v], b->distances[v]) << v * LANES;
    return lanes;
}

ALWAYS_INLINE struct visit *push(struct visit *top, const struct visit *visit, lane_set lanes,
                                 int vectors)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        top->distances[v] = visit->distances[v];
    top->node = visit->node;
    top->lanes = lanes;
    return top + (lanes != 0);
}

/* Gives the top of the stack. */
ALWAYS_INLINE struct visit *start_packet_walk(struct packet_walk *walk, const struct node *root,
                                              lane_set lanes, struct space space)
{
    return push(walk->stack, &(struct visit){.node = root}, lanes, space.vectors);
}

/* Moves on to the next leaf that some lanes may have a use for, or to NULL. Lanes that diverge see
 * a leaf at different times, and each at most once. */
ALWAYS_INLINE const struct node *next_packet_leaf(const struct packet_walk *walk,
                                                  struct visit **stack_top,
                                                  const struct vec3 *queries,
                                                  const struct bounds *bounds, struct space space,
                                                  lane_set *leaf_lanes)
{
    int vectors = space.vectors;
    struct visit *top = *stack_top, a, b;
    while (top > walk->stack) {
        const struct node *node = (--top)->node;
        lane_set lanes = lanes_in_reach(bounds, top, vectors);
        while (lanes && node->children) {
            measure_node(&a, bounds, node->children, queries, lanes, space);
            measure_node(&b, bounds, second_child(node, space.wide.dims), queries, lanes, space);
            lane_set both = a.lanes & b.lanes;
            /* Between equals, the lower indices come first, and rule out the others. */
            lane_set b_first = both & (b.node->lowest_index < a.node->lowest_index
                                           ? lanes_as_near(&b, &a, vectors)
                                           : ~lanes_as_near(&a, &b, vectors));
            if (b_first && b_first != both && node->count > SMALL_NODE &&
                space.wide.dims <= MOST_DIMS_TO_DIVERGE) {
                top = push(top, &a, b_first, vectors);
                a.lanes &= ~b_first;
            } else if (!a.lanes || 2 * __builtin_popcount(b_first) > __builtin_popcount(both)) {
                top = push(top, &a, a.lanes, vectors);
                node = b.node;
                lanes = b.lanes;
                continue;
            }
            top = push(top, &b, b.lanes, vectors);
            node = a.node;
            lanes = a.lanes;
        }
        if (lanes) {
            *stack_top = top;
            *leaf_lanes = lanes;
            return node;
        }
    }
    return NULL;
}

#endif
