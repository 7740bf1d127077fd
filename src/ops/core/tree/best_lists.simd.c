#include "best_lists.h"

/* Up to this count, inserting one candidate at a time beats merging blocks. */
enum { MOST_K_BY_INSERTION = BLOCK / 2 };

void VARIANT(lists_start)(struct best_lists *lists, int k, vec limits, lane_set lanes,
                          bool is_short)
{
    lists->bounds = (struct bounds){limits, splat_int(NO_INDEX)};
    lists->limits = limits;
    lists->k = k;
    lists->front = k % BLOCK == 3 ? 4 : k % BLOCK <= BLOCK / 2 ? k % BLOCK : 0;
    lists->blocks = (k - lists->front + BLOCK - 1) / BLOCK;
    lists->pending = lists->merged = lists->used_blocks = 0;
    lists->parts = lanes == 1 ? 1 : RANK_PARTS;
    lists->is_short = is_short;
    lists->has_overflowed = false;
    ranks none = make_ranks(splat(NAN), is_short ? 0 : NO_INDEX, 0, is_short);
    copy_ranks(&lists->dropped, &none, false);
    for (int part = 0; part < RANK_PARTS; part++)
        for (int place = 0; place < MOST_K_BY_INSERTION; place++)
            copy_ranks(&lists->best[part][place], &none, false);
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

/* The half-cleaner of a bitonic merge: `carry` keeps the lower half, and `upper` gets the other. */
ALWAYS_INLINE void split_halves(ranks *carry, const ranks *sorted, ranks *upper, bool is_short)
{
    UNROLLED_FOR (int i = 0; i < BLOCK; i++) {
        copy_ranks(&upper[i], &sorted[i], is_short);
        order_ranks(&carry[i], &upper[i], is_short);
    }
}

/* The same with the front, as if it were the end of a block whose start nothing can beat. */
ALWAYS_INLINE void exchange_with_front(ranks *front, int count, ranks *carry, bool is_short)
{
    UNROLLED_FOR (int i = 0; i < count; i++)
        order_ranks(&front[i], &carry[BLOCK - count + i], is_short);
    sort_bitonic(front, count, is_short);
}

ALWAYS_INLINE void store_block(ranks *to, const ranks *block, bool is_short)
{
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        copy_ranks(&to[i], &block[i], is_short);
}

ALWAYS_INLINE ranks pending_ranks(const struct best_lists *lists, int place, int part,
                                  bool is_short)
{
    return make_ranks(lists->pending_distances[place],
                      is_short ? (uint64_t)place : lists->pending_indices[place], part, is_short);
}

/* Bitonic merge of the next pending block into the lists, from their far end. If they are full, the
 * largest BLOCK ranks drop out. What is carried to the next block is always the start of a sorted
 * block and then falling candidates, so it needs no sorting on the way. */
ALWAYS_INLINE void merge_block_as(struct best_lists *lists, bool is_short)
{
    bool is_full = lists->used_blocks == lists->blocks;
    lists->used_blocks += !is_full;
    for (int part = 0; part < lists->parts; part++) {
        ranks block[BLOCK], carry[BLOCK], upper[BLOCK];
        UNROLLED_FOR (int i = 0; i < BLOCK; i++)
            block[i] = pending_ranks(lists, lists->merged + i, part, is_short);
        sort_block(block, is_short);
        UNROLLED_FOR (int i = 0; i < BLOCK; i++)
            copy_ranks(&carry[i], &block[BLOCK - 1 - i], is_short);
        ranks *front = lists->best[part], *first = front + lists->front;
        ranks *place = first + (ptrdiff_t)(lists->used_blocks - 1) * BLOCK;
        if (is_full) {
            split_halves(carry, place, upper, is_short);
            UNROLLED_FOR (int i = 0; i < BLOCK * is_short; i++)
                lists->dropped.key = minimum_double(lists->dropped.key, upper[i].key);
        }
        for (; place > first &&
               (place == first + BLOCK || any_rank_above(place - 1, block, is_short));
             place -= BLOCK) {
            split_halves(carry, place - BLOCK, upper, is_short);
            sort_bitonic(upper, BLOCK, is_short);
            store_block(place, upper, is_short);
        }
        UNROLLED_FOR (int count = 1; count < BLOCK; count *= 2)
            if (lists->front == count && place == first)
                exchange_with_front(front, count, carry, is_short);
        sort_bitonic(carry, BLOCK, is_short);
        store_block(place, carry, is_short);
    }
    lists->merged += BLOCK;
}

static void merge_block(struct best_lists *lists)
{
    if (HAS_SHORT_RANKS && lists->is_short)
        merge_block_as(lists, true);
    else
        merge_block_as(lists, false);
}

static void insert_pending(struct best_lists *lists)
{
    for (int part = 0; part < lists->parts; part++)
        for (int i = 0; i < lists->pending; i++) {
            ranks next = pending_ranks(lists, i, part, false);
            for (int place = 0; place < lists->k; place++)
                order_ranks(&lists->best[part][place], &next, false);
        }
    lists->pending = 0;
}

ALWAYS_INLINE void read_place(const struct best_lists *lists, int place, vec *distances,
                              ivec *indices)
{
    split_ranks(&lists->best[0][place], &lists->best[lists->parts - 1][place], distances, indices,
                lists->is_short);
}

static void make_room(struct best_lists *lists)
{
    if (lists->is_short) {
        lists->has_overflowed = true;
        lists->limits = splat(-1);
        lists->pending = lists->merged;
    }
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
        while (lists->pending - lists->merged >= BLOCK)
            merge_block(lists);
        if (lists->pending + MOST_APPENDED + BLOCK > PENDING_ROOM)
            make_room(lists);
        if (lists->used_blocks < lists->blocks)
            return;
    }
    vec distances;
    ivec indices;
    read_place(lists, lists->k - 1, &distances, &indices);
    lists->bounds.distances = minimum(distances, lists->limits);
    if (!lists->is_short)
        lists->bounds.indices = indices | (~(distances <= lists->limits) & NO_INDEX);
}

