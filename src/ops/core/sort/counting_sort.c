#include "counting_sort.h"

#include <string.h>

enum { SMALLEST_CHUNK = 1 << 17, KEYS_PER_POLL = 1 << 20, FEW_CHUNKS = 6, FEW_CURSORS = 1 << 17 };

enum { PAGE_BYTES = 4096, BYTES_PER_POLL = 1 << 23 };

static int touch_range(o3l_call *call, void *target, int64_t begin, int64_t end)
{
    (void)call;
    for (int64_t byte = begin; byte < end; byte += PAGE_BYTES)
        ((char *)target)[byte] = 0;
    return O3L_OK;
}

int touch_pages(o3l_call *call, void *target, int64_t bytes)
{
    return bytes > BYTES_PER_POLL
               ? o3l_parallel_for(call, bytes, BYTES_PER_POLL, touch_range, target)
               : O3L_OK;
}

struct chunk_loop {
    const struct counting_sort *sort;
    o3l_task task;
    void *context;
};

static int run_chunk(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct chunk_loop *loop = context;
    for (int64_t from = begin; from < end; from += KEYS_PER_POLL)
        if ((from > begin && o3l_poll(call)) ||
            loop->task(call, loop->context, from, smaller(from + KEYS_PER_POLL, end)))
            return O3L_FAILED;
    return O3L_OK;
}

int for_each_chunk(o3l_call *call, const struct counting_sort *sort, o3l_task task, void *context)
{
    return o3l_parallel_for(call, sort->key_count, sort->chunk_size, run_chunk,
                            &(struct chunk_loop){sort, task, context});
}

static int clear_counts(o3l_call *call, void *counts, int64_t begin, int64_t end)
{
    (void)call;
    memset((int64_t *)counts + begin, 0, (size_t)(end - begin) * sizeof(int64_t));
    return O3L_OK;
}

static int count_range(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct counting_sort sort = *(const struct counting_sort *)context;
    const uint32_t *narrow = sort.keys;
    const uint64_t *wide = sort.keys;
    int64_t *counts = cursors_at(&sort, begin);
    if (begin % sort.chunk_size == 0 &&
        serial_for(call, sort.bucket_count, KEYS_PER_POLL, clear_counts, counts))
        return O3L_FAILED;
    if (sort.mask) {
        for (int64_t i = begin; i < end; i++)
            counts[wide[i] >> sort.shift & sort.mask]++;
        return O3L_OK;
    }
    for (int64_t i = begin; i < end; i++) {
        uint64_t key = sort.wide ? wide[i] : narrow[i];
        if (key < (uint64_t)sort.bucket_count)
            counts[key]++;
    }
    return O3L_OK;
}

/* splits[0] carries the running total from one range to the next. */
static int counts_to_cursors(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct counting_sort sort = *(const struct counting_sort *)context;
    int64_t total = sort.splits[0];
    for (int64_t bucket = begin; bucket < end; bucket++) {
        for (int64_t chunk = 0; chunk < sort.chunk_count - 1; chunk++) {
            int64_t *cursor = sort.cursors + chunk * sort.bucket_count + bucket, count = *cursor;
            *cursor = total;
            total += count;
        }
        int64_t count = sort.splits[bucket + 1];
        sort.splits[bucket + 1] = total;
        total += count;
    }
    sort.splits[0] = total;
    return O3L_OK;
}

int count_keys(o3l_call *call, struct counting_sort *sort)
{
    /* More chunks must pay for their cursors, in time and in memory. */
    int64_t buckets = sort->bucket_count;
    int64_t chunks = smaller(sort->key_count / (SMALLEST_CHUNK + 2 * buckets),
                             FEW_CHUNKS + FEW_CURSORS / (buckets + 1));
    chunks = smaller(chunks < 2 ? 1 : chunks - chunks % 2, call->worker_count);
    sort->chunk_size = sort->key_count / chunks + 1;
    sort->chunk_count = chunks;
    sort->splits[0] = 0;
    if (!sort->key_count)
        return serial_for(call, buckets, KEYS_PER_POLL, clear_counts, sort->splits + 1);
    if (!(sort->cursors = o3l_scratch(call, (chunks - 1) * buckets, sizeof *sort->cursors)) ||
        for_each_chunk(call, sort, count_range, sort) ||
        serial_for(call, buckets, KEYS_PER_POLL, counts_to_cursors, sort))
        return O3L_FAILED;
    sort->splits[0] = 0;
    return O3L_OK;
}

struct listing {
    struct counting_sort sort;
    int32_t *members;
};

static int place_members(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct listing *listing = context;
    const int32_t *keys = listing->sort.keys;
    int32_t *members = listing->members;
    int64_t *cursors = cursors_at(&listing->sort, begin);
    for (int64_t first = begin, places[KEYS_PER_BLOCK]; first < end; first += KEYS_PER_BLOCK) {
        int64_t count = smaller(end - first, KEYS_PER_BLOCK);
        for (int64_t i = 0; i < count; i++)
            __builtin_prefetch(members + (places[i] = cursors[keys[first + i]]++), 1);
        for (int64_t i = 0; i < count; i++)
            members[places[i]] = (int32_t)(first + i);
    }
    return O3L_OK;
}

int list_members(o3l_call *call, struct segments *segments, const int32_t *keys, int64_t key_count)
{
    if (!segments->splits)
        segments->splits = o3l_scratch(call, segments->count + 1, sizeof *segments->splits);
    segments->members = o3l_scratch(call, key_count, sizeof *segments->members);
    if (!segments->splits || !segments->members)
        return O3L_FAILED;
    int64_t mark = o3l_mark(call);
    struct listing listing = {{keys, key_count, segments->count, .splits = segments->splits},
                              segments->members};
    if (count_keys(call, &listing.sort) ||
        touch_pages(call, listing.members, key_count * (int64_t)sizeof(int32_t)) ||
        for_each_chunk(call, &listing.sort, place_members, &listing))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}
