#include "within.h"

enum {
    /* A node up to this size is scanned sooner than it is searched. */
    WHOLE_NODE = 48,
    /* The group's box decides until this many points have passed. Then the box may be mostly empty
     * or the radii unequal, and each query gets its say. */
    CHEAP_POINTS = 768,
    MOST_STEPS = 1024
};

ALWAYS_INLINE bool box_is_near(const struct group *group, const struct node *node,
                               enum metric metric)
{
    return boxes_distance(metric, group->box, node->box) <= group->widest_limit;
}

/* Whether the node is done with: each query takes none of its points, or takes all and has counted
 * them. This keeps the count of an exploding result, and a pile of ignored duplicates, from taking
 * quadratic time. */
ALWAYS_INLINE bool is_all_or_nothing(struct walk *walk, const struct group *group,
                                     const struct node *node, enum metric metric)
{
    lane_set take_all = 0;
    for (int v = 0; v * LANES < group->count; v++) {
        struct vec3 queries = group->queries[v];
        lane_set some = lanes_at_most(box_distance(metric, queries, node->box), group->limits[v]);
        lane_set all = 0;
        if (some && walk->counts)
            all = lanes_at_most(box_reach(metric, queries, node->box), group->limits[v]);
        if (some && group->ignore_coincident) {
            all &= ~lanes_at_most(box_distance(LINF, queries, node->box), splat(0));
            some &= ~lanes_at_most(box_reach(LINF, queries, node->box), splat(0));
        }
        if (some & ~all)
            return false;
        take_all |= all << v * LANES;
    }
    for (; take_all && walk->counts; take_all &= take_all - 1) {
        walk->counts[__builtin_ctz(take_all)] += node->count;
        walk->has_counted = true;
    }
    return true;
}

ALWAYS_INLINE int walk_by(struct walk *walk, const struct group *group, struct span *spans,
                          int room, enum metric metric)
{
    const struct node **top = walk->stack + walk->height;
    int64_t seen = walk->points_seen, count = 0;
    struct span last = {-1, 0};
    for (int steps = 0; top > walk->stack && count < room && steps < MOST_STEPS; steps++) {
        const struct node *node = *--top;
        if (seen > CHEAP_POINTS && is_all_or_nothing(walk, group, node, metric))
            continue;
        if (node->count > WHOLE_NODE && node->children) {
            const struct node *first = node->children, *second = second_child(node, DIMS);
            *top = second;
            top += box_is_near(group, second, metric);
            *top = first;
            top += box_is_near(group, first, metric);
            continue;
        }
        bool continues = node->begin == last.begin + last.count;
        last = (struct span){continues ? last.begin : node->begin,
                             (continues ? last.count : 0) + node->count};
        count += !continues;
        spans[count - 1] = last;
        seen += node->count;
    }
    walk->height = (int)(top - walk->stack);
    walk->points_seen = seen;
    return (int)count;
}

int VARIANT(walk_next)(struct walk *walk, const struct group *group, struct span *spans, int room)
{
    return group->metric == L2   ? walk_by(walk, group, spans, room, L2)
           : group->metric == L1 ? walk_by(walk, group, spans, room, L1)
                                 : walk_by(walk, group, spans, room, LINF);
}
