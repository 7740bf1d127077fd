#include "candidates.h"

enum { CROWDED = 24, MOST_PROBES = 6, MOST_BY_PAIRS = 48 };
enum { SPARE_CAPACITY = 128 }; /* so that most leaves are taken whole before any thinning */

int VARIANT(candidates_allocate)(o3l_call *call, struct candidates *candidates, int64_t k)
{
    enum {
        ITEM_BYTES = sizeof(real) + sizeof(lane_int) + 2 * sizeof(struct neighbor) + sizeof(int32_t)
    };
    int64_t capacity = k + k / 2 + (k > 1 ? SPARE_CAPACITY : LEAST_SLACK + 1),
            room = capacity + 2 * (int64_t)LANES + 1;
    real *memory = o3l_scratch(call, room, ITEM_BYTES);
    if (!memory)
        return O3L_FAILED;
    *candidates =
        (struct candidates){.call = call, .k = k, .capacity = capacity, .distances = memory};
    candidates->indices = (lane_int *)(memory + room);
    candidates->sorted = (struct neighbor *)(candidates->indices + room);
    candidates->spare = candidates->sorted + room;
    candidates->buckets = (int32_t *)(candidates->spare + room);
    return O3L_OK;
}

static int insertion_sort(struct candidates *candidates, struct neighbor *items, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        if (o3l_poll_step(candidates->call, i) != O3L_OK)
            return O3L_FAILED;
        struct neighbor item = items[i];
        int64_t place = i;
        for (; place > 0 && precedes(item, items[place - 1]); place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
    return O3L_OK;
}

static int merge_sort(struct candidates *candidates, struct neighbor *items, int64_t count,
                      struct neighbor *spare)
{
    if (count <= CROWDED)
        return insertion_sort(candidates, items, count);
    int64_t half = count / 2;
    if (merge_sort(candidates, items, half, spare) != O3L_OK ||
        merge_sort(candidates, items + half, count - half, spare) != O3L_OK)
        return O3L_FAILED;
    memcpy(spare, items, (size_t)half * sizeof *items);
    for (int64_t left = 0, right = half, out = 0; left < half; out++)
        items[out] =
            right < count && precedes(items[right], spare[left]) ? items[right++] : spare[left++];
    return o3l_poll_after(candidates->call, &candidates->work, count);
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

static int sort_in_buckets(struct candidates *candidates)
{
    int64_t count = candidates->count;
    struct buckets buckets = fit_buckets(candidates->distances, count);
    int32_t *ends = candidates->buckets;
    struct neighbor *sorted = candidates->sorted;
    memset(ends, 0, (size_t)(count + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) {
        ends[bucket_of(buckets, candidates->distances[i]) + 1]++;
        if (o3l_poll_step(candidates->call, i) != O3L_OK)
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
        if (o3l_poll_step(candidates->call, i) != O3L_OK)
            return O3L_FAILED;
    }
    for (int64_t bucket = 0, begin = 0; fullest > CROWDED && begin < count; begin = ends[bucket++])
        if (ends[bucket] - begin > CROWDED &&
            merge_sort(candidates, sorted + begin, ends[bucket] - begin, candidates->spare) !=
                O3L_OK)
            return O3L_FAILED;
    return insertion_sort(candidates, sorted, count);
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

static int sort_and_cut(struct candidates *candidates)
{
    if (candidates->count <= MOST_BY_PAIRS)
        sort_by_pairs(candidates);
    else if (sort_in_buckets(candidates) != O3L_OK)
        return O3L_FAILED;
    candidates->count = smaller(candidates->k, candidates->count);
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
static bool discard_furthest(struct candidates *candidates)
{
    int64_t k = candidates->k;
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
    candidates->bound = (struct neighbor){limit, NO_INDEX};
    return true;
}

int VARIANT(thin_out)(struct candidates *candidates)
{
    if (discard_furthest(candidates))
        return O3L_OK;
    if (sort_and_cut(candidates) != O3L_OK)
        return O3L_FAILED;
    candidates->bound = candidates->sorted[candidates->k - 1];
    return O3L_OK;
}

int VARIANT(keep_nearest)(struct candidates *candidates)
{
    if (candidates->count > candidates->k + larger(candidates->k / 4, 2 * (int64_t)LEAST_SLACK))
        discard_furthest(candidates);
    return sort_and_cut(candidates);
}
