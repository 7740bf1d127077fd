/* A hash table without probing, and so without a branch that depends on the data. All rows write
 * their index into their slot, from the last to the first, so the lowest stays. Then each checks
 * whether that row equals it. Equal rows pass or collide together, and those that collide go into
 * another round with another hash function. */
#include "representatives.h"

#include <string.h>

#include "core/sort/counting_sort.h"

enum {
    ROWS_PER_BLOCK = 1 << 11,
    ROWS_PER_POLL = 1 << 20,
    ROWS_AHEAD = 48,
    MIN_TABLE_BITS = 4,
    MAX_TABLE_BITS = 28
};

/* More rows than this are first partitioned by blocks of cells, so that each table stays in cache
 * and each part is a task. */
enum { MAX_UNPARTITIONED = 1 << 18, ROWS_PER_PART = 1 << 14, MAX_PART_BITS = 11 };
enum { MIN_ROWS_WITH_RUNS = 1 << 11, RUN_SAMPLES = 128, MAX_SAMPLED_CHANGES = RUN_SAMPLES * 2 / 5 };
enum { LARGE_BLOCK_BITS = 6, SAMPLE_SIZE = 2048 };

struct cell_rows {
    const int32_t *cells;
    int32_t *representatives;
    int dims;
    bool counts; /* as count_equal_rows */
};

static int count_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    PICK_F32_VARIANT(count_represented, call)(context, begin, end);
    return O3L_OK;
}

static int hash_subset(o3l_call *call, struct cell_rows rows, const int32_t *subset, int64_t count,
                       int round);

static int hash_rows(o3l_call *call, struct cell_rows rows, int64_t count, int round)
{
    struct cell_hash hash = {MIN_TABLE_BITS, round, 0};
    while (hash.bits < MAX_TABLE_BITS && (int64_t)1 << hash.bits < count + count / 2)
        hash.bits++;
    int64_t mark = o3l_mark(call);
    int32_t *collided = o3l_scratch(call, count, sizeof *collided), *collided_end = collided;
    int64_t table_mark = o3l_mark(call);
    int32_t *table = o3l_scratch(call, (int64_t)1 << hash.bits, sizeof *table);
    int32_t *slots = rows.representatives;
    if (!collided || !table)
        return O3L_FAILED;
    for (int64_t end = count, begin, unpolled = 0; end > 0; end = begin) {
        begin = end - smaller(end, ROWS_PER_BLOCK);
        PICK_F32_VARIANT(hash_cells, call)(hash, rows.cells + begin * rows.dims, rows.dims,
                                           end - begin, slots + begin);
        for (int64_t i = end - 1; i >= begin; i--) {
            __builtin_prefetch(table + slots[larger(i - ROWS_AHEAD, begin)], 1);
            table[slots[i]] = (int32_t)i;
        }
        if ((unpolled += end - begin) % ROWS_PER_POLL == 0 && o3l_poll(call))
            return O3L_FAILED;
    }
    for (int64_t begin = 0; begin < count; begin += ROWS_PER_POLL) {
        if (begin && o3l_poll(call))
            return O3L_FAILED;
        collided_end = PICK_F32_VARIANT(look_up_slots,
                                        call)(table, rows.cells, rows.dims, slots, begin,
                                              smaller(begin + ROWS_PER_POLL, count), collided_end);
    }
    o3l_release(call, table_mark);
    struct cell_rows uncounted = {rows.cells, rows.representatives, rows.dims, false};
    if (hash_subset(call, uncounted, collided, collided_end - collided, round + 1) != O3L_OK)
        return O3L_FAILED;
    o3l_release(call, mark);
    return rows.counts ? serial_for(call, count, ROWS_PER_POLL, count_rows, slots) : O3L_OK;
}

