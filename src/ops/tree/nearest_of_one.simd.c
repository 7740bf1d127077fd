/* One query with a large k. Candidates pile up unsorted; whenever there are many, a bucket sort on
 * their distances keeps the k nearest. That is linear in k unless the distances crowd together. */
#include "nearest.h"

enum { CROWDED = 24 };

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
    int64_t capacity = k + k / 2 + LANES, room = capacity + LANES;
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

static void insertion_sort(struct neighbor *items, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        struct neighbor item = items[i];
        int64_t place = i;
        for (; place > 0 && precedes(item, items[place - 1]); place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

static int merge_sort(struct nearest *nearest, struct neighbor *items, int64_t count,
                      struct neighbor *spare)
{
    if (count <= CROWDED) {
        insertion_sort(items, count);
        return O3L_OK;
    }
    int64_t half = count / 2;
    if (merge_sort(nearest, items, half, spare) != O3L_OK ||
        merge_sort(nearest, items + half, count - half, spare) != O3L_OK)
        return O3L_FAILED;
    memcpy(spare, items, (size_t)half * sizeof *items);
    for (int64_t left = 0, right = half, out = 0; left < half; out++)
        items[out] =
            right < count && precedes(items[right], spare[left]) ? items[right++] : spare[left++];
    return note_work(nearest->call, &nearest->work, count);
}

/* Buckets of equal width from the least finite distance to the greatest. */
struct buckets {
    real least, scale, last;
};

static struct buckets plan_buckets(real *distances, int64_t count)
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
    return (struct buckets){lowest(least), last / (highest(most) - lowest(least)), last};
}

ALWAYS_INLINE int32_t bucket_of(struct buckets buckets, real distance)
{
    real place = (distance - buckets.least) * buckets.scale;
    return (int32_t)(place < buckets.last ? place : buckets.last); /* NaN too goes last. */
}

/* Keeps the k nearest, with the furthest of them last, and all in order if `in_order`. */
static int keep_nearest(struct nearest *nearest, struct candidates *candidates, bool in_order)
{
    int64_t count = candidates->count, k = nearest->k;
    struct buckets buckets = plan_buckets(candidates->distances, count);
    if (!(buckets.scale < INFINITY))
        buckets.scale = 0;
    int32_t *ends = candidates->buckets;
    struct neighbor *sorted = candidates->sorted;
    memset(ends, 0, (size_t)(count + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) {
        ends[bucket_of(buckets, candidates->distances[i]) + 1]++;
        if (note_work(nearest->call, &nearest->work, 1) != O3L_OK)
            return O3L_FAILED;
    }
    for (int64_t bucket = 1; bucket < count; bucket++)
        ends[bucket] += ends[bucket - 1];
    for (int64_t i = 0; i < count; i++) {
        struct neighbor item = {candidates->distances[i], (int32_t)candidates->indices[i]};
        sorted[ends[bucket_of(buckets, item.distance)]++] = item;
        if (note_work(nearest->call, &nearest->work, 1) != O3L_OK)
            return O3L_FAILED;
    }
    for (int64_t bucket = 0, begin = 0; begin < k; begin = ends[bucket++])
        if ((ends[bucket] >= k || (in_order && ends[bucket] - begin > 1)) &&
            (merge_sort(nearest, sorted + begin, ends[bucket] - begin, candidates->spare) ||
             note_work(nearest->call, &nearest->work, CROWDED)))
            return O3L_FAILED;
    for (int64_t i = 0; i < k; i++) {
        candidates->distances[i] = sorted[i].distance;
        candidates->indices[i] = sorted[i].index;
    }
    candidates->count = k;
    return O3L_OK;
}

static int scan_leaf(struct nearest *nearest, struct vec3 query, const struct node *leaf,
                     struct candidates *candidates, struct neighbor *bound)
{
    const struct forest *forest = nearest->forest;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end; i += LANES) {
        vec distances = distance(nearest->metric, query, load_positions(forest, i));
        lane_set near = lanes_at_most(distances, splat(bound->distance)) & lanes_below(end - i);
        store_packed(candidates->distances + candidates->count, distances, near);
        store_packed(candidates->indices + candidates->count, load(forest->indices + i), near);
        if ((candidates->count += lane_count(near)) < candidates->capacity)
            continue;
        if (keep_nearest(nearest, candidates, false) != O3L_OK)
            return O3L_FAILED;
        *bound = candidates->sorted[nearest->k - 1];
    }
    return note_work(nearest->call, &nearest->work, leaf->count);
}

ALWAYS_INLINE struct neighbor best_in(struct visit visit)
{
    return (struct neighbor){visit.distance, visit.node->lowest_index};
}

int VARIANT(nearest_of_one)(struct nearest *nearest, struct vec3 query,
                            struct candidates *candidates)
{
    struct neighbor bound = {INFINITY, INT32_MAX};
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
        struct visit a = {node->children, 0}, b = {second_child(node, DIMS), 0};
        a.distance = box_distance(nearest->metric, query, a.node->box)[0];
        b.distance = box_distance(nearest->metric, query, b.node->box)[0];
        bool a_first = precedes(best_in(a), best_in(b));
        top[a_first] = a;
        top[!a_first] = b;
        top += 2;
    }
    return keep_nearest(nearest, candidates, true);
}
