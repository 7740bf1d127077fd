/* Wide rows are listed by segment, and then gathered. For narrow rows the listing would be
 * most of the work, so they are added straight into a table. Each chunk of the index has a table of
 * its own, for the segments that it reaches, and the tables are then added in order. */
#include "scatter.h"

#include <math.h>
#include <stdatomic.h>

#include "core/cells/representatives.h"
#include "core/segments/compensated.h"
#include "core/sort/counting_sort.h"

enum { ROWS_PER_TASK = 1 << 16, MAX_NARROW_CHANNELS = 4, SEGMENTS_PER_BLOCK = 256 };
enum { TABLE_BYTES_PER_ROW = 48, SMALL_TABLE_BYTES = 1 << 21 };

struct index_copy {
    const o3l_array *index;
    int64_t size;
    int32_t *keys;
};

static int copy_index(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct index_copy copy = *(const struct index_copy *)context;
    bool wide = copy.index->dtype == O3L_I64;
    const void *index = copy.index->data;
    for (int64_t i = begin; i < end; i++) {
        uint32_t key = wide ? (uint32_t)((const int64_t *)index)[i] : ((const uint32_t *)index)[i];
        copy.keys[i] = key < (uint32_t)copy.size ? (int32_t)key : 0;
    }
    return O3L_OK;
}

/* A copy, which no other thread can change between the count and the fill. NULL on failure. */
static int32_t *copy_keys(o3l_call *call, const o3l_array *index, int64_t size)
{
    struct index_copy copy = {index, size, o3l_scratch(call, index->size, sizeof(int32_t))};
    return !copy.keys || o3l_parallel_for(call, index->size, ROWS_PER_TASK, copy_index, &copy)
               ? NULL
               : copy.keys;
}

int segments_of_index(o3l_call *call, struct segments *segments, const o3l_array *index,
                      int64_t size)
{
    const int32_t *keys = copy_keys(call, index, size);
    *segments = (struct segments){size, NULL, NULL};
    return keys ? list_members(call, segments, keys, index->size) : O3L_FAILED;
}

/* Where the segments outnumber the rows, each is numbered by its first row instead. */
int groups_of_index(o3l_call *call, struct segments *groups, const o3l_array *index, int64_t size)
{
    if (size <= 2 * index->size)
        return segments_of_index(call, groups, index, size);
    struct segments all = {1, (int64_t[]){0, index->size}, NULL};
    const int32_t *keys = copy_keys(call, index, size);
    if (!keys || !(keys = find_representatives(call, keys, 1, &all)))
        return O3L_FAILED;
    *groups = (struct segments){index->size, NULL, NULL};
    return list_members(call, groups, keys, index->size);
}

/* A segment's entry is a slot for the sum of each channel; for f64 then one for what rounding lost
 * of each; and for a mean then the count. For an extreme of one f32 it is the best rank. */
union slot {
    double real;
    uint64_t integer;
};

struct table_sum {
    const struct reduction *reduction;
    struct counting_sort plan;
    int64_t slots; /* of an entry */
    union slot *tables;
    atomic_bool overflowed;
};

static inline __attribute__((always_inline)) void
add_rows(const struct table_sum *sum, int64_t begin, int64_t end, o3l_dtype dtype, int64_t channels)
{
    const struct key_chunk chunk = *chunk_at(&sum->plan, begin);
    const bool wide = sum->plan.wide, counts = sum->reduction->reducer == REDUCE_MEAN;
    const void *index = sum->plan.keys, *values = sum->reduction->values;
    const int64_t slots = sum->slots;
    union slot *table = sum->tables + chunk.offset * slots;
    for (int64_t i = begin; i < end; i++) {
        uint64_t key = wide ? ((const uint64_t *)index)[i] : ((const uint32_t *)index)[i];
        if ((key -= (uint64_t)chunk.low) >= (uint64_t)chunk.span)
            continue; /* Another thread has changed the index. */
        union slot *entry = table + key * slots;
        for (int64_t c = 0, at = i * channels; c < channels; c++, at++) {
            if (dtype == O3L_F32)
                entry[c].real += ((const float *)values)[at];
            else if (dtype == O3L_F64)
                ADD_COMPENSATED(entry[c].real, entry[channels + c].real,
                                ((const double *)values)[at]);
            else
                entry[c].integer += ((const uint64_t *)values)[at];
        }
        if (counts)
            entry[slots - 1].real += 1;
    }
}

