/* A stable counting sort. The keys are cut into chunks, each with a cursor of its own into every
 * bucket, so that the chunks can be counted and placed at the same time. */
#ifndef COUNTING_SORT_H
#define COUNTING_SORT_H

#include "core/segments/segments.h"

/* Keys take their places a block at a time, and are moved afterwards. In one loop, each read of a
 * cursor waits to learn where the last key was written, and each write waits for its cache line. */
enum { KEYS_PER_BLOCK = 256 };

struct counting_sort {
    const void *keys;
    int64_t key_count, bucket_count;
    bool wide;     /* int64 keys, not int32 */
    int shift;     /* With a mask, the keys are wide, and the bucket is key >> shift & mask. */
    uint64_t mask; /* or 0 */
    /* Room for bucket_count + 1. They split the buckets once all cursors have run to their ends. */
    int64_t *splits;

    /* Set by count_keys: */
    int64_t chunk_size, chunk_count, *cursors;
};

/* Sets each cursor to the place of the chunk's first key in that bucket. Skips keys out of range.
 */
int count_keys(o3l_call *call, struct counting_sort *sort);

/* Has the system map the target's pages, piece by piece. The first keys to be placed would
 * otherwise meet them all between two polls. Spoils the contents. */
int touch_pages(o3l_call *call, void *target, int64_t bytes);

/* Runs `task` on ranges of keys: within a chunk in order, and the chunks in parallel. */
int for_each_chunk(o3l_call *call, const struct counting_sort *sort, o3l_task task, void *context);

/* The cursors of the chunk that holds the key at `place`. */
static inline int64_t *cursors_at(const struct counting_sort *sort, int64_t place)
{
    int64_t chunk = place / sort->chunk_size;
    return chunk == sort->chunk_count - 1 ? sort->splits + 1
                                          : sort->cursors + chunk * sort->bucket_count;
}

/* Lists in segment k, ascending, each i with keys[i] = k. All keys must be below segments->count.
 * Takes scratch memory for the members, and for the splits if those are NULL. */
int list_members(o3l_call *call, struct segments *segments, const int32_t *keys, int64_t key_count);

#endif