static bool has_long_runs(struct cell_rows rows, int64_t count)
{
    if (count < MIN_ROWS_WITH_RUNS || count > ROWS_PER_POLL)
        return false;
    int changes = 0;
    for (int64_t i = 0; i < RUN_SAMPLES; i++) {
        const int32_t *cell = rows.cells + i * (count / RUN_SAMPLES) * rows.dims;
        changes += memcmp(cell, cell + rows.dims, rows.dims * sizeof *cell) != 0;
    }
    return changes <= MAX_SAMPLED_CHANGES;
}

/* Where equal rows come in runs, only the first of each run is hashed. */
static int hash_rows_or_runs(o3l_call *call, struct cell_rows rows, int64_t count, int round)
{
    if (!has_long_runs(rows, count))
        return hash_rows(call, rows, count, round);
    int64_t mark = o3l_mark(call);
    struct runs runs = {.starts = o3l_scratch(call, count + 1, sizeof(int32_t)),
                        .cells = o3l_scratch(call, count * rows.dims, sizeof(int32_t))};
    if (!runs.starts || !runs.cells)
        return O3L_FAILED;
    PICK_F32_VARIANT(find_runs, call)(rows.cells, rows.dims, count, &runs);
    if (!(runs.representatives = o3l_scratch(call, runs.count, sizeof(int32_t))) ||
        hash_rows(call, (struct cell_rows){runs.cells, runs.representatives, rows.dims, false},
                  runs.count, round))
        return O3L_FAILED;
    PICK_F32_VARIANT(expand_runs, call)(&runs, rows.counts, rows.representatives);
    o3l_release(call, mark);
    return O3L_OK;
}

struct subset {
    struct cell_rows whole, part;
    const int32_t *chosen;
};

static inline void gather_each(const struct subset subset, int64_t begin, int64_t end, int64_t dims)
{
    const int32_t *from = subset.whole.cells;
    for (int64_t i = begin; i < end; i++) {
        __builtin_prefetch(from + subset.chosen[smaller(i + ROWS_AHEAD, end - 1)] * dims);
        memcpy((int32_t *)subset.part.cells + i * dims, from + subset.chosen[i] * dims,
               dims * sizeof *from);
    }
}

static int gather_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct subset *subset = context;
    if (subset->whole.dims == 3)
        gather_each(*subset, begin, end, 3);
    else if (subset->whole.dims == 2)
        gather_each(*subset, begin, end, 2);
    else
        gather_each(*subset, begin, end, subset->whole.dims);
    return O3L_OK;
}

static int scatter_representatives(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct subset subset = *(const struct subset *)context;
    for (int64_t i = begin; i < end; i++) {
        int32_t local = subset.part.representatives[i], is_count = local >> 31;
        subset.whole.representatives[subset.chosen[i]] =
            (local & is_count) | (subset.chosen[local & ~is_count] & ~is_count);
    }
    return O3L_OK;
}

