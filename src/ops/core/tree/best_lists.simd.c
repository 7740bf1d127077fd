#include "best_lists.h"

#include <stdatomic.h>

#include "networks.h"

/* Up to this count, inserting one candidate at a time beats merging blocks. */
enum { MOST_K_BY_INSERTION = BLOCK / 2 };

void VARIANT(lists_start)(struct best_lists *lists, int k, vec limits, lane_set lanes)
{
    lists->bounds = (struct bounds){limits, splat_int(NO_INDEX)};
    lists->limits = limits;
    lists->k = k;
    lists->front = k % BLOCK == 3 ? 4 : k % BLOCK <= BLOCK / 2 ? k % BLOCK : 0;
    lists->blocks = (k - lists->front + BLOCK - 1) / BLOCK;
    lists->pending = 0;
    lists->lanes = lanes;
    lists->merged = lists->used_blocks = 0;
    ranks none = make_ranks(splat(NAN), NO_INDEX, 0);
    for (int part = 0; part < RANK_PARTS; part++)
        for (int place = 0; place < MOST_K_BY_INSERTION; place++)
            copy_ranks(&lists->best[part][place], &none);
}

/* A single query needs only the first. */
ALWAYS_INLINE int parts_of(const struct best_lists *lists)
{
    return lists->lanes == 1 ? 1 : RANK_PARTS;
}

/* A half-cleaner, as if the front were the end of a block whose start nothing can beat. */
ALWAYS_INLINE void exchange_with_front(ranks *front, int count, ranks *carry)
{
    UNROLLED_FOR (int i = 0; i < count; i++)
        order_ranks(&front[i], &carry[BLOCK - count + i]);
    SORT_BITONIC(front, count, order_ranks);
}

ALWAYS_INLINE void copy_block(ranks *to, const ranks *block)
{
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        copy_ranks(&to[i], &block[i]);
}

ALWAYS_INLINE ranks pending_ranks(const struct best_lists *lists, int slot, int part)
{
    return make_ranks(lists->pending_distances[slot], lists->pending_indices[slot], part);
}

/* The next block of candidates, falling. */
ALWAYS_INLINE void sort_pending(const struct best_lists *lists, int part, ranks *carry)
{
    ranks block[BLOCK];
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        block[i] = pending_ranks(lists, lists->merged + i, part);
    SORT_EIGHT(block, order_ranks);
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        copy_ranks(&carry[i], &block[BLOCK - 1 - i]);
}

/* Settles the block at `place`. The lower half is left in the block before it, since both halves
 * would not fit the registers. */
ALWAYS_INLINE void pass_down(ranks *place, ranks *carry)
{
    UNROLLED_FOR (int i = 0; i < BLOCK; i++)
        order_ranks(&place[i - BLOCK], &carry[i]);
    SORT_BITONIC(carry, BLOCK, order_ranks);
    copy_block(place, carry);
    atomic_signal_fence(memory_order_seq_cst); /* or the compiler keeps it, and spills */
}

/* Bitonic merge of the next pending block into the lists, from their far end. If they are full, the
 * largest BLOCK ranks drop out. What is carried to the next block is always the start of a sorted
 * block and then falling candidates, so it needs no sorting on the way. */
ALWAYS_INLINE void merge_part(struct best_lists *lists, int part)
{
    bool is_full = lists->used_blocks == lists->blocks;
    ranks *front = lists->best[part], *first = front + lists->front;
    ranks *place = first + (ptrdiff_t)(lists->used_blocks - is_full) * BLOCK;
    ranks carry[BLOCK], least;
    sort_pending(lists, part, carry);
    copy_ranks(&least, &carry[BLOCK - 1]);
    if (is_full)
        UNROLLED_FOR (int i = 0; i < BLOCK; i++) {
            ranks dropped;
            copy_ranks(&dropped, &place[i]);
            order_ranks(&carry[i], &dropped);
        }
    if (place > first) {
        pass_down(place, carry);
        for (place -= BLOCK;
             place > first && (place == first + BLOCK || any_lane(ranks_above(place - 1, &least)));
             place -= BLOCK) {
            copy_block(carry, place);
            pass_down(place, carry);
        }
        copy_block(carry, place);
    }
    if (lists->front && place == first)
        UNROLLED_FOR (int count = 1; count < BLOCK; count *= 2)
            if (lists->front == count)
                exchange_with_front(front, count, carry);
    SORT_BITONIC(carry, BLOCK, order_ranks);
    copy_block(place, carry);
}

static void merge_blocks(struct best_lists *lists)
{
    for (; lists->pending - lists->merged >= BLOCK; lists->merged += BLOCK) {
        for (int part = 0; part < parts_of(lists); part++)
            merge_part(lists, part);
        lists->used_blocks += lists->used_blocks < lists->blocks;
    }
}

static void insert_pending(struct best_lists *lists)
{
    for (int part = 0; part < parts_of(lists); part++)
        for (int i = 0; i < lists->pending; i++) {
            ranks next = pending_ranks(lists, i, part);
            for (int place = 0; place < lists->k; place++)
                order_ranks(&lists->best[part][place], &next);
        }
    lists->pending = 0;
}

ALWAYS_INLINE void read_place(const struct best_lists *lists, int place, vec *distances,
                              ivec *indices)
{
    split_ranks(&lists->best[0][place], &lists->best[parts_of(lists) - 1][place], distances,
                indices);
}

static void make_room(struct best_lists *lists)
{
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
        if (lists->pending + MOST_APPENDED + 2 * BLOCK > PENDING_ROOM)
            make_room(lists);
        if (lists->used_blocks < lists->blocks)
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
