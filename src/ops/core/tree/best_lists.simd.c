#include "best_lists.h"

#include <stdatomic.h>

#include "core/simd/transpose.h"

/* Up to this count, inserting one candidate at a time beats merging blocks. */
enum { MOST_K_BY_INSERTION = BLOCK / 2 };
enum { BLANK_SLOT = SLOT_MASK, ROOM_FOR_WHOLE_RANKS = 128 /* which stays in cache */ };

ALWAYS_INLINE ranks blank_ranks(bool is_short)
{
    return is_short ? make_short_ranks(splat(NAN), splat_int(BLANK_SLOT))
                    : make_ranks(splat(NAN), NO_INDEX, 0);
}

static void clear_lists(struct best_lists *lists, bool is_short)
{
    lists->merged = lists->used_blocks = 0;
    lists->is_short = is_short;
    ranks none = blank_ranks(is_short);
    for (int part = 0; part < RANK_PARTS; part++)
        for (int place = 0; place < MOST_K_BY_INSERTION; place++)
            copy_ranks(&lists->best[part][place], &none, false);
}

void VARIANT(lists_start)(struct best_lists *lists, int k, vec limits, lane_set lanes,
                          bool is_short)
{
    lists->bounds = (struct bounds){limits, splat_int(NO_INDEX)};
    lists->limits = limits;
    lists->k = k;
    lists->front = k % BLOCK == 3 ? 4 : k % BLOCK <= BLOCK / 2 ? k % BLOCK : 0;
    lists->blocks = (k - lists->front + BLOCK - 1) / BLOCK;
    lists->pending = 0;
    lists->lanes = lanes;
    clear_lists(lists, is_short);
}

/* A single query needs only the first. */
ALWAYS_INLINE int parts_of(const struct best_lists *lists, bool is_short)
{
    return is_short || lists->lanes == 1 ? 1 : RANK_PARTS;
}

ALWAYS_INLINE void sort_block(ranks *r, bool is_short)
{
    static const uint8_t network[][2] = {{0, 2}, {1, 3}, {4, 6}, {5, 7}, {0, 4}, {1, 5}, {2, 6},
                                         {3, 7}, {0, 1}, {2, 3}, {4, 5}, {6, 7}, {2, 4}, {3, 5},
                                         {1, 4}, {3, 6}, {1, 2}, {3, 4}, {5, 6}};
    UNROLLED_FOR (size_t i = 0; i < sizeof network / sizeof *network; i++)
        order_ranks(&r[network[i][0]], &r[network[i][1]], is_short);
}

/* Sorts a power of two of ranks that rise and then fall, or any rotation of such. */
ALWAYS_INLINE void sort_bitonic(ranks *r, int count, bool is_short)
{
    UNROLLED_FOR (int step = count / 2; step > 0; step /= 2)
        UNROLLED_FOR (int i = 0; i < count; i++)
            if (!(i & step))
                order_ranks(&r[i], &r[i + step], is_short);
}

/* A half-cleaner, as if the front were the end of a block whose start nothing can beat. */
ALWAYS_INLINE void exchange_with_front(ranks *front, int count, ranks *carry, bool is_short)
{
    UNROLLED_FOR (int i = 0; i < count; i++)
        order_ranks(&front[i], &carry[BLOCK - count + i], is_short);
    sort_bitonic(front, count, is_short);
}

ALWAYS_INLINE void copy_block(ranks *to, const ranks *block, bool is_short)
{
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        copy_ranks(&to[i], &block[i], is_short);
}

ALWAYS_INLINE ranks whole_ranks(const struct best_lists *lists, int slot, int part)
{
    return make_ranks(lists->pending_distances[slot], lists->pending_indices[slot], part);
}

/* The next block of candidates, falling. */
ALWAYS_INLINE void sort_pending(const struct best_lists *lists, int part, ranks *carry,
                                bool is_short)
{
    ranks block[BLOCK];
    ivec slots = splat_int(lists->merged);
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        block[i] = is_short
                       ? make_short_ranks(lists->pending_distances[lists->merged + i], slots + i)
                       : whole_ranks(lists, lists->merged + i, part);
    sort_block(block, is_short);
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        copy_ranks(&carry[i], &block[BLOCK - 1 - i], is_short);
}

/* Settles the block at `place`. The lower half is left in the block before it, since both halves
 * would not fit the registers. */
ALWAYS_INLINE void pass_down(ranks *place, ranks *carry, bool is_short)
{
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        order_ranks(&place[i - BLOCK], &carry[i], is_short);
    sort_bitonic(carry, BLOCK, is_short);
    copy_block(place, carry, is_short);
    atomic_signal_fence(memory_order_seq_cst); /* or the compiler keeps it, and spills */
}

/* Bitonic merge of the next pending block into the lists, from their far end. If they are full, the
 * largest BLOCK ranks drop out. What is carried to the next block is always the start of a sorted
 * block and then falling candidates, so it needs no sorting on the way. */