/* The subset ascends, and with each row holds all that equal it. */
static int hash_subset(o3l_call *call, struct cell_rows rows, const int32_t *subset, int64_t count,
                       int round)
{
    if (!count)
        return O3L_OK;
    int64_t mark = o3l_mark(call);
    int32_t *room = o3l_scratch(call, count, (rows.dims + 1) * (int64_t)sizeof *room);
    if (!room)
        return O3L_FAILED;
    struct subset copy = {rows, {room + count, room, rows.dims, rows.counts}, subset};
    if (serial_for(call, count, ROWS_PER_POLL, gather_cells, &copy) ||
        hash_rows_or_runs(call, copy.part, count, round) ||
        serial_for(call, count, ROWS_PER_POLL, scatter_representatives, &copy))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

struct partition {
    struct cell_rows rows;
    struct cell_hash hash;
    struct segments parts;
};

/* How many rows of a sample fall in the fullest part. */
static int fullest_part(o3l_call *call, struct cell_rows rows, int64_t count, struct cell_hash hash)
{
    int16_t loads[1 << MAX_PART_BITS] = {0};
    int fullest = 0;
    for (int64_t i = 0; i < SAMPLE_SIZE; i++) {
        int32_t part;
        const int32_t *cell = rows.cells + i * (count / SAMPLE_SIZE) * rows.dims;
        PICK_F32_VARIANT(hash_cells, call)(hash, cell, rows.dims, 1, &part);
        fullest = (int)larger(fullest, ++loads[part]);
    }
    return fullest;
}

/* Large blocks keep the runs of a scan together. Smaller ones are for a cloud that has few blocks.
 */
static struct cell_hash choose_partition(o3l_call *call, struct cell_rows rows, int64_t count)
{
    struct cell_hash hash = {MIN_TABLE_BITS, 0, LARGE_BLOCK_BITS};
    while (hash.bits < MAX_PART_BITS && count >> hash.bits > ROWS_PER_PART)
        hash.bits++;
    int64_t fair_load = SAMPLE_SIZE * (int64_t)POINTS_PER_TASK / count + SAMPLE_SIZE / 128;
    while (hash.block_bits && fullest_part(call, rows, count, hash) > fair_load)
        hash.block_bits -= 2;
    return hash;
}

static int assign_parts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct partition *partition = context;
    struct cell_rows rows = partition->rows;
    PICK_F32_VARIANT(hash_cells, call)(partition->hash, rows.cells + begin * rows.dims, rows.dims,
                                       end - begin, rows.representatives + begin);
    return O3L_OK;
}

static int hash_parts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct partition *partition = context;
    const int64_t *splits = partition->parts.splits;
    for (int64_t part = begin; part < end; part++)
        if (hash_subset(call, partition->rows, partition->parts.members + splits[part],
                        splits[part + 1] - splits[part], 1) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

static int partition_and_hash(o3l_call *call, struct cell_rows rows, int64_t count)
{
    struct partition partition = {rows, choose_partition(call, rows, count), {0}};
    partition.parts.count = (int64_t)1 << partition.hash.bits;
    int64_t mark = o3l_mark(call);
    if (for_each_piece(call, count, assign_parts, &partition) ||
        list_members(call, &partition.parts, rows.representatives, count) ||
        o3l_parallel_for(call, partition.parts.count, 1, hash_parts, &partition))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

struct batch {
    struct cell_rows rows;
    const int64_t *splits;
};

struct item_shift {
    int32_t *representatives;
    int32_t start;
};

static int shift_to_batch(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct item_shift item = *(const struct item_shift *)context;
    for (int64_t i = begin; i < end; i++)
        item.representatives[i] += item.representatives[i] < 0 ? 0 : item.start;
    return O3L_OK;
}

static int hash_items(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct batch *batch = context;
    for (int64_t item = begin; item < end; item++) {
        int64_t start = batch->splits[item], count = batch->splits[item + 1] - start;
        struct cell_rows rows = batch->rows;
        rows.cells += start * rows.dims;
        rows.representatives += start;
        if (count > MAX_UNPARTITIONED ? partition_and_hash(call, rows, count)
                                      : hash_rows_or_runs(call, rows, count, 1))
            return O3L_FAILED;
        if (start && for_each_piece(call, count, shift_to_batch,
                                    &(struct item_shift){rows.representatives, (int32_t)start}))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int32_t *hash_batch(o3l_call *call, const int32_t *cells, int dims,
                           const struct segments *items, bool counts)
{
    int32_t *found = o3l_scratch(call, items->splits[items->count], sizeof *found);
    struct batch batch = {{cells, found, dims, counts}, items->splits};
    return !found || for_each_segment(call, items, POINTS_PER_TASK / 2, hash_items, &batch) ? NULL
                                                                                            : found;
}

int32_t *find_representatives(o3l_call *call, const int32_t *cells, int dims,
                              const struct segments *items)
{
    return hash_batch(call, cells, dims, items, false);
}

int32_t *count_equal_rows(o3l_call *call, const int32_t *cells, int dims,
                          const struct segments *items)
{
    return hash_batch(call, cells, dims, items, true);
}
