/* One query with a large k. Candidates pile up unsorted, and are thinned out whenever there are
 * many. A bucket sort orders the last few, in linear time unless their distances crowd together. */
#include "nearest.h"
#include "wide.h"

enum { CROWDED = 24, MOST_PROBES = 6 };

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
    int64_t capacity = k + k / 2 + LANES, room = capacity + 2 * (int64_t)LANES;
    *candidates = (struct candidates){
        .capacity = capacity,
        .distances = o3l_scratch(call, room, sizeof(real)),
        .indices = o3l_scratch(call, room, sizeof(lane_int)),
        .sorted = o3l_scratch(call, room, sizeof(struct neighbor)),
        .spare = o3l_scratch(call, room, sizeof(struct neighbor)),
        .buckets = o3l_scratch(call, room + 1, sizeof(int32_t)),
    };
    return candidates->distances && candidates->indices && candidates->sorted &&
                   candidates->spare && candidates->buckets
               ? O3L_OK
               : O3L_FAILED;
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

int VARIANT(keep_nearest)(struct nearest *nearest, struct candidates *candidates)
{
    int64_t count = candidates->count, k = nearest->k < count ? nearest->k : count;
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
    if (insertion_sort(nearest, sorted, count) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = 0; i < k; i++) {
        candidates->distances[i] = sorted[i].distance;
        candidates->indices[i] = sorted[i].index;
    }
    candidates->count = k;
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
    int64_t at_low = 0, at_high = candidates->count, kept = 0, slack = k / 8, aim = k + slack / 2;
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

static int scan_leaf(struct nearest *nearest, struct vec3 query, const struct node *leaf,
                     struct candidates *candidates, struct neighbor *bound)
{
    const struct forest *forest = nearest->forest;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end; i += LANES) {
        vec distances = nearest->axes ? wide_distances(wide_queries_of(nearest), forest, i)
                                      : distance(nearest->metric, query, load_positions(forest, i));
        lane_set near = lanes_at_most(distances, splat(bound->distance)) & lanes_below(end - i);
        store_packed(candidates->distances + candidates->count, distances, near);
        store_packed(candidates->indices + candidates->count, load(forest->indices + i), near);
        if ((candidates->count += lane_count(near)) < candidates->capacity ||
            discard_furthest(candidates, nearest->k, bound))
            continue;
        if (VARIANT(keep_nearest)(nearest, candidates) != O3L_OK)
            return O3L_FAILED;
        *bound = candidates->sorted[nearest->k - 1];
    }
    return o3l_poll_after(nearest->call, &nearest->work, leaf->count * (forest->dims / DIMS));
}

ALWAYS_INLINE struct visit measure_node(const struct nearest *nearest, struct vec3 query,
                                        const struct node *node)
{
    vec distance = nearest->axes ? wide_box_distance(wide_queries_of(nearest), node->box)
                                 : box_distance(nearest->metric, query, node->box);
    return (struct visit){node, distance[0]};
}

ALWAYS_INLINE struct neighbor best_in(struct visit visit)
{
    return (struct neighbor){visit.distance, visit.node->lowest_index};
}

int VARIANT(nearest_of_one)(struct nearest *nearest, struct vec3 query, real limit,
                            struct candidates *candidates)
{
    struct neighbor bound = {limit, INT32_MAX};
    struct visit stack[TREE_MAX_DEPTH + 2], *top = stack;
    *top++ = (struct visit){nearest->root, 0};
    candidates->count = 0;
    while (top > stack) {
        const struct node *node = (--top)->node;
        if (!precedes(best_in(*top), bound))
            continue;
        if (!node->children) {
            if (scan_leaf(nearest, query, node, candidates, &bound) != O3L_OK)
                return O3L_FAILED;
            continue;
        }
        struct visit a = measure_node(nearest, query, node->children);
        struct visit b = measure_node(nearest, query, second_child(node, nearest->forest->dims));
        bool a_first = precedes(best_in(a), best_in(b));
        top[a_first] = a;
        top[!a_first] = b;
        top += 2;
    }
    if (candidates->count > nearest->k + nearest->k / 4)
        discard_furthest(candidates, nearest->k, &bound);
    return candidates->count ? VARIANT(keep_nearest)(nearest, candidates) : O3L_OK;
}