/* Whether the rough distances of the first `count` places, and of the next best, all differ. Those
 * beyond a lane's limit do not matter. */
static bool is_order_certain(struct best_lists *lists, int count, lane_set lanes)
{
    if (count == lists->front + lists->used_blocks * BLOCK)
        lists->best[0][count].key = lists->dropped.key;
    ranks limits = make_ranks(maximum(lists->limits, splat(0)), SHORT_INDEX_MASK, 0, true);
    ivec doubtful = {0};
    for (const ranks *rank = lists->best[0]; rank < lists->best[0] + count; rank++)
        doubtful |=
            (ivec)(((rank_bits)rank[0].key ^ (rank_bits)rank[1].key) >> SHORT_INDEX_BITS == 0) &
            (ivec)(rank->key <= limits.key);
    return !(lanes_of(doubtful) & lanes);
}

bool VARIANT(lists_finish)(struct best_lists *lists, lane_set lanes, vec *distances, ivec *indices)
{
    if (lists->blocks && lists->pending > lists->merged) {
        for (int i = lists->pending; i < lists->pending + BLOCK; i++) {
            lists->pending_distances[i] = splat(NAN);
            lists->pending_indices[i] = NO_INDEX;
        }
        merge_block(lists);
    }
    int filled =
        lists->used_blocks < lists->blocks ? lists->front + lists->used_blocks * BLOCK : lists->k;
    bool is_short = HAS_SHORT_RANKS && lists->is_short;
    if (is_short && (lists->has_overflowed || !is_order_certain(lists, filled, lanes)))
        return false;
    for (int place = 0; place < filled; place++) {
        vec found;
        ivec numbers;
        read_place(lists, place, &found, &numbers);
        if (is_short) {
            ivec slots = numbers, is_finite = found < INFINITY;
            UNROLLED_FOR (int lane = 0; lane < LANES; lane++) {
                found[lane] = lists->pending_distances[slots[lane]][lane];
                numbers[lane] = (lane_int)lists->pending_indices[slots[lane]];
            }
            found = choose(is_finite, found, splat(INFINITY)); /* A blank names no place. */
        }
        distances[place] = minimum(found, splat(INFINITY));
        indices[place] = numbers;
    }
    for (int place = filled; place < lists->k; place++) {
        distances[place] = splat(INFINITY);
        indices[place] = splat_int(NO_INDEX);
    }
    return true;
}
