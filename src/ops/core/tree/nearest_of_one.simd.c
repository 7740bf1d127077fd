/* One query alone. Candidates pile up unsorted, and are thinned out whenever there are many. Few
 * are then ranked by comparing all pairs. More take a bucket sort, in linear time unless their
 * distances crowd together. */
#include "nearest.h"

#include "blocks.h"

enum { CROWDED = 24, MOST_PROBES = 6, MOST_BY_PAIRS = 48, LEAST_SLACK = 8 };

struct neighbor {
    real distance;
    int32_t index;
};

struct visit {
    const struct node *node;
    real distance;
};

int VARIANT(candidates_allocate)(o3l_call *call, struct candidates *candidates, int64_t k)
{
    enum {
        ITEM_BYTES = sizeof(real) + sizeof(lane_int) + 2 * sizeof(struct neighbor) + sizeof(int32_t)
    };
    int64_t capacity = k + k / 2 + BLOCKED_LEAF_SIZE, room = capacity + 2 * (int64_t)LANES + 1;
    real *memory = o3l_scratch(call, room, ITEM_BYTES);
    if (!memory)
        return O3L_FAILED;
    *candidates = (struct candidates){.capacity = capacity, .distances = memory};
    candidates->indices = (lane_int *)(memory + room);
    candidates->sorted = (struct neighbor *)(candidates->indices + room);
    candidates->spare = candidates->sorted + room;
    candidates->buckets = (int32_t *)(candidates->spare + room);
    return O3L_OK;
}

ALWAYS_INLINE bool precedes(struct neighbor a, struct neighbor b)
{
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.index < b.index));
}

