/* The k best candidates of one query in each lane, ranked roughly by keys of 32 bits, so that one
 * minimum and one maximum order two vectors of them, in float64 too.
 *
 *     31  30                              s  s-1       0
 *     | 0 | the distance as a float32, cut  |   slot    |        s is 9 or 10
 *
 * Every candidate keeps its true distance and its index in its slot. Keys that differ above the
 * slot are in the true order. Those that agree there are put in order at the end. */
#ifndef ROUGH_LISTS_H
#define ROUGH_LISTS_H

#include <stdatomic.h>

#include "blocks.h"
#include "nearest.h"
#include "networks.h"

typedef int32_t keys __attribute__((vector_size(VEC_BYTES)));
typedef float floats __attribute__((vector_size(VEC_BYTES)));
enum { KEY_LANES = VEC_BYTES / 4, KEY_VECTORS = KEY_LANES / LANES }; /* of reals, for one of keys */

enum { FEW_SLOTS = 1 << 9, MOST_SLOTS = 1 << 10, MOST_APPENDED_SLOTS = 32 };
enum { LEAST_NORMAL_KEY = 0x00800000, GREATEST_FINITE_KEY = 0x7f7fffff };

/* A lane whose bound ends beyond this has not been ranked. */
#define MOST_RANKED_DISTANCE ((real)0x1p127)

/* Of all ways to have a slot's number in every lane, a load is the cheapest. */
#define NUMBERS_4(first) (first), (first) + 1, (first) + 2, (first) + 3
#define NUMBERS_16(n) NUMBERS_4(n), NUMBERS_4((n) + 4), NUMBERS_4((n) + 8), NUMBERS_4((n) + 12)
#define NUMBERS_64(n)                                                                              \
    NUMBERS_16(n), NUMBERS_16((n) + 16), NUMBERS_16((n) + 32), NUMBERS_16((n) + 48)
#define NUMBERS_256(n)                                                                             \
    NUMBERS_64(n), NUMBERS_64((n) + 64), NUMBERS_64((n) + 128), NUMBERS_64((n) + 192)
static const int32_t slot_numbers[MOST_SLOTS] = {NUMBERS_256(0), NUMBERS_256(256), NUMBERS_256(512),
                                                 NUMBERS_256(768)};

struct rough_lists {
    keys best[MOST_K_IN_LANES];
    keys least_dropped, distance_mask;
    vec bounds[KEY_VECTORS]; /* No point is needed that is further away. */
    vec limits[KEY_VECTORS];
    int k, blocks, used_blocks, used_slots, merged_slots;
    int32_t slot_mask; /* It is also the slot of no point. */
    lane_int indices[MOST_SLOTS + MOST_LANES];
    vec distances[MOST_SLOTS][KEY_VECTORS];
};

ALWAYS_INLINE keys float_bits(const vec values[KEY_VECTORS])
{
    floats rounded;
    UNROLLED_FOR (int lane = 0; lane < KEY_LANES; lane++)
        rounded[lane] = (float)values[lane / LANES][lane % LANES];
    return REAL_BYTES == 4 ? (keys)values[0] : (keys)rounded;
}

/* The floats of one vector's lanes. */
ALWAYS_INLINE vec from_float_bits(keys bits, int v)
{
    vec values;
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
        values[lane] = ((floats)bits)[v * LANES + lane];
    return REAL_BYTES == 4 ? (vec)bits : values;
}

ALWAYS_INLINE void order_keys(keys *a, keys *b)
{
    keys x = *a, y = *b, change = (x > y) & (x ^ y);
    *a = HAS_UINT32_MINIMUM ? (keys)minimum_uint32((u32vec)x, (u32vec)y) : x ^ change;
    *b = HAS_UINT32_MINIMUM ? (keys)maximum_uint32((u32vec)x, (u32vec)y) : y ^ change;
}

ALWAYS_INLINE keys lower_keys(keys a, keys b)
{
    order_keys(&a, &b);
    return a;
}

ALWAYS_INLINE keys higher_keys(keys a, keys b)
{
    order_keys(&a, &b);
    return b;
}

ALWAYS_INLINE bool any_key(keys mask)
{
    if (REAL_BYTES == 4)
        return any_lane((ivec)mask);
    return any_lane((ivec)mask != 0);
}

ALWAYS_INLINE keys keys_of(const vec distances[KEY_VECTORS], keys slots, keys distance_mask)
{
    return (float_bits(distances) & distance_mask) | slots;
}

ALWAYS_INLINE void clear_rough_lists(struct rough_lists *lists)
{
    lists->used_blocks = lists->used_slots = lists->merged_slots = 0;
    lists->least_dropped = INT32_MAX + (keys){0};
}

ALWAYS_INLINE void start_rough_lists(struct rough_lists *lists, int k, const vec *limits, int slots)
{
    lists->k = k;
    lists->blocks = (k + BLOCK_POINTS - 1) / BLOCK_POINTS;
    clear_rough_lists(lists);
    lists->slot_mask = slots - 1;
    lists->distance_mask = (INT32_MAX & -slots) + (keys){0};
    for (int v = 0; v < KEY_VECTORS; v++)
        lists->bounds[v] = lists->limits[v] = limits[v];
}

ALWAYS_INLINE void copy_keys(keys *to, const keys *block)
{
    UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i++)
        to[i] = block[i];
}

