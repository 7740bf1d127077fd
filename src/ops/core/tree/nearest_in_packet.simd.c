/* Packet traversal: one query in each lane of a few vectors, and all walk the tree together, nearer
 * child first. Each point of a leaf is offered to all lanes of a vector at once. */
#include "best_lists.h"

enum {
    /* In a node up to this size, visiting the children in the wrong order wastes little. */
    SMALL_NODE = 128,
    /* With more axes, lanes that diverge end up scanning the same leaves one after another. */
    MOST_DIMS_TO_DIVERGE = 4,
    /* Beyond this, the candidates seldom fit in the places that a short rank can name. */
    MOST_K_FOR_SHORT_RANKS = 66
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

/* For k = 1, the bounds are the result. Indices ascend in a leaf, so there the first of equals
 * wins. */
ALWAYS_INLINE void scan_for_one(struct bounds *bounds, const struct forest *forest,
                                const struct node *leaf, struct vec3 queries, enum metric metric)
{
    const real *x = forest->columns + leaf->begin;
    const lane_int *indices = forest->indices + leaf->begin;
    int64_t stride = forest->stride, count = leaf->count;
    vec best = splat(INFINITY);
    ivec index = splat_int(indices[0]);
    for (int64_t i = 0; i < count; i++) {
        vec distances = distance(metric, queries, splat3(x + i, stride));
        index = (ivec)choose(distances < best, (vec)splat_int(indices[i]), (vec)index);
        best = minimum(distances, best);
    }
    ivec is_better =
        (best < bounds->distances) | ((best == bounds->distances) & above(bounds->indices, index));
    bounds->indices = (ivec)choose(is_better, (vec)index, (vec)bounds->indices);
    bounds->distances = minimum(best, bounds->distances);
}

/* Offers points to `vectors` lists at once, which then share the loads and the loop's end. */
ALWAYS_INLINE void scan_for_lists(struct best_lists *lists, const struct vec3 *queries,
                                  lane_set lanes, int vectors, const struct forest *forest,
                                  struct span points, enum metric metric)
{
    const real *x = forest->columns + points.begin;
    const lane_int *indices = forest->indices + points.begin;
    int64_t stride = forest->stride, pending[PACKET_VECTORS];
    struct vec3 at[PACKET_VECTORS];
    vec bounds[PACKET_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        /* Other lanes may see this leaf another time, so for them every distance becomes NaN. */
        at[v] = queries[v];
        at[v].x = choose(mask_of(lanes_of_vector(lanes, v)), at[v].x, splat(NAN));
        bounds[v] = lists[v].bounds.distances;
        pending[v] = lists[v].pending;
    }
    for (int64_t i = 0; i < points.count; i++) {
        struct vec3 point = splat3(x + i, stride);
        lane_uint index = (lane_uint)indices[i];
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vec distances = distance(metric, at[v], point);
            lists[v].pending_distances[pending[v]] = distances;
            lists[v].pending_indices[pending[v]] = index;
            pending[v] += lanes_at_most(distances, bounds[v]) != 0;
        }
    }
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        lists[v].pending = (int)pending[v];
}

ALWAYS_INLINE void scan_leaf(const struct nearest *nearest, struct best_lists *lists,
                             const struct packet *packet, const struct node *leaf, lane_set lanes,
                             struct space space)
{
    enum metric metric = space.wide.metric;
    if (nearest->k == 1) {
        for (int v = 0; v < space.vectors; v++)
            if (lanes_of_vector(lanes, v))
                scan_for_one(&lists[v].bounds, nearest->forest, leaf, packet->queries[v], metric);
        return;
    }
    for (int32_t first = leaf->begin, end = first + leaf->count; first < end;
         first += MOST_APPENDED) {
        struct span points = {first, end - first < MOST_APPENDED ? end - first : MOST_APPENDED};
        for (int v = 0; v < space.vectors; v += 2) {
            bool has_first = lanes_of_vector(lanes, v);
            bool has_second =
                PACKET_VECTORS > 1 && space.vectors > 1 && lanes_of_vector(lanes, v + 1);
            int from = v + !has_first;
            if (has_first && has_second)
                scan_for_lists(lists + v, packet->queries + v, lanes >> v * LANES, 2,
                               nearest->forest, points, metric);
            else if (has_first || has_second)
                scan_for_lists(lists + from, packet->queries + from, lanes >> from * LANES, 1,
                               nearest->forest, points, metric);
        }
        for (int v = 0; v < space.vectors; v++)
            merge_if_due(&lists[v]);
    }
}

static void scan_wide_leaf(struct best_lists *lists, const struct nearest *nearest,
                           const struct node *leaf, lane_set lanes)
{
    ivec active = mask_of(lanes);
    for (int64_t first = leaf->begin, end = first + leaf->count; first < end; first += WIDE_BLOCK) {
        vec distances[WIDE_BLOCK], bound = lists->bounds.distances;
        wide_block_distances(wide_queries_of(nearest), nearest->forest, first, distances);
        lane_set wanted = 0;
        UNROLLED_FOR (int i = 0; i < WIDE_BLOCK; i++)
            wanted |= lanes_at_most(distances[i], bound);
        if (!(wanted & lanes))
            continue;
        for (int64_t i = 0; i < WIDE_BLOCK && first + i < end; i++) {
            lists->pending_distances[lists->pending] = choose(active, distances[i], splat(NAN));
            lists->pending_indices[lists->pending] = (lane_uint)nearest->forest->indices[first + i];
            lists->pending += (lanes_at_most(distances[i], bound) & lanes) != 0;
        }
        merge_if_due(lists);
    }
}