ALWAYS_INLINE void merge_part(struct best_lists *lists, int part, bool is_short)
{
    bool is_full = lists->used_blocks == lists->blocks;
    ranks *front = lists->best[part], *first = front + lists->front;
    ranks *place = first + (ptrdiff_t)(lists->used_blocks - is_full) * BLOCK;
    ranks carry[BLOCK], least;
    sort_pending(lists, part, carry, is_short);
    copy_ranks(&least, &carry[BLOCK - 1], is_short);
    if (is_full)
        UNROLLED_FOR (int i = 0; i < BLOCK; i++) {
            ranks dropped;
            copy_ranks(&dropped, &place[i], is_short);
            order_ranks(&carry[i], &dropped, is_short);
        }
    if (place > first) {
        pass_down(place, carry, is_short);
        for (place -= BLOCK; place > first && (place == first + BLOCK ||
                                               any_lane(ranks_above(place - 1, &least, is_short)));
             place -= BLOCK) {
            copy_block(carry, place, is_short);
            pass_down(place, carry, is_short);
        }
        copy_block(carry, place, is_short);
    }
    if (lists->front && place == first)
        UNROLLED_FOR (int count = 1; count < BLOCK; count *= 2)
            if (lists->front == count)
                exchange_with_front(front, count, carry, is_short);
    sort_bitonic(carry, BLOCK, is_short);
    copy_block(place, carry, is_short);
}

ALWAYS_INLINE void merge_block_as(struct best_lists *lists, bool is_short)
{
    for (int part = 0; part < parts_of(lists, is_short); part++)
        merge_part(lists, part, is_short);
    lists->used_blocks += lists->used_blocks < lists->blocks;
    lists->merged += BLOCK;
}

static __attribute__((noinline)) void merge_whole_ranks(struct best_lists *lists)
{
    while (lists->pending - lists->merged >= BLOCK)
        merge_block_as(lists, false);
}

static void merge_blocks(struct best_lists *lists)
{
    if (!HAS_SHORT_RANKS || !lists->is_short)
        merge_whole_ranks(lists);
    else
        while (lists->pending - lists->merged >= BLOCK)
            merge_block_as(lists, true);
}

static void insert_pending(struct best_lists *lists)
{
    for (int part = 0; part < parts_of(lists, false); part++)
        for (int i = 0; i < lists->pending; i++) {
            ranks next = whole_ranks(lists, i, part);
            for (int place = 0; place < lists->k; place++)
                order_ranks(&lists->best[part][place], &next, false);
        }
    lists->pending = 0;
}

ALWAYS_INLINE void read_place(const struct best_lists *lists, int place, vec *distances,
                              ivec *indices)
{
    split_ranks(&lists->best[0][place], &lists->best[parts_of(lists, false) - 1][place], distances,
                indices);
}

static void change_to_whole_ranks(struct best_lists *lists)
{
    clear_lists(lists, false);
    merge_blocks(lists);
}

static void make_room(struct best_lists *lists)
{
    if (lists->is_short)
        change_to_whole_ranks(lists);
    lists->pending -= lists->merged;
    for (int i = 0; i < lists->pending; i++) {
        lists->pending_distances[i] = lists->pending_distances[lists->merged + i];
        lists->pending_indices[i] = lists->pending_indices[lists->merged + i];
    }
    lists->merged = 0;
}

void VARIANT(lists_merge)(struct best_lists *lists)
{
    if (!lists->blocks) {
        insert_pending(lists);
    } else {
        merge_blocks(lists);
        if (lists->pending + MOST_APPENDED + 2 * BLOCK >
            (lists->is_short ? BLANK_SLOT : ROOM_FOR_WHOLE_RANKS))
            make_room(lists);
        if (lists->used_blocks < lists->blocks)
            return;
    }
    if (lists->is_short) {
        lists->bounds.distances =
            minimum(rough_distances(&lists->best[0][lists->k - 1]), lists->limits);
        return;
    }
    vec distances;
    ivec indices;
    read_place(lists, lists->k - 1, &distances, &indices);
    lists->bounds.distances = minimum(distances, lists->limits);
    lists->bounds.indices = indices | (~(distances <= lists->limits) & NO_INDEX);
}

/* Gives how many places of the lists are in use. */
static int merge_the_rest(struct best_lists *lists)
{
    if (lists->blocks && lists->pending > lists->merged) {
        for (int i = lists->pending; i < lists->pending + BLOCK; i++) {
            lists->pending_distances[i] = splat(NAN);
            lists->pending_indices[i] = NO_INDEX;
        }
        lists->pending = lists->merged + BLOCK;
        merge_blocks(lists);
    }
    return lists->used_blocks < lists->blocks ? lists->front + lists->used_blocks * BLOCK
                                              : lists->k;
}