static inline __attribute__((always_inline)) void
add_rows_of(const struct table_sum *sum, int64_t begin, int64_t end, o3l_dtype dtype)
{
    int64_t channels = sum->reduction->channels;
    if (channels == 1)
        add_rows(sum, begin, end, dtype, 1);
    else if (channels == 2)
        add_rows(sum, begin, end, dtype, 2);
    else if (channels == 3)
        add_rows(sum, begin, end, dtype, 3);
    else
        add_rows(sum, begin, end, dtype, MAX_NARROW_CHANNELS);
}

/* The common case of one float a row, with nothing left to decide in the loop. */
static void add_floats(const struct table_sum *sum, int64_t begin, int64_t end)
{
    const struct key_chunk chunk = *chunk_at(&sum->plan, begin);
    const uint64_t *index = sum->plan.keys;
    const float *values = sum->reduction->values;
    union slot *table = sum->tables + chunk.offset;
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++) {
        uint64_t key = index[i] - (uint64_t)chunk.low;
        if (key < (uint64_t)chunk.span)
            table[key].real += values[i];
    }
}

/* A rank is a value's place in the order of floats above its row's complement, so the highest rank
 * is the first winner. 0 stands for none. */
static void rank_rows(const struct table_sum *sum, int64_t begin, int64_t end)
{
    const struct key_chunk chunk = *chunk_at(&sum->plan, begin);
    const struct reduction reduction = *sum->reduction;
    const float sign = reduction.reducer == REDUCE_MAX ? 1 : -1, *values = reduction.values;
    const void *index = sum->plan.keys;
    const bool wide = sum->plan.wide;
    union slot *table = sum->tables + chunk.offset;
    for (int64_t i = begin; i < end; i++) {
        uint64_t key = wide ? ((const uint64_t *)index)[i] : ((const uint32_t *)index)[i];
        if ((key -= (uint64_t)chunk.low) >= (uint64_t)chunk.span)
            continue;
        float value = sign * values[i] + 0; /* The two zeros tie. */
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        uint64_t order = bits ^ ((uint32_t)((int32_t)bits >> 31) | 1U << 31);
        if (!(value > -INFINITY)) {
            if (reduction.is_lenient)
                continue;
            order = isnan(value) ? UINT32_MAX : order;
        }
        uint64_t rank = order << 32 | (uint32_t)~i, best = table[key].integer;
        table[key].integer = rank > best ? rank : best;
    }
}

static int add_to_table(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct table_sum *sum = context;
    if (is_extreme(sum->reduction->reducer))
        rank_rows(sum, begin, end);
    else if (sum->reduction->dtype == O3L_F32 && sum->slots == 1 && sum->plan.wide)
        add_floats(sum, begin, end);
    else if (sum->reduction->dtype == O3L_F32)
        add_rows_of(sum, begin, end, O3L_F32);
    else if (sum->reduction->dtype == O3L_F64)
        add_rows_of(sum, begin, end, O3L_F64);
    else
        add_rows_of(sum, begin, end, O3L_I64);
    return O3L_OK;
}

/* Adds the entries [begin, end) of the other tables to `totals`, the table of all segments. */
static void join_tables(const struct table_sum *sum, union slot *totals, int64_t begin, int64_t end)
{
    for (int64_t i = 0, slots = sum->slots; i < sum->plan.chunk_count - 1; i++) {
        const struct key_chunk chunk = sum->plan.chunks[i];
        int64_t first = larger(begin, chunk.low) * slots;
        int64_t stop = smaller(end, chunk.low + chunk.span) * slots;
        const union slot *table = sum->tables;
        int64_t shift = (chunk.offset - chunk.low) * slots;
        if (is_extreme(sum->reduction->reducer))
            for (int64_t at = first; at < stop; at++) {
                uint64_t rank = table[at + shift].integer;
                totals[at].integer = rank > totals[at].integer ? rank : totals[at].integer;
            }
        else if (holds_integers(sum->reduction))
            for (int64_t at = first; at < stop; at++)
                totals[at].integer += table[at + shift].integer;
        else
            for (int64_t at = first; at < stop; at++)
                totals[at].real += table[at + shift].real;
    }
}