/* Also leaves out the lanes for which the node can only tie, with higher indices. */
ALWAYS_INLINE lane_set lanes_in_reach(const struct best_lists *lists, const struct visit *visit,
                                      int vectors)
{
    lane_set near = 0, inside = 0;
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        near |= lanes_at_most(visit->distances[v], lists[v].bounds.distances) << v * LANES;
        inside |= lanes_at_most(lists[v].bounds.distances, visit->distances[v]) << v * LANES;
    }
    near &= visit->lanes;
    if (__builtin_expect((near & inside) != 0, 0))
        for (int v = 0; v < vectors; v++)
            near &= ~(inside &
                      lanes_of(above(splat_int(visit->node->lowest_index), lists[v].bounds.indices))
                          << v * LANES);
    return near;
}

ALWAYS_INLINE void measure_node(struct visit *visit, const struct best_lists *lists,
                                const struct node *node, const struct packet *packet,
                                lane_set lanes, struct space space)
{
    lane_set near = 0;
    UNROLLED_FOR (int v = 0; v < space.vectors; v++) {
        visit->distances[v] = space.wide.axes
                                  ? wide_box_distance(space.wide, node->box)
                                  : box_distance(space.wide.metric, packet->queries[v], node->box);
        near |= lanes_at_most(visit->distances[v], lists[v].bounds.distances) << v * LANES;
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

ALWAYS_INLINE int walk(struct nearest *nearest, struct best_lists *lists,
                       const struct packet *packet, struct space space)
{
    int vectors = space.vectors;
    struct visit stack[2 * TREE_MAX_DEPTH + 2], *top = stack, a, b;
    top = push(top, &(struct visit){.node = nearest->root}, packet->lanes, vectors);
    while (top > stack) {
        const struct node *node = (--top)->node;
        lane_set lanes = lanes_in_reach(lists, top, vectors);
        while (lanes && node->children) {
            measure_node(&a, lists, node->children, packet, lanes, space);
            measure_node(&b, lists, second_child(node, space.wide.dims), packet, lanes, space);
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
        if (!lanes)
            continue;
        if (space.wide.axes)
            scan_wide_leaf(lists, nearest, node, lanes);
        else
            scan_leaf(nearest, lists, packet, node, lanes, space);
        nearest->leaves_seen++;
        if (o3l_poll_after(nearest->call, &nearest->work, node->count * (space.wide.dims / DIMS)))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int walk_in_space(struct nearest *nearest, struct best_lists *lists,
                         const struct packet *packet)
{
    if (nearest->axes)
        return walk(nearest, lists, packet, (struct space){wide_queries_of(nearest), 1});
    if (nearest->metric == L1)
        return walk(nearest, lists, packet, (struct space){{NULL, DIMS, L1}, PACKET_VECTORS});
    if (PACKET_VECTORS > 1 && packet->lanes <= ALL_LANES)
        return walk(nearest, lists, packet, (struct space){{NULL, DIMS, L2}, 1});
    return walk(nearest, lists, packet, (struct space){{NULL, DIMS, L2}, PACKET_VECTORS});
}

static int find_one(struct nearest *nearest, struct best_lists *lists, const struct packet *packet,
                    vec *distances, ivec *indices)
{
    for (int v = 0; v < PACKET_VECTORS; v++)
        lists[v].bounds = (struct bounds){packet->limits[v], splat_int(NO_INDEX)};
    if (walk_in_space(nearest, lists, packet) != O3L_OK)
        return O3L_FAILED;
    for (int v = 0; v < PACKET_VECTORS; v++) {
        indices[v] = lists[v].bounds.indices;
        distances[v] = choose(indices[v] == NO_INDEX, splat(INFINITY), lists[v].bounds.distances);
    }
    return O3L_OK;
}

int VARIANT(nearest_in_packet)(struct nearest *nearest, const struct packet *packet, vec *distances,
                               ivec *indices)
{
    struct best_lists lists[PACKET_VECTORS];
    int64_t k = nearest->k;
    if (k == 1 && !nearest->axes)
        return find_one(nearest, lists, packet, distances, indices);
    /* Data with many ties, such as a lattice, gives up on short ranks after a few packets. */
    bool is_short = HAS_SHORT_RANKS && k >= LEAST_K_IN_ROWS && k <= MOST_K_FOR_SHORT_RANKS &&
                    nearest->short_failures < 4;
    for (int v = 0; v < PACKET_VECTORS; v++)
        VARIANT(lists_start)(&lists[v], (int)k, packet->limits[v],
                             lanes_of_vector(packet->lanes, v), is_short);
    if (walk_in_space(nearest, lists, packet) != O3L_OK)
        return O3L_FAILED;
    for (int v = 0; v < PACKET_VECTORS; v++, distances += k, indices += k) {
        if (lists[v].lanes && k >= LEAST_K_IN_ROWS)
            VARIANT(lists_finish_in_rows)(&lists[v], (real *)distances, (lane_int *)indices);
        else if (lists[v].lanes)
            VARIANT(lists_finish)(&lists[v], distances, indices);
        nearest->short_failures += is_short != lists[v].is_short;
    }
    return O3L_OK;
}
