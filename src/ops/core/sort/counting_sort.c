#include "counting_sort.h"

#include <string.h>

#include "key_range.h"

enum {
    MIN_CHUNK_SIZE = 1 << 16,
    MAX_CHUNKS = 512,
    KEYS_PER_CURSOR = 32, /* At this rate, the tables cost little beside the keys. */
    MAX_LARGE_TABLES = 6, /* bounds the memory for each bucket */
    CACHED_BUCKETS = 1 << 18,
    FEW_CHUNKS = 16,
    BUCKETS_PER_BLOCK = 512,
    CURSORS_PER_TASK = 1 << 17,
    PART_BITS = 8,
    KEYS_PER_POLL = 1 << 20,
    PAGE_BYTES = 4096,
    UNTOUCHED_BYTES = 1 << 23,
    TOUCHED_BYTES_PER_TASK = 1 << 21
};

static int touch_range(o3l_call *call, void *target, int64_t begin, int64_t end)
{
    (void)call;
    for (int64_t byte = begin; byte < end; byte += PAGE_BYTES)
        ((char *)target)[byte] = 0;
    return O3L_OK;
}

int touch_pages(o3l_call *call, void *target, int64_t bytes)
{
    if (bytes <= UNTOUCHED_BYTES)
        return O3L_OK;
    return o3l_parallel_for(call, bytes, TOUCHED_BYTES_PER_TASK, touch_range, target);
}

struct chunk_loop {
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
                            &(struct chunk_loop){task, context});
}

static int make_chunks(o3l_call *call, struct counting_sort *sort, int64_t count)
{
    sort->chunk_size = larger(pieces_of(sort->key_count, count), 1);
    sort->chunk_count = larger(pieces_of(sort->key_count, sort->chunk_size), 1);
    if (!(sort->chunks = o3l_scratch(call, sort->chunk_count, sizeof *sort->chunks)))
        return O3L_FAILED;
    for (int64_t i = 0; i < sort->chunk_count; i++)
        sort->chunks[i] = (struct key_chunk){0, sort->bucket_count, i * sort->bucket_count};
    return O3L_OK;
}

static int measure_chunk(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct counting_sort *sort = context;
    int64_t range[2];
    PICK_VARIANT(find_key_range, call, sort->wide ? O3L_I64 : O3L_I32)(sort->keys, begin, end,
                                                                       range);
    int64_t low = smaller(range[0], sort->bucket_count);
    int64_t stop = clamped(range[1], low - 1, sort->bucket_count - 1) + 1;
    sort->chunks[begin / sort->chunk_size] = (struct key_chunk){low, stop - low, 0};
    return O3L_OK;
}

/* Returns the spans of all chunks but the last. */
static int64_t set_offsets(struct counting_sort *sort)
{
    int64_t total = 0;
    for (int64_t i = 0; i < sort->chunk_count; i++) {
        sort->chunks[i].offset = total;
        total += sort->chunks[i].span;
    }
    return sort->chunks[sort->chunk_count - 1].offset;
}

static void merge_pairs_of_chunks(struct counting_sort *sort)
{
    for (int64_t i = 0; i < sort->chunk_count; i += 2) {
        struct key_chunk a = sort->chunks[i],
                         b = sort->chunks[smaller(i + 1, sort->chunk_count - 1)];
        int64_t low = smaller(a.low, b.low), stop = larger(a.low + a.span, b.low + b.span);
        sort->chunks[i / 2] = !a.span ? b : !b.span ? a : (struct key_chunk){low, stop - low, 0};
    }
    sort->chunk_count = pieces_of(sort->chunk_count, 2);
    sort->chunk_size *= 2;
}

static int plan_ranges(o3l_call *call, struct counting_sort *sort)
{
    int64_t keys = sort->key_count, buckets = sort->bucket_count;
    if (make_chunks(call, sort, smaller(keys / MIN_CHUNK_SIZE, MAX_CHUNKS)) ||
        o3l_parallel_for(call, keys, sort->chunk_size, measure_chunk, sort))
        return O3L_FAILED;
    int64_t budget = 2 * buckets + smaller(keys / 4, (MAX_LARGE_TABLES - 3) * buckets);
    bool merged = false;
    for (; set_offsets(sort) > budget; merged = true)
        merge_pairs_of_chunks(sort);
    sort->is_scattered = merged && sort->chunk_count < FEW_CHUNKS && keys > KEYS_PER_POLL;
    sort->chunks[sort->chunk_count - 1].low = 0;
    sort->chunks[sort->chunk_count - 1].span = buckets;
    return O3L_OK;
}

