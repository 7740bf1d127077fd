/* Each point of a leaf is offered to all lanes of a vector at once. */
#include "best_lists.h"
#include "blocks.h"
#include "packet_walk.h"

/* For k = 1, the bounds are the result. Indices ascend among these points, so the first of equals
 * wins. */
ALWAYS_INLINE void scan_for_one(struct bounds *bounds, const struct forest *forest,
                                struct span points, struct vec3 queries, enum metric metric)
{
    const real *x = forest->columns + points.begin;
    const lane_int *indices = forest->indices + points.begin;
    int64_t stride = forest->stride, count = points.count;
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

ALWAYS_INLINE void scan_leaf(struct bounds *bounds, const struct forest *forest,
                             const struct node *leaf, struct vec3 queries, enum metric metric)
{
    if (!forest->block_boxes) {
        scan_for_one(bounds, forest, (struct span){leaf->begin, leaf->count}, queries, metric);
        return;
    }
    unsigned blocks = blocks_in_reach(forest, leaf, &queries, &bounds->distances, 1, metric);
    for (; blocks; blocks &= blocks - 1)
        scan_for_one(bounds, forest, block_of(leaf, __builtin_ctz(blocks)), queries, metric);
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

ALWAYS_INLINE int walk(struct nearest *nearest, struct bounds *bounds, struct best_lists *lists,
                       const struct packet *packet, struct space space)
{
    struct packet_walk state;
    struct visit *top = start_packet_walk(&state, nearest->root, packet->lanes, space);
    lane_set lanes = 0;
    for (const struct node *leaf;
         (leaf = next_packet_leaf(&state, &top, packet->queries, bounds, space, &lanes));) {
        if (space.wide.axes)
            scan_wide_leaf(lists, nearest, leaf, lanes);
        else
            for (int v = 0; v < space.vectors; v++)
                if (lanes_of_vector(lanes, v))
                    scan_leaf(&bounds[v], nearest->forest, leaf, packet->queries[v],
                              space.wide.metric);
        nearest->leaves_seen++;
        if (o3l_poll_after(nearest->call, &nearest->work, leaf->count * (space.wide.dims / DIMS)))
            return O3L_FAILED;
    }
    return O3L_OK;
}

ALWAYS_INLINE int walk_for_one(struct nearest *nearest, struct bounds *bounds,
                               const struct packet *packet, enum metric metric)
{
    return walk(nearest, bounds, NULL, packet,
                (struct space){{.dims = DIMS, .metric = metric}, PACKET_VECTORS});
}

static int find_one(struct nearest *nearest, const struct packet *packet, vec *distances,
                    ivec *indices)
{
    struct bounds bounds[PACKET_VECTORS];
    for (int v = 0; v < PACKET_VECTORS; v++)
        bounds[v] = (struct bounds){
            choose(mask_of(lanes_of_vector(packet->lanes, v)), packet->limits[v], splat(-1)),
            splat_int(NO_INDEX)};
    if (WITH_METRIC(nearest->metric, walk_for_one, nearest, bounds, packet))
        return O3L_FAILED;
    for (int v = 0; v < PACKET_VECTORS; v++) {
        indices[v] = bounds[v].indices;
        distances[v] = choose(indices[v] == NO_INDEX, splat(INFINITY), bounds[v].distances);
    }
    return O3L_OK;
}

int VARIANT(nearest_in_packet)(struct nearest *nearest, const struct packet *packet, vec *distances,
                               ivec *indices)
{
    if (!nearest->axes)
        return nearest->k == 1 ? find_one(nearest, packet, distances, indices)
                               : VARIANT(several_in_packet)(nearest, packet, distances, indices);
    struct best_lists lists;
    VARIANT(lists_start)(&lists, (int)nearest->k, packet->limits[0], packet->lanes);
    if (walk(nearest, &lists.bounds, &lists, packet, (struct space){wide_queries_of(nearest), 1}))
        return O3L_FAILED;
    VARIANT(lists_finish)(&lists, distances, indices);
    return O3L_OK;
}
