/* The k best candidates of one query in each lane, kept sorted by networks, so that nothing crosses
 * lanes and no branch depends on a single point. Candidates are appended to `pending`, and merged a
 * block at a time.
 *
 * With short ranks, a rank holds the candidate's place in `pending`, and its distance only roughly.
 * The order is then exact unless two of the first k + 1 ranks agree in distance, which the end
 * checks. */
#ifndef BEST_LISTS_H
#define BEST_LISTS_H

#include "nearest.h"
#include "ranks.h"

enum {
    BLOCK = 8,
    MOST_APPENDED = 32, /* between two merges */
    PENDING_ROOM = HAS_SHORT_RANKS ? SHORT_INDEX_MASK + 1 : 128
};

/* A point beyond these in a lane, by distance and then index, is of no use to it. */
struct bounds {
    vec distances;
    ivec indices;
};

struct best_lists {
    struct bounds bounds;
    vec limits;
    ranks dropped; /* With short ranks, the best that fell out of the lists. */
    /* `front` places, which are 0, 1, 2 or 4, and then whole blocks. */
    ranks best[RANK_PARTS][MOST_K_IN_LANES + 1];
    vec pending_distances[PENDING_ROOM];
    uint64_t pending_indices[PENDING_ROOM];
    int pending, merged;
    int k, front, blocks, used_blocks;
    int parts; /* A single query needs only the first. */
    bool is_short, has_overflowed;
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

/* Writes k vectors of each kind. False if short ranks have left the order of a lane in doubt. */
bool VARIANT(lists_finish)(struct best_lists *lists, lane_set lanes, vec *distances, ivec *indices);

#endif
