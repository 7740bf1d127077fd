#include "rough_lists.h"

static void merge_slots(struct rough_lists *lists)
{
    int slot = lists->merged_slots;
    for (; slot + BLOCK_POINTS <= lists->used_slots; slot += BLOCK_POINTS) {
        keys candidates[BLOCK_POINTS];
        UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i++)
            candidates[i] = keys_of(lists->distances[slot + i], slot_numbers[slot + i] + (keys){0},
                                    lists->distance_mask);
        merge_keys(lists, candidates);
    }
    lists->merged_slots = slot;
}

/* Keeps the slots that some lane still needs, and starts again with those. */
static void free_slots(struct rough_lists *lists)
{
    int kept = 0;
    for (int slot = 0; slot < lists->used_slots; slot++) {
        lane_set near = 0;
        lists->indices[kept] = lists->indices[slot];
        for (int v = 0; v < KEY_VECTORS; v++) {
            lists->distances[kept][v] = lists->distances[slot][v];
            near |= lanes_at_most(lists->distances[slot][v], lists->bounds[v]);
        }
        kept += near != 0;
    }
    clear_rough_lists(lists);
    lists->used_slots = kept;
    merge_slots(lists);
}

bool VARIANT(merge_appended)(struct rough_lists *lists)
{
    merge_slots(lists);
    tighten_bounds(lists);
    if (lists->used_slots + MOST_APPENDED_SLOTS + BLOCK_POINTS <= lists->slot_mask)
        return true;
    free_slots(lists);
    return 4 * lists->used_slots <= 3 * lists->slot_mask;
}

/* Columns of true distances and indices, for one vector of lanes. */
struct columns {
    vec *distances;
    ivec *indices;
};

/* Leaves the nearer in `a`, or of equals the lower index, and gives the lanes that swapped. The
 * bits of distances sort as integers, and a higher index adds one, which decides a tie. */
ALWAYS_INLINE ivec order_exactly(vec *a, ivec *a_indices, vec *b, ivec *b_indices)
{
    vec x = *a, y = *b;
    ivec i = *a_indices, j = *b_indices, swaps = above((ivec)x - above(i, j), (ivec)y);
    *a = minimum(x, y);
    *b = maximum(x, y);
    *a_indices = i ^ (swaps & (i ^ j));
    *b_indices = j ^ (swaps & (i ^ j));
    return swaps;
}

/* An odd-even transposition sort, since nothing is far from its place. */
static void sort_columns(struct columns columns, int k)
{
    for (bool has_swapped = true; has_swapped;) {
        ivec swaps = {0};
        for (int start = 0; start < 2; start++) {
            swaps = (ivec){0};
            for (int i = start; i + 1 < k; i += 2)
                swaps |= order_exactly(&columns.distances[i], &columns.indices[i],
                                       &columns.distances[i + 1], &columns.indices[i + 1]);
        }
        has_swapped = any_lane(swaps);
    }
}

/* Offers the sorted columns those candidates that were left out, but whose keys agree with the
 * last one that was kept. */
static void settle_last_places(const struct rough_lists *lists, keys in_doubt,
                               struct columns columns)
{
    int k = lists->k, first = k - 1, count = 0;
    keys last = lists->best[k - 1], highest_alike = (last | lists->slot_mask) & in_doubt;
    while (first > 0 && any_key(((lists->best[first - 1] | lists->slot_mask) == highest_alike)))
        first--;
    int16_t slots[MOST_SLOTS];
    keys slot_keys = {0};
    for (int slot = 0; slot < lists->used_slots; slot++, slot_keys += 1) {
        keys own = keys_of(lists->distances[slot], slot_keys, lists->distance_mask);
        slots[count] = (int16_t)slot;
        count += any_key((own > last) & ~(own > highest_alike));
    }
    for (int i = 0; i < count; i++) {
        const vec *distances = lists->distances[slots[i]];
        keys own = keys_of(distances, slots[i] + (keys){0}, lists->distance_mask);
        keys is_left_out = (own > last) & ~(own > highest_alike) & GREATEST_FINITE_KEY;
        for (int v = 0; v < KEY_VECTORS; v++) {
            ivec is_offered = from_float_bits(is_left_out, v) > 0;
            vec offered = choose(is_offered, distances[v], splat(INFINITY));
            ivec index = (splat_int(lists->indices[slots[i]]) | ~is_offered) & NO_INDEX;
            for (int place = v * k + first; place < v * k + k; place++)
                order_exactly(&columns.distances[place], &columns.indices[place], &offered, &index);
        }
    }
}

ALWAYS_INLINE void look_up(const struct rough_lists *lists, struct columns columns)
{
    int64_t k = lists->k;
    const real *restrict stored = (const real *)lists->distances;
    const lane_int *restrict stored_indices = lists->indices;
    uint32_t slot_mask = (uint32_t)lists->slot_mask;
    for (int64_t place = 0; place < k; place++)
        UNROLLED_FOR (int64_t v = 0; v < KEY_VECTORS; v++) {
            vec distances;
            ivec indices;
            UNROLLED_FOR (int lane = 0; lane < LANES; lane++) {
                uint32_t key;
                memcpy(&key, (const uint32_t *)&lists->best[place] + v * LANES + lane, sizeof key);
                size_t slot = key & slot_mask;
                distances[lane] = stored[slot * KEY_LANES + v * LANES + lane];
                indices[lane] = stored_indices[slot];
            }
            columns.distances[v * k + place] = minimum(distances, splat(INFINITY));
            columns.indices[v * k + place] = indices;
        }
}

void VARIANT(finish_rough_lists)(struct rough_lists *lists, vec *distances, ivec *indices)
{
    struct columns columns = {distances, indices};
    if (lists->merged_slots < lists->used_slots) {
        for (; lists->used_slots % BLOCK_POINTS; lists->used_slots++) {
            for (int v = 0; v < KEY_VECTORS; v++)
                lists->distances[lists->used_slots][v] = splat(NAN);
            lists->indices[lists->used_slots] = NO_INDEX;
        }
        merge_slots(lists);
    }
    int k = lists->k;
    int32_t slot_mask = lists->slot_mask;
    for (int place = lists->used_blocks * BLOCK_POINTS; place < lists->blocks * BLOCK_POINTS;
         place++)
        lists->best[place] = INT32_MAX + (keys){0};
    for (int v = 0; v < KEY_VECTORS; v++)
        lists->distances[slot_mask][v] = splat(INFINITY);
    lists->indices[slot_mask] = NO_INDEX;
    look_up(lists, columns);

    /* The order of what is beyond the limit is of no account. */
    keys limits =
        lower_keys(float_bits(lists->limits) & INT32_MAX, GREATEST_FINITE_KEY + (keys){0});
    limits = (limits | slot_mask) & ~(float_bits(lists->limits) >> 31);
    keys agreeing = {0}, previous = lists->best[0] | slot_mask;
    for (int place = 1; place < k; place++) {
        keys rough = lists->best[place] | slot_mask;
        agreeing |= (rough == previous) & ~(rough > limits);
        previous = rough;
    }
    keys next = k % BLOCK_POINTS ? lists->best[k] : lists->least_dropped;
    keys in_doubt = ((next | slot_mask) == previous) & ~(previous > limits);
    if (any_key(agreeing))
        for (ptrdiff_t v = 0; v < KEY_VECTORS; v++)
            sort_columns((struct columns){columns.distances + v * k, columns.indices + v * k}, k);
    if (any_key(in_doubt))
        settle_last_places(lists, in_doubt, columns);
}