static void write_extremes(const struct reduction *reduction, const union slot *ranks,
                           int64_t begin, int64_t end)
{
    for (int64_t segment = begin; segment < end; segment++) {
        uint64_t rank = ranks[segment].integer;
        uint32_t row = ~(uint32_t)rank;
        ((float *)reduction->results)[segment] = rank ? ((const float *)reduction->values)[row] : 0;
        reduction->winners[segment] = rank ? (int64_t)row : no_winner(reduction);
    }
}

static int write_sums(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct table_sum *sum = context;
    const struct reduction reduction = *sum->reduction;
    const int64_t slots = sum->slots, channels = reduction.channels;
    union slot *totals = sum->tables + sum->plan.chunks[sum->plan.chunk_count - 1].offset * slots;
    join_tables(sum, totals, begin, end);
    if (is_extreme(reduction.reducer)) {
        write_extremes(&reduction, totals, begin, end);
        return O3L_OK;
    }
    if (slots == channels) {
        if (reduction.dtype == O3L_I64)
            memcpy((int64_t *)reduction.results + begin * slots, totals + begin * slots,
                   (end - begin) * slots * sizeof *totals);
        else
            for (int64_t at = begin * slots; at < end * slots; at++)
                ((float *)reduction.results)[at] = (float)totals[at].real;
        return O3L_OK;
    }
    bool finite = true;
    for (int64_t segment = begin; segment < end; segment++) {
        const union slot *entry = totals + segment * slots;
        double count = reduction.reducer == REDUCE_MEAN ? entry[slots - 1].real : 1;
        double divisor = count > 1 ? count : 1;
        for (int64_t c = 0, at = segment * channels; c < channels; c++, at++) {
            if (reduction.dtype == O3L_F32) {
                ((float *)reduction.results)[at] = (float)(entry[c].real / divisor);
            } else {
                double total = entry[c].real + entry[channels + c].real;
                ((double *)reduction.results)[at] = divisor > 1 ? total / divisor : total;
                finite &= isfinite(total) != 0;
            }
        }
    }
    if (!finite)
        sum->overflowed = true;
    return O3L_OK;
}

static bool suits_a_table(const struct reduction *reduction)
{
    if (is_extreme(reduction->reducer))
        return reduction->channels == 1 && reduction->dtype == O3L_F32;
    if (reduction->channels > MAX_NARROW_CHANNELS)
        return false;
    return !holds_integers(reduction) || (reduction->dtype == O3L_I64 && reduction->is_lenient &&
                                          reduction->reducer == REDUCE_SUM);
}

/* Sets `done` unless the tables would be too large or too few, or a sum of doubles is not finite.
 */
static int sum_in_tables(o3l_call *call, const struct reduction *reduction, const o3l_array *index,
                         bool *done)
{
    int64_t size = reduction->segments.count, mark = o3l_mark(call);
    struct table_sum sum = {
        reduction,
        {index->data, index->size, size, index->dtype == O3L_I64, .uses_ranges = true},
        .slots = reduction->channels * (reduction->dtype == O3L_F64 ? 2 : 1) +
                 (reduction->reducer == REDUCE_MEAN)};
    if (plan_chunks(call, &sum.plan) != O3L_OK)
        return O3L_FAILED;
    int64_t entries = sum.plan.chunks[sum.plan.chunk_count - 1].offset + size;
    int64_t entry_bytes = sum.slots * (int64_t)sizeof(union slot);
    if (sum.plan.is_scattered ||
        entries * entry_bytes > SMALL_TABLE_BYTES + TABLE_BYTES_PER_ROW * index->size)
        return O3L_OK;
    if (!(sum.tables = o3l_scratch_zeroed(call, entries, entry_bytes)) ||
        for_each_chunk(call, &sum.plan, add_to_table, &sum) ||
        o3l_parallel_for(call, size, larger(ROWS_PER_TASK * size / entries, SEGMENTS_PER_BLOCK),
                         write_sums, &sum))
        return O3L_FAILED;
    o3l_release(call, mark);
    *done = !sum.overflowed;
    return O3L_OK;
}

int reduce_by_index(o3l_call *call, struct reduction *reduction, const o3l_array *index)
{
    bool done = !reduction->channels;
    if (!done && suits_a_table(reduction) && sum_in_tables(call, reduction, index, &done))
        return O3L_FAILED;
    if (done)
        return O3L_OK;
    if (segments_of_index(call, &reduction->segments, index, reduction->segments.count) != O3L_OK)
        return O3L_FAILED;
    return reduce_segments(call, reduction);
}