/* With `workers` above 1, the plan depends on the threads, and so no result may depend on it. */
static int plan_for(o3l_call *call, struct counting_sort *sort, int64_t workers)
{
    int64_t keys = sort->key_count, buckets = sort->bucket_count;
    if (keys < 4 * (int64_t)MIN_CHUNK_SIZE || buckets > 4 * keys)
        return make_chunks(call, sort, 1);
    int64_t count = smaller(keys / larger(MIN_CHUNK_SIZE, KEYS_PER_CURSOR * buckets),
                            MAX_LARGE_TABLES + larger(CACHED_BUCKETS, keys / 64) / (buckets + 1));
    count = clamped(count - count % 2, keys > 4 * buckets ? 2 : 1, MAX_CHUNKS);
    bool leaves_threads_idle =
        2 * count < smaller(workers, keys / MIN_CHUNK_SIZE) && count < FEW_CHUNKS;
    if (sort->uses_ranges && (buckets > CACHED_BUCKETS || leaves_threads_idle))
        return plan_ranges(call, sort);
    return make_chunks(call, sort, count);
}

int plan_chunks(o3l_call *call, struct counting_sort *sort)
{
    return plan_for(call, sort, 1);
}

static inline void count_each(const struct counting_sort sort, int64_t begin, int64_t end,
                              bool wide, bool masked)
{
    const struct key_chunk *chunk = chunk_at(&sort, begin);
    const uint64_t low = (uint64_t)chunk->low, span = (uint64_t)chunk->span;
    int64_t *counts = cursors_of(&sort, chunk);
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++) {
        uint64_t key = wide ? ((const uint64_t *)sort.keys)[i] : ((const uint32_t *)sort.keys)[i];
        uint64_t bucket = masked ? key >> sort.shift & sort.mask : key - low;
        if (bucket < span)
            counts[bucket]++;
    }
}

static int count_range(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct counting_sort *sort = context;
    const struct key_chunk *chunk = chunk_at(sort, begin);
    if (begin % sort->chunk_size == 0 && chunk < sort->chunks + sort->chunk_count - 1 &&
        o3l_zero(call, cursors_of(sort, chunk), chunk->span * (int64_t)sizeof(int64_t)))
        return O3L_FAILED;
    if (sort->mask)
        sort->wide ? count_each(*sort, begin, end, true, true)
                   : count_each(*sort, begin, end, false, true);
    else
        sort->wide ? count_each(*sort, begin, end, true, false)
                   : count_each(*sort, begin, end, false, false);
    return O3L_OK;
}

/* A prefix sum of the counts in the order of (bucket, chunk), in pieces of `grain` buckets. */
struct cursor_scan {
    const struct counting_sort *sort;
    int64_t grain, *piece_splits;
};

static int total_counts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cursor_scan *scan = context;
    int64_t total = 0;
    for (int64_t i = 0; i < scan->sort->chunk_count; i++) {
        const struct key_chunk *chunk = scan->sort->chunks + i;
        const int64_t *counts = cursors_of(scan->sort, chunk);
        int64_t stop = smaller(end - chunk->low, chunk->span);
        for (int64_t at = larger(begin - chunk->low, 0); at < stop; at++)
            total += counts[at];
    }
    scan->piece_splits[begin / scan->grain + 1] = total;
    return O3L_OK;
}

/* With `exchanges`, each count of the buckets [begin, end) becomes the sum so far. */
static inline void add_counts(const struct counting_sort *sort, int64_t begin, int64_t end,
                              int64_t *restrict sums, bool exchanges)
{
    for (int64_t i = 0; i < sort->chunk_count; i++) {
        const struct key_chunk *chunk = sort->chunks + i;
        int64_t *restrict counts = cursors_of(sort, chunk);
        int64_t skipped = begin - chunk->low, stop = smaller(end - chunk->low, chunk->span);
        for (int64_t at = larger(skipped, 0); at < stop; at++) {
            int64_t count = counts[at];
            if (exchanges)
                counts[at] = sums[at - skipped];
            sums[at - skipped] += count;
        }
    }
}

static int64_t exclusive_scan(int64_t *values, int64_t count, int64_t total)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t value = values[i];
        values[i] = total;
        total += value;
    }
    return total;
}

static int counts_to_cursors(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cursor_scan *scan = context;
    int64_t total = scan->piece_splits[begin / scan->grain];
    if (scan->sort->chunk_count == 1) {
        exclusive_scan(scan->sort->splits + 1 + begin, end - begin, total);
        return O3L_OK;
    }
    for (; begin < end; begin += BUCKETS_PER_BLOCK) {
        int64_t starts[BUCKETS_PER_BLOCK] = {0}, stop = smaller(begin + BUCKETS_PER_BLOCK, end);
        add_counts(scan->sort, begin, stop, starts, false);
        total = exclusive_scan(starts, stop - begin, total);
        add_counts(scan->sort, begin, stop, starts, true);
    }
    return O3L_OK;
}

