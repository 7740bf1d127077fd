/* The k best candidates of one query in each lane, kept sorted by networks, so that nothing crosses
 * lanes and no branch depends on a single point. Candidates are appended to `pending`, and merged a
 * block at a time. */
#ifndef BEST_LISTS_H
#define BEST_LISTS_H

#include "nearest.h"
#include "ranks.h"

enum {
    BLOCK = 8,
    MOST_APPENDED = 8, /* between two merges */
    PENDING_ROOM = 128 /* which stays in cache */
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
};

void VARIANT(lists_start)(struct best_lists *lists, int k, vec limits, lane_set lanes);

/* Merges whole blocks of pending candidates, tightens the bounds, and leaves room to append. */
void VARIANT(lists_merge)(struct best_lists *lists);

ALWAYS_INLINE void merge_if_due(struct best_lists *lists)
{
    if (lists->pending - lists->merged >= (lists->blocks ? BLOCK : 1))
        VARIANT(lists_merge)(lists);
}

/* Writes k vectors of each kind. */
void VARIANT(lists_finish)(struct best_lists *lists, vec *distances, ivec *indices);

#endif
