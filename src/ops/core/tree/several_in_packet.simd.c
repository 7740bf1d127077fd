#include "packet_walk.h"
#include "rough_lists.h"

enum { PARTS = PACKET_VECTORS / KEY_VECTORS, PART_LANES = (1 << KEY_LANES) - 1 };

/* Gives the next points of a leaf that may be of use, which are none only at its end. */
ALWAYS_INLINE struct span next_points(const struct node *leaf, int32_t from, unsigned blocks)
{
    int32_t end = leaf->begin + leaf->count;
    if (blocks == UINT32_MAX)
        return (struct span){from, (int32_t)smaller(end - from, MOST_APPENDED_SLOTS)};
    blocks >>= (uint32_t)(from - leaf->begin + BLOCK_POINTS - 1) / BLOCK_POINTS;
    if (!blocks)
        return (struct span){end, 0};
    from += __builtin_ctz(blocks) * BLOCK_POINTS;
    int32_t count = __builtin_ctz(~(blocks >> __builtin_ctz(blocks))) * BLOCK_POINTS;
    return (struct span){from, (int32_t)smaller(smaller(end - from, count), MOST_APPENDED_SLOTS)};
}

/* False if the slots ran out. */
ALWAYS_INLINE bool scan_leaf(struct rough_lists *lists, const struct vec3 *all_queries,
                             lane_set lanes, const struct forest *forest, const struct node *leaf,
                             enum metric metric)
{
    /* Other lanes may see this leaf another time, so for them every distance becomes NaN. */
    struct vec3 queries[KEY_VECTORS];
    UNROLLED_FOR (int v = 0; v < KEY_VECTORS; v++) {
        queries[v] = all_queries[v];
        queries[v].x = choose(mask_of(lanes_of_vector(lanes, v)), queries[v].x, splat(NAN));
    }
    unsigned blocks = forest->block_boxes ? blocks_in_reach(forest, leaf, queries, lists->bounds,
                                                            KEY_VECTORS, metric)
                                          : UINT32_MAX;
    for (struct span points = next_points(leaf, leaf->begin, blocks); points.count;
         points = next_points(leaf, points.begin + points.count, blocks)) {
        append_points(lists, queries, forest, points, metric);
        if (lists->used_slots - lists->merged_slots >= BLOCK_POINTS &&
            !VARIANT(merge_appended)(lists))
            return false;
    }
    return true;
}

/* Takes the lanes whose slots run out from the packet. */
ALWAYS_INLINE int walk(struct nearest *nearest, struct rough_lists *all_lists,
                       struct packet *packet, enum metric metric)
{
    struct space space = {{.dims = DIMS, .metric = metric}, PACKET_VECTORS};
    struct bounds bounds[PACKET_VECTORS];
    for (int v = 0; v < PACKET_VECTORS; v++)
        bounds[v] = (struct bounds){packet->limits[v], splat_int(NO_INDEX)};
    struct packet_walk state;
    struct visit *top = start_packet_walk(&state, nearest->root, packet->lanes, space);
    lane_set lanes = 0;
    for (const struct node *leaf;
         (leaf = next_packet_leaf(&state, &top, packet->queries, bounds, space, &lanes));) {
        for (ptrdiff_t part = 0; part < PARTS; part++) {
            struct rough_lists *lists = &all_lists[part];
            lane_set own = lanes >> part * KEY_LANES & PART_LANES;
            if (!own)
                continue;
            bool has_slots = scan_leaf(lists, packet->queries + part * KEY_VECTORS, own,
                                       nearest->forest, leaf, metric);
            if (!has_slots)
                packet->lanes &= ~((lane_set)PART_LANES << part * KEY_LANES);
            for (int v = 0; v < KEY_VECTORS; v++)
                bounds[part * KEY_VECTORS + v].distances = has_slots ? lists->bounds[v] : splat(-1);
        }
        if (o3l_poll_after(nearest->call, &nearest->work, leaf->count) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* For a lane beside a pile, or with distances beyond float32. */
static int search_alone(struct nearest *nearest, struct vec3 queries, int lane, real limit,
                        vec *distances, ivec *indices)
{
    struct vec3 query = {splat(queries.x[lane]), splat(queries.y[lane]), splat(queries.z[lane])};
    struct candidates found;
    if (VARIANT(candidates_allocate)(nearest->call, &found, nearest->k) ||
        VARIANT(nearest_of_one)(nearest, query, limit, &found))
        return O3L_FAILED;
    for (int64_t i = 0; i < nearest->k; i++) {
        distances[i][lane] = i < found.count ? found.distances[i] : INFINITY;
        indices[i][lane] = i < found.count ? found.indices[i] : NO_INDEX;
    }
    return O3L_OK;
}

int VARIANT(several_in_packet)(struct nearest *nearest, const struct packet *given, vec *distances,
                               ivec *indices)
{
    int64_t k = nearest->k, mark = o3l_mark(nearest->call);
    struct rough_lists *lists = o3l_scratch(nearest->call, PARTS, sizeof *lists);
    if (!lists)
        return O3L_FAILED;
    struct packet packet = *given;
    for (int v = 0; v < PACKET_VECTORS; v++)
        packet.limits[v] =
            choose(mask_of(lanes_of_vector(packet.lanes, v)), packet.limits[v], splat(-1));
    for (ptrdiff_t part = 0; part < PARTS; part++)
        start_rough_lists(&lists[part], (int)k, packet.limits + part * KEY_VECTORS, MOST_SLOTS);
    if (WITH_METRIC(nearest->metric, walk, nearest, lists, &packet))
        return O3L_FAILED;
    for (ptrdiff_t part = 0; part < PARTS; part++) {
        VARIANT(finish_rough_lists)(&lists[part], distances + part * KEY_VECTORS * k,
                                    indices + part * KEY_VECTORS * k);
        tighten_bounds(&lists[part]);
    }
    for (int v = 0; v < PACKET_VECTORS; v++) {
        vec bounds = lists[v / KEY_VECTORS].bounds[v % KEY_VECTORS];
        lane_set undone = lanes_of_vector(given->lanes & ~packet.lanes, v) |
                          lanes_of(bounds > MOST_RANKED_DISTANCE);
        for (; undone; undone &= undone - 1)
            if (search_alone(nearest, packet.queries[v], __builtin_ctz(undone),
                             bounds[__builtin_ctz(undone)], distances + v * k,
                             indices + v * k) != O3L_OK)
                return O3L_FAILED;
    }
    o3l_release(nearest->call, mark);
    return O3L_OK;
}