/* Settles the block at `place`. The lower half is left in the block before it, since both halves
 * would not fit the registers. */
ALWAYS_INLINE void pass_down(keys *place, keys *carry)
{
    UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i++)
        order_keys(&place[i - BLOCK_POINTS], &carry[i]);
    SORT_BITONIC(carry, BLOCK_POINTS, order_keys);
    copy_keys(place, carry);
    atomic_signal_fence(memory_order_seq_cst); /* or the compiler keeps it, and spills */
}

/* Sorts a block of keys, and merges it bitonically from the far end of the lists. What is carried
 * on is always the start of a sorted block and then falling candidates, so it needs no sorting on
 * the way. */
ALWAYS_INLINE void merge_keys(struct rough_lists *lists, keys sorted[BLOCK_POINTS])
{
    SORT_EIGHT(sorted, order_keys);
    bool is_full = lists->used_blocks == lists->blocks;
    keys *place = lists->best + (ptrdiff_t)(lists->used_blocks - is_full) * BLOCK_POINTS;
    keys carry[BLOCK_POINTS], least = sorted[0];
    lists->used_blocks += !is_full;
    UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i++)
        carry[i] = sorted[BLOCK_POINTS - 1 - i];
    if (is_full) {
        keys least_dropped = lists->least_dropped;
        UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i++) {
            keys dropped = place[i];
            order_keys(&carry[i], &dropped);
            least_dropped = lower_keys(least_dropped, dropped);
        }
        lists->least_dropped = least_dropped;
    }
    if (place > lists->best) {
        pass_down(place, carry);
#pragma GCC unroll 1
        for (place -= BLOCK_POINTS; place > lists->best; place -= BLOCK_POINTS) {
            if (place > lists->best + 2 * (ptrdiff_t)BLOCK_POINTS && !any_key(place[-1] > least))
                break;
            copy_keys(carry, place);
            pass_down(place, carry);
        }
        copy_keys(carry, place);
    }
    SORT_BITONIC(carry, BLOCK_POINTS, order_keys);
    copy_keys(place, carry);
}

ALWAYS_INLINE void tighten_bounds(struct rough_lists *lists)
{
    if (lists->used_blocks < lists->blocks)
        return;
    keys last = higher_keys(lower_keys(lists->best[lists->k - 1], GREATEST_FINITE_KEY + (keys){0}),
                            LEAST_NORMAL_KEY + (keys){0});
    for (int v = 0; v < KEY_VECTORS; v++)
        lists->bounds[v] =
            minimum(from_float_bits((last | lists->slot_mask) + 1, v), lists->limits[v]);
}

/* Offers a block of points to all lanes. */
ALWAYS_INLINE void offer_block(struct rough_lists *lists, const struct vec3 *queries,
                               const struct forest *given, struct span block, enum metric metric)
{
    const struct forest forest = *given;
    real spare[MOST_LANES];
    const real *x = block_x(&forest, block, spare);
    int slot = lists->used_slots;
    keys distance_mask = lists->distance_mask;
    struct vec3 at[KEY_VECTORS];
    UNROLLED_FOR (int v = 0; v < KEY_VECTORS; v++)
        at[v] = queries[v];
    UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i += LANES)
        store(lists->indices + slot + i, load(forest.indices + block.begin + i));
    keys candidates[BLOCK_POINTS];
    UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i++) {
        struct vec3 point = block_point(&forest, block, x, i);
        vec distances[KEY_VECTORS];
        UNROLLED_FOR (int v = 0; v < KEY_VECTORS; v++)
            lists->distances[slot + i][v] = distances[v] = distance(metric, at[v], point);
        candidates[i] = keys_of(distances, slot_numbers[slot + i] + (keys){0}, distance_mask);
    }
    lists->used_slots = lists->merged_slots = slot + BLOCK_POINTS;
    merge_keys(lists, candidates);
}

/* The other way to offer points, for when most are of no use: up to MOST_APPENDED_SLOTS of them, of
 * which only those within some lane's bound take a slot. merge_appended must follow. */
ALWAYS_INLINE void append_points(struct rough_lists *lists, const struct vec3 *queries,
                                 const struct forest *forest, struct span points,
                                 enum metric metric)
{
    const real *x = forest->columns + points.begin;
    const lane_int *indices = forest->indices + points.begin;
    int64_t stride = forest->stride, slot = lists->used_slots;
    struct vec3 at[KEY_VECTORS];
    vec bounds[KEY_VECTORS];
    UNROLLED_FOR (int v = 0; v < KEY_VECTORS; v++) {
        at[v] = queries[v];
        bounds[v] = lists->bounds[v];
    }
    for (int64_t i = 0; i < points.count; i++) {
        struct vec3 point = splat3(x + i, stride);
        lane_set near = 0;
        lists->indices[slot] = indices[i];
        UNROLLED_FOR (int v = 0; v < KEY_VECTORS; v++) {
            vec distances = lists->distances[slot][v] = distance(metric, at[v], point);
            near |= lanes_at_most(distances, bounds[v]);
        }
        slot += near != 0;
    }
    lists->used_slots = (int)slot;
}

/* False if the slots have run out, as among many ties. */
bool VARIANT(merge_appended)(struct rough_lists *lists);

/* For each vector of lanes in turn, writes k vectors of each kind, in the true order. */
void VARIANT(finish_rough_lists)(struct rough_lists *lists, vec *distances, ivec *indices);

#endif