void VARIANT(lists_finish)(struct best_lists *lists, vec *distances, ivec *indices)
{
    int filled = merge_the_rest(lists);
    for (int place = 0; place < filled; place++) {
        read_place(lists, place, &distances[place], &indices[place]);
        distances[place] = minimum(distances[place], splat(INFINITY));
    }
    for (int place = filled; place < lists->k; place++) {
        distances[place] = splat(INFINITY);
        indices[place] = splat_int(NO_INDEX);
    }
}

/* From k vectors, with room for a multiple of LANES. The last block goes first, since the others
 * must overwrite what it spills into the next row. */
static void transpose_to_rows(const vec *columns, int64_t k, real *rows)
{
    for (int64_t first = (k - 1) / LANES * LANES; first >= 0; first -= LANES) {
        vec square[LANES];
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            square[i] = columns[first + i];
        transpose(square);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            store(rows + i * k + first, square[i]);
    }
}

/* Whether in some lane a candidate that was left out roughly agrees with the k-th best. */
static bool is_last_in_doubt(const struct best_lists *lists, ranks limits)
{
    const ranks *last = &lists->best[0][lists->k - 1];
    vec bound = minimum(rough_distances(last), splat(INFINITY));
    ivec count = {0};
    for (int first = 0; first < lists->merged; first += BLOCK)
        UNROLLED_FOR (int i = 0; i < BLOCK; i++)
            count -= lists->pending_distances[first + i] <= bound;
    return lanes_of(above(count, splat_int(lists->k)) & ~ranks_above(last, &limits, true)) &
           lists->lanes;
}

/* The lanes in which a rank roughly agrees with the next, unless it is beyond the limit. */
static lane_set unsorted_lanes(const struct best_lists *lists, int filled, ranks limits)
{
    ivec doubtful = {0};
    for (const ranks *rank = lists->best[0]; rank < lists->best[0] + filled - 1; rank++)
        doubtful |= (((uvec)rank[0].key ^ (uvec)rank[1].key) >> SLOT_BITS == 0) &
                    ~ranks_above(rank, &limits, true);
    return lanes_of(doubtful) & lists->lanes;
}

/* An insertion sort, since few are out of order. */
static void sort_row(real *distances, lane_int *indices, int count)
{
    for (int i = 1; i < count; i++) {
        real distance = distances[i];
        lane_int index = indices[i];
        int at = i;
        for (; at > 0 && distance <= distances[at - 1] &&
               (distance < distances[at - 1] || index < indices[at - 1]);
             at--) {
            distances[at] = distances[at - 1];
            indices[at] = indices[at - 1];
        }
        distances[at] = distance;
        indices[at] = index;
    }
}

static void look_up_rows(struct best_lists *lists, int filled, real *restrict distances,
                         lane_int *restrict indices)
{
    int64_t k = lists->k;
    ivec slots[MOST_K_IN_LANES];
    lists->pending_distances[BLANK_SLOT] = splat(NAN);
    lists->pending_indices[BLANK_SLOT] = NO_INDEX;
    for (int place = 0; place < k; place++)
        slots[place] =
            place < filled ? (ivec)lists->best[0][place].key & SLOT_MASK : splat_int(BLANK_SLOT);
    for (lane_set lanes = lists->lanes; lanes; lanes &= lanes - 1) {
        int64_t lane = __builtin_ctz(lanes);
#pragma GCC unroll 4
        for (int64_t place = 0; place < k; place++) {
            lane_uint slot = (lane_uint)slots[place][lane];
            distances[lane * k + place] = lists->pending_distances[slot][lane];
            indices[lane * k + place] = (lane_int)lists->pending_indices[slot];
        }
    }
}

static bool finish_short_ranks(struct best_lists *lists, real *distances, lane_int *indices)
{
    int k = lists->k, filled = merge_the_rest(lists);
    ranks limits = make_short_ranks(maximum(lists->limits, splat(0)), splat_int(SLOT_MASK));
    if (filled == k && is_last_in_doubt(lists, limits))
        return false;
    lane_set unsorted = unsorted_lanes(lists, filled, limits);
    look_up_rows(lists, filled, distances, indices);
    for (; unsorted; unsorted &= unsorted - 1) {
        int64_t start = (int64_t)__builtin_ctz(unsorted) * k;
        sort_row(distances + start, indices + start, filled);
    }
    return true;
}

void VARIANT(lists_finish_in_rows)(struct best_lists *lists, real *distances, lane_int *indices)
{
    if (HAS_SHORT_RANKS && lists->is_short) {
        if (finish_short_ranks(lists, distances, indices))
            return;
        change_to_whole_ranks(lists);
    }
    vec distance_columns[MOST_K_IN_LANES];
    ivec index_columns[MOST_K_IN_LANES];
    VARIANT(lists_finish)(lists, distance_columns, index_columns);
    transpose_to_rows(distance_columns, lists->k, distances);
    transpose_to_rows((vec *)index_columns, lists->k, (real *)indices);
}
