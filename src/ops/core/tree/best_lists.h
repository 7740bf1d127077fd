/* The k best candidates of one query in each lane, kept sorted by networks, so that nothing crosses
 * lanes and no branch depends on a single point. Candidates are appended to `pending`, and merged a
 * block at a time.
 *
 * With short ranks, a rank holds the candidate's slot in `pending`, and its distance only roughly.
 * The end puts those that roughly agree in order. If the slots run out, or the k-th best and the
 * next agree, all candidates are merged again with whole ranks. */
#ifndef BEST_LISTS_H
#define BEST_LISTS_H

#include "nearest.h"
#include "ranks.h"

enum {
    BLOCK = 8,
    MOST_APPENDED = 32, /* between two merges */
    PENDING_ROOM = SLOT_MASK + 1
};

/* A point beyond these in a lane, by distance and then index, is of no use to it. */
struct bounds {
    vec distances;
    ivec indices;
};

struct best_lists {
    struct bounds bounds;
    vec limits;
    /* `front` places, which are 0, 1, 2 or 4, and then whole blocks. */
    ranks best[RANK_PARTS][MOST_K_IN_LANES];
    vec pending_distances[PENDING_ROOM];
    uint64_t pending_indices[PENDING_ROOM];
    int pending, merged;
    int k, front, blocks, used_blocks;
    lane_set lanes;
    bool is_short;
};

void VARIANT(lists_start)(struct best_lists *lists, int k, vec limits, lane_set lanes,
                          bool is_short);

/* Merges whole blocks of pending candidates, tightens the bounds, and leaves room to append. */
void VARIANT(lists_merge)(struct best_lists *lists);

ALWAYS_INLINE void merge_if_due(struct best_lists *lists)
{
    if (lists->pending - lists->merged >= (lists->blocks ? BLOCK : 1))
        VARIANT(lists_merge)(lists);
}

/* Of lists with whole ranks. Writes k vectors of each kind. */
void VARIANT(lists_finish)(struct best_lists *lists, vec *distances, ivec *indices);

/* Of any lists. Writes a row of k for each of their lanes, and may spoil a vector after it. */
void VARIANT(lists_finish_in_rows)(struct best_lists *lists, real *distances, lane_int *indices);

#endif