static int insertion_sort(struct nearest *nearest, struct neighbor *items, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        if (o3l_poll_step(nearest->call, i) != O3L_OK)
            return O3L_FAILED;
        struct neighbor item = items[i];
        int64_t place = i;
        for (; place > 0 && precedes(item, items[place - 1]); place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
    return O3L_OK;
}

static int merge_sort(struct nearest *nearest, struct neighbor *items, int64_t count,
                      struct neighbor *spare)
{
    if (count <= CROWDED)
        return insertion_sort(nearest, items, count);
    int64_t half = count / 2;
    if (merge_sort(nearest, items, half, spare) != O3L_OK ||
        merge_sort(nearest, items + half, count - half, spare) != O3L_OK)
        return O3L_FAILED;
    memcpy(spare, items, (size_t)half * sizeof *items);
    for (int64_t left = 0, right = half, out = 0; left < half; out++)
        items[out] =
            right < count && precedes(items[right], spare[left]) ? items[right++] : spare[left++];
    return o3l_poll_after(nearest->call, &nearest->work, count);
}

/* Buckets of equal width from the least finite distance to the greatest. */
struct buckets {
    real least, most, scale, last;
};

static struct buckets fit_buckets(real *distances, int64_t count)
{
    store(distances + count, splat(distances[0]));
    vec least = splat(INFINITY), most = splat(0);
    for (int64_t i = 0; i < count; i += LANES) {
        vec v = load(distances + i);
        least = minimum(least, v);
        most = maximum(most, choose(v < INFINITY, v, most));
    }
    /* The number of the last must be exact as a float. */
    real last = (real)(count < 1 << 24 ? count - 1 : 1 << 24);
    real scale = last / (highest(most) - lowest(least));
    return (struct buckets){lowest(least), highest(most), scale < INFINITY ? scale : 0, last};
}

ALWAYS_INLINE int32_t bucket_of(struct buckets buckets, real distance)
{
    real place = (distance - buckets.least) * buckets.scale;
    return (int32_t)(place < buckets.last ? place : buckets.last); /* NaN too goes last. */
}

static int sort_in_buckets(struct nearest *nearest, struct candidates *candidates)
{
    int64_t count = candidates->count;
    struct buckets buckets = fit_buckets(candidates->distances, count);
    int32_t *ends = candidates->buckets;
    struct neighbor *sorted = candidates->sorted;
    memset(ends, 0, (size_t)(count + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) {
        ends[bucket_of(buckets, candidates->distances[i]) + 1]++;
        if (o3l_poll_step(nearest->call, i) != O3L_OK)
            return O3L_FAILED;
    }
    int32_t fullest = ends[count];
    for (int32_t bucket = 1, total = 0; bucket < count; bucket++) {
        fullest = ends[bucket] > fullest ? ends[bucket] : fullest;
        ends[bucket] = total += ends[bucket];
    }
    for (int64_t i = 0; i < count; i++) {
        struct neighbor item = {candidates->distances[i], (int32_t)candidates->indices[i]};
        sorted[ends[bucket_of(buckets, item.distance)]++] = item;
        if (o3l_poll_step(nearest->call, i) != O3L_OK)
            return O3L_FAILED;
    }
    for (int64_t bucket = 0, begin = 0; fullest > CROWDED && begin < count; begin = ends[bucket++])
        if (ends[bucket] - begin > CROWDED &&
            merge_sort(nearest, sorted + begin, ends[bucket] - begin, candidates->spare) != O3L_OK)
            return O3L_FAILED;
    return insertion_sort(nearest, sorted, count);
}

/* The bits of distances sort as integers, and a higher index adds one, which decides a tie. */
static void sort_by_pairs(struct candidates *candidates)
{
    int64_t count = candidates->count;
    lane_int ranks[MOST_BY_PAIRS + 2 * MOST_LANES];
    for (int64_t first = 0; first < count; first += 2 * (int64_t)LANES) {
        uvec distances[2];
        ivec indices[2], below[2] = {0};
        UNROLLED_FOR (int64_t v = 0; v < 2; v++) {
            distances[v] = (uvec)load(candidates->distances + first + v * LANES);
            indices[v] = (ivec)load(candidates->indices + first + v * LANES) & NO_INDEX;
        }
        for (int64_t i = 0; i < count; i++)
            UNROLLED_FOR (int v = 0; v < 2; v++)
                below[v] -=
                    above((ivec)(distances[v] -
                                 (uvec)above(indices[v], splat_int(candidates->indices[i]))),
                          (ivec)splat(candidates->distances[i]));
        UNROLLED_FOR (int64_t v = 0; v < 2; v++)
            store(ranks + first + v * LANES, (vec)below[v]);
    }
    for (int64_t i = 0; i < count; i++)
        candidates->sorted[ranks[i]] =
            (struct neighbor){candidates->distances[i], (int32_t)candidates->indices[i]};
}

int VARIANT(keep_nearest)(struct nearest *nearest, struct candidates *candidates)
{
    if (candidates->count <= MOST_BY_PAIRS)
        sort_by_pairs(candidates);
    else if (sort_in_buckets(nearest, candidates) != O3L_OK)
        return O3L_FAILED;
    candidates->count = smaller(nearest->k, candidates->count);
    for (int64_t i = 0; i < candidates->count; i++) {
        candidates->distances[i] = candidates->sorted[i].distance;
        candidates->indices[i] = candidates->sorted[i].index;
    }
    return O3L_OK;
}

static int64_t count_up_to(const struct candidates *candidates, real limit)
{
    int64_t count = 0;
    for (int64_t i = 0; i < candidates->count; i += LANES)
        count += lane_count(lanes_at_most(load(candidates->distances + i), splat(limit)));
    return count;
}

/* Drops all candidates past a distance that leaves k and a few more, found by interpolation. False
 * if there is none to be found soon, as among ties. */
static bool discard_furthest(struct candidates *candidates, int64_t k, struct neighbor *bound)
{
    struct buckets range = fit_buckets(candidates->distances, candidates->count);
    store(candidates->distances + candidates->count, splat(NAN));
    real low = range.least, high = range.most, limit = 0;
    int64_t at_low = 0, at_high = candidates->count, kept = 0, slack = larger(k / 8, LEAST_SLACK),
            aim = k + slack / 2;
    for (int probe = 0; kept < k || kept > k + slack; probe++) {
        if (probe == MOST_PROBES)
            return false;
        limit = low + (high - low) * ((real)(aim - at_low) / (real)(at_high - at_low));
        kept = count_up_to(candidates, limit);
        *(kept < k ? &low : &high) = limit;
        *(kept < k ? &at_low : &at_high) = kept;
    }
    for (int64_t i = 0, to = 0; i < candidates->count; i += LANES) {
        vec distances = load(candidates->distances + i);
        lane_set near = lanes_at_most(distances, splat(limit));
        store_packed(candidates->indices + to, load(candidates->indices + i), near);
        store_packed(candidates->distances + to, distances, near);
        to += lane_count(near);
    }
    candidates->count = kept;
    *bound = (struct neighbor){limit, INT32_MAX};
    return true;
}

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

static int thin_out(struct nearest *nearest, struct candidates *candidates, struct neighbor *bound)
{
    if (discard_furthest(candidates, nearest->k, bound))
        return O3L_OK;
    if (VARIANT(keep_nearest)(nearest, candidates) != O3L_OK)
        return O3L_FAILED;
    *bound = candidates->sorted[nearest->k - 1];
    return O3L_OK;
}

ALWAYS_INLINE int scan_leaf(struct nearest *nearest, struct query query, const struct node *leaf,
                            struct candidates *candidates, struct neighbor *bound)
{
    const struct forest forest = *nearest->forest;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end;) {
        struct candidates found = *candidates;
        vec limit = splat(bound->distance);
        for (; i < end && found.count < found.capacity; i += LANES) {
            vec distances = distances_from(query, &forest, i);
            lane_set near = lanes_at_most(distances, limit) & lanes_below(end - i);
            store_packed(found.distances + found.count, distances, near);
            store_packed(found.indices + found.count, load(forest.indices + i), near);
            found.count += lane_count(near);
        }
        candidates->count = found.count;
        if (found.count > nearest->k + larger(nearest->k / 2, LEAST_SLACK) &&
            thin_out(nearest, candidates, bound) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

ALWAYS_INLINE struct visit measure_node(struct query query, const real *place,
                                        const struct node *node)
{
    return (struct visit){node, query.wide.axes
                                    ? wide_box_distance(query.wide, node->box)[0]
                                    : boxes_distance(query.wide.metric, place, node->box)};
}

ALWAYS_INLINE struct neighbor best_in(struct visit visit)
{
    return (struct neighbor){visit.distance, visit.node->lowest_index};
}

ALWAYS_INLINE int walk(struct nearest *nearest, struct query query, struct neighbor *bound,
                       struct candidates *candidates)
{
    real x = query.position.x[0], y = query.position.y[0], z = query.position.z[0];
    const real place[] = {x, y, z, x, y, z, 0};
    struct visit stack[TREE_MAX_DEPTH + 2], *top = stack;
    *top++ = (struct visit){nearest->root, 0};
    while (top > stack) {
        const struct node *node = (--top)->node;
        if (top->distance > bound->distance || !precedes(best_in(*top), *bound))
            continue;
        while (node && node->children) {
            struct visit a = measure_node(query, place, node->children);
            struct visit b = measure_node(query, place, second_child(node, query.wide.dims));
            bool a_first = precedes(best_in(a), best_in(b));
            top[a_first] = a;
            top[!a_first] = b;
            node = precedes(best_in(top[1]), *bound) ? top[1].node : NULL;
            top++;
        }
        if (!node)
            continue;
        if (nearest->k == 1)
            scan_for_one(nearest->forest, query, node, bound);
        else if (scan_leaf(nearest, query, node, candidates, bound) != O3L_OK)
            return O3L_FAILED;
        if (o3l_poll_after(nearest->call, &nearest->work, node->count * (query.wide.dims / DIMS)))
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(nearest_of_one)(struct nearest *nearest, struct vec3 query, real limit,
                            struct candidates *candidates)
{
    struct neighbor bound = {limit, NO_INDEX};
    struct wide_queries by_l1 = {.dims = DIMS, .metric = L1}, by_l2 = {.dims = DIMS, .metric = L2};
    candidates->count = 0;
    if (nearest->axes
            ? walk(nearest, (struct query){query, wide_queries_of(nearest)}, &bound, candidates)
        : nearest->metric == L1 ? walk(nearest, (struct query){query, by_l1}, &bound, candidates)
                                : walk(nearest, (struct query){query, by_l2}, &bound, candidates))
        return O3L_FAILED;
    if (nearest->k == 1) {
        candidates->count = bound.index != NO_INDEX;
        candidates->distances[0] = bound.distance;
        candidates->indices[0] = bound.index;
        return O3L_OK;
    }
    if (candidates->count > nearest->k + larger(nearest->k / 4, 2 * (int64_t)LEAST_SLACK))
        discard_furthest(candidates, nearest->k, &bound);
    return candidates->count ? VARIANT(keep_nearest)(nearest, candidates) : O3L_OK;
}
