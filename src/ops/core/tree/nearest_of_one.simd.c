/* One query alone walks the tree, its own side of each split first, with a vector of points at a
 * time. */
#include "nearest.h"

/* In three dimensions `axes` is a constant NULL, and the metric a constant. */
struct query {
    struct vec3 position;
    struct wide_queries wide;
};

ALWAYS_INLINE vec distances_from(struct query query, const struct forest *forest, int64_t position)
{
    return query.wide.axes
               ? wide_distances(query.wide, forest, position)
               : distance(query.wide.metric, query.position, load_positions(forest, position));
}

/* For k = 1, the bound is the result. */
ALWAYS_INLINE void scan_for_one(const struct forest *forest, struct query query,
                                const struct node *leaf, struct neighbor *bound)
{
    vec best = splat(bound->distance);
    ivec best_indices = splat_int(bound->index);
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end; i += LANES) {
        vec distances = distances_from(query, forest, i);
        ivec indices = (ivec)load(forest->indices + i);
        ivec is_better =
            first_lanes(smaller(end - i, LANES)) &
            ((distances < best) | ((distances == best) & above(best_indices, indices)));
        best = choose(is_better, distances, best);
        best_indices = (ivec)choose(is_better, (vec)indices, (vec)best_indices);
    }
    *bound = (struct neighbor){lowest(best), NO_INDEX};
    for (lane_set lanes = lanes_at_most(best, splat(bound->distance)); lanes; lanes &= lanes - 1)
        bound->index = (int32_t)smaller(bound->index, best_indices[__builtin_ctz(lanes)]);
}

ALWAYS_INLINE int scan_leaf(struct nearest *nearest, struct query query, const struct node *leaf,
                            struct candidates *candidates)
{
    const struct forest forest = *nearest->forest;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end;) {
        struct candidates found = *candidates;
        vec limit = splat(found.bound.distance);
        for (; i < end && found.count < found.capacity; i += LANES) {
            vec distances = distances_from(query, &forest, i);
            lane_set near = lanes_at_most(distances, limit) & lanes_below(end - i);
            store_packed(found.distances + found.count, distances, near);
            store_packed(found.indices + found.count, load(forest.indices + i), near);
            found.count += lane_count(near);
        }
        candidates->count = found.count;
        if (thin_out_if_due(candidates) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* The best that a point of the node could be. `place` is the query as a box. */
ALWAYS_INLINE struct neighbor best_in(struct query query, const real *place,
                                      const struct node *node)
{
    return (struct neighbor){query.wide.axes ? wide_box_distance(query.wide, node->box)[0]
                                             : boxes_distance(query.wide.metric, place, node->box),
                             node->lowest_index};
}

ALWAYS_INLINE int walk(struct nearest *nearest, struct query query, struct candidates *candidates)
{
    struct neighbor *bound = &candidates->bound;
    real x = query.position.x[0], y = query.position.y[0], z = query.position.z[0];
    const real place[] = {x, y, z, x, y, z, 0};
    int64_t dims = query.wide.dims;
    const struct node *stack[TREE_MAX_DEPTH + 2], **top = stack;
    *top++ = nearest->root;
    while (top > stack) {
        const struct node *node = *--top;
        struct neighbor best = best_in(query, place, node);
        if (best.distance > bound->distance || !precedes(best, *bound))
            continue;
        while (node->children) {
            const struct node *first = node->children, *second = second_child(node, dims);
            int64_t axis = node->split_axis;
            real at = query.wide.axes ? query_axis(query.wide, axis)[0] : place[axis];
            /* In a pile the lower indices come first, and rule out the others. */
            real edge = first->box[dims + axis], other_edge = second->box[axis];
            int64_t step =
                -(int64_t)((at < other_edge ? at : other_edge) > edge) & node_bytes(dims);
            *top++ = (const struct node *)((const char *)second - step);
            node = (const struct node *)((const char *)first + step);
        }
        if (!precedes(best_in(query, place, node), *bound))
            continue;
        if (candidates->k == 1)
            scan_for_one(nearest->forest, query, node, bound);
        else if (scan_leaf(nearest, query, node, candidates) != O3L_OK)
            return O3L_FAILED;
        if (o3l_poll_after(nearest->call, &nearest->work, node->count * (query.wide.dims / DIMS)))
            return O3L_FAILED;
    }
    return O3L_OK;
}

ALWAYS_INLINE int walk_in_space(struct nearest *nearest, struct vec3 query,
                                struct candidates *candidates, enum metric metric)
{
    return walk(nearest, (struct query){query, {.dims = DIMS, .metric = metric}}, candidates);
}

int VARIANT(nearest_of_one)(struct nearest *nearest, struct vec3 query, real limit,
                            struct candidates *candidates)
{
    start_candidates(candidates, limit);
    if (nearest->axes ? walk(nearest, (struct query){query, wide_queries_of(nearest)}, candidates)
                      : WITH_METRIC(nearest->metric, walk_in_space, nearest, query, candidates))
        return O3L_FAILED;
    if (candidates->k > 1)
        return VARIANT(keep_nearest)(candidates);
    candidates->count = candidates->bound.index != NO_INDEX;
    candidates->distances[0] = candidates->bound.distance;
    candidates->indices[0] = candidates->bound.index;
    return O3L_OK;
}
