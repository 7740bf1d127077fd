/* A stable counting sort. The keys are cut into chunks, each with a cursor of its own into every
 * bucket that it uses, so that the chunks can be counted and placed at the same time. */
#ifndef COUNTING_SORT_H
#define COUNTING_SORT_H

#include "core/segments/segments.h"

/* Keys take their places a block at a time, and are moved afterwards. In one loop, each read of a
 * cursor waits to learn where the last key was written, and each write waits for its cache line. */
enum { KEYS_PER_BLOCK = 256 };

/* The keys of a chunk fall in the buckets [low, low + span). */
struct key_chunk {
    int64_t low, span;
    int64_t offset; /* the spans of all earlier chunks */
};

struct counting_sort {
    const void *keys;
    int64_t key_count, bucket_count;
    bool wide;     /* int64 keys, not int32 */
    int shift;     /* With a mask, the bucket is key >> shift & mask. */
    uint64_t mask; /* or 0 */
    /* Room for bucket_count + 1. They split the buckets once all cursors have run to their ends. */
    int64_t *splits;
    /* A chunk may get cursors only for its range of keys. In a large cloud, whose points come in
     * the order of a scan, that allows many more chunks in the same memory. Not with a mask. */
    bool uses_ranges;

    /* Set by plan_chunks. The last chunk spans all buckets. */
    int64_t chunk_size, chunk_count;
    struct key_chunk *chunks;
    bool is_scattered; /* The keys are many and in no order, so the chunks are few and slow. */

    int64_t *cursors; /* Set by count_keys. */
};

/* Cuts the keys into as many chunks as their tables of buckets are worth, whatever the threads. */
int plan_chunks(o3l_call *call, struct counting_sort *sort);

/* Plans the chunks, unless that is done, and sets each cursor to the place of the chunk's first key
 * in that bucket. Skips keys out of range. */
int count_keys(o3l_call *call, struct counting_sort *sort);

/* Has the system map the target's pages, piece by piece. The first keys to be placed would
 * otherwise meet them all between two polls. Spoils the contents. */
int touch_pages(o3l_call *call, void *target, int64_t bytes);

/* Runs `task` on ranges of keys: within a chunk in order, and the chunks in parallel. */
int for_each_chunk(o3l_call *call, const struct counting_sort *sort, o3l_task task, void *context);

/* The chunk that holds the key at `place`. */
static inline const struct key_chunk *chunk_at(const struct counting_sort *sort, int64_t place)
{
    return sort->chunks + place / sort->chunk_size;
}

/* The cursor of its lowest bucket, and then the others. */
static inline int64_t *cursors_of(const struct counting_sort *sort, const struct key_chunk *chunk)
{
    return chunk == sort->chunks + sort->chunk_count - 1 ? sort->splits + 1
                                                         : sort->cursors + chunk->offset;
}

static inline int64_t *cursors_at(const struct counting_sort *sort, int64_t place)
{
    return cursors_of(sort, chunk_at(sort, place));
}

/* Lists in segment k, ascending, each i with keys[i] = k. A key is below segments->count, or -1 to
 * be left out. Takes scratch memory for the members, and for the splits if those are NULL. */
int list_members(o3l_call *call, struct segments *segments, const int32_t *keys, int64_t key_count);

#endif