int count_keys(o3l_call *call, struct counting_sort *sort)
{
    if (!sort->chunks && plan_for(call, sort, call->worker_count))
        return O3L_FAILED;
    int64_t buckets = sort->bucket_count, cursors = sort->chunks[sort->chunk_count - 1].offset;
    int64_t grain = CURSORS_PER_TASK / (cursors / (buckets + 1) + 1);
    int64_t pieces = larger(pieces_of(buckets, grain), 1);
    struct cursor_scan scan = {sort, grain, o3l_scratch(call, pieces, sizeof(int64_t))};
    if (!scan.piece_splits || !(sort->cursors = o3l_scratch(call, cursors, sizeof(int64_t))) ||
        o3l_zero(call, sort->splits, (buckets + 1) * (int64_t)sizeof(int64_t)) ||
        for_each_chunk(call, sort, count_range, sort) ||
        o3l_parallel_for(call, (pieces - 1) * grain, grain, total_counts, &scan) ||
        prefix_sum(call, scan.piece_splits, pieces - 1))
        return O3L_FAILED;
    return o3l_parallel_for(call, buckets, grain, counts_to_cursors, &scan);
}

struct member_sort {
    struct counting_sort sort;
    const int32_t *given; /* the member that goes with each key, or NULL for its place */
    int32_t *members;
    int32_t *moved_keys; /* or NULL */
};

static int place_members(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct member_sort job = *(const struct member_sort *)context;
    const struct key_chunk chunk = *chunk_at(&job.sort, begin);
    const int64_t spare = job.sort.key_count + begin / job.sort.chunk_size;
    const uint32_t *keys = job.sort.keys;
    int64_t *cursors = cursors_at(&job.sort, begin), places[KEYS_PER_BLOCK];
    for (int64_t first = begin; first < end; first += KEYS_PER_BLOCK) {
        int64_t count = smaller(end - first, KEYS_PER_BLOCK);
        for (int64_t i = 0; i < count; i++) {
            /* A key that is left out goes to a spare place after the last, one for each chunk. */
            int64_t bucket = (int64_t)(keys[first + i] >> job.sort.shift) - chunk.low;
            places[i] = bucket < chunk.span ? cursors[bucket]++ : spare;
            __builtin_prefetch(job.members + places[i], 1);
        }
        if (job.given)
            for (int64_t i = 0; i < count; i++)
                job.members[places[i]] = job.given[first + i];
        else
            for (int64_t i = 0; i < count; i++)
                job.members[places[i]] = (int32_t)(first + i);
        for (int64_t i = 0; job.moved_keys && i < count; i++)
            job.moved_keys[places[i]] = (int32_t)keys[first + i];
    }
    return O3L_OK;
}

static int sort_members(o3l_call *call, struct member_sort *job)
{
    int64_t bytes = job->sort.key_count * (int64_t)sizeof(int32_t);
    if (count_keys(call, &job->sort) || touch_pages(call, job->members, bytes) ||
        (job->moved_keys && touch_pages(call, job->moved_keys, bytes)))
        return O3L_FAILED;
    return for_each_chunk(call, &job->sort, place_members, job);
}

/* Sorts scattered keys by their highest bits first, after which each chunk has a short range. */
static int presort(o3l_call *call, struct member_sort *job)
{
    int64_t count = job->sort.key_count, last = job->sort.bucket_count - 1;
    int64_t splits[(1 << PART_BITS) + 1];
    int shift = 64 - __builtin_clzll((uint64_t)last) - PART_BITS;
    struct member_sort parts = {
        {job->sort.keys, count, (last >> shift) + 1, false, shift, UINT32_MAX, .splits = splits},
        .members = o3l_scratch(call, count + MAX_CHUNKS, sizeof(int32_t)),
        .moved_keys = o3l_scratch(call, count + MAX_CHUNKS, sizeof(int32_t))};
    if (!parts.members || !parts.moved_keys || sort_members(call, &parts))
        return O3L_FAILED;
    job->given = parts.members;
    job->sort.keys = parts.moved_keys;
    job->sort.key_count = splits[parts.sort.bucket_count];
    return plan_for(call, &job->sort, call->worker_count);
}

int list_members(o3l_call *call, struct segments *segments, const int32_t *keys, int64_t key_count)
{
    if (!segments->splits)
        segments->splits = o3l_scratch(call, segments->count + 1, sizeof *segments->splits);
    segments->members = o3l_scratch(call, key_count + MAX_CHUNKS, sizeof *segments->members);
    if (!segments->splits || !segments->members)
        return O3L_FAILED;
    int64_t mark = o3l_mark(call);
    struct member_sort job = {
        {keys, key_count, segments->count, .splits = segments->splits, .uses_ranges = true},
        .members = segments->members};
    if (plan_for(call, &job.sort, call->worker_count) ||
        (job.sort.is_scattered && presort(call, &job)) || sort_members(call, &job))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}
