/* Each chunk of the index has a table of its own, for the segments that it reaches, and the tables
 * are then joined in order. */
#include "scatter_tables.h"

#include <math.h>
#include <stdatomic.h>

#include "core/segments/compensated.h"
#include "core/sort/counting_sort.h"

enum { ROWS_PER_TASK = 1 << 16, MAX_NARROW_CHANNELS = 4, SEGMENTS_PER_BLOCK = 256 };
enum { TABLE_BYTES_PER_ROW = 48, SMALL_TABLE_BYTES = 1 << 21, LONG_SEGMENT = 100 };

/* In a scan, a row often has the key of the one before, and must wait for its entry to be stored.
 * So a loop takes rows from several parts of its range in turn. It reads their keys first, since a
 * load also waits until the processor knows where all earlier stores go. */
enum { STREAMS = 4, ORDERS_PER_BLOCK = 1024 };
#define FOR_EACH_IN_STREAMS(begin, end, key_of_row, statement)                                     \
    do {                                                                                           \
        const int64_t length_ = ((end) - (begin)) / STREAMS;                                       \
        for (int64_t first_ = (begin); first_ < (begin) + length_; first_++) {                     \
            uint64_t keys_[STREAMS];                                                               \
            _Pragma("GCC unroll 4") for (int64_t i_ = 0; i_ < STREAMS; i_++)                       \
            {                                                                                      \
                const int64_t row = first_ + i_ * length_;                                         \
                keys_[i_] = (key_of_row);                                                          \
            }                                                                                      \
            _Pragma("GCC unroll 4") for (int64_t i_ = 0; i_ < STREAMS; i_++)                       \
            {                                                                                      \
                const int64_t row = first_ + i_ * length_;                                         \
                const uint64_t key = keys_[i_];                                                    \
                (statement);                                                                       \
            }                                                                                      \
        }                                                                                          \
        for (int64_t row = (begin) + STREAMS * length_; row < (end); row++) {                      \
            const uint64_t key = (key_of_row);                                                     \
            (statement);                                                                           \
        }                                                                                          \
    } while (0)

/* For an extreme, a segment's entry is its best rank. For a sum it has a slot for each channel, and
 * then the count, if that is needed. Floats are added as doubles. That is accurate enough for f64
 * only up to LONGEST_SEGMENT terms, so its entries count, and longer sums are made again with a
 * further slot for what rounding lost of each channel. */
enum adding { ADD_F32, ADD_F64, ADD_F64_COMPENSATED, ADD_I32, ADD_I64 };

union slot {
    double real;
    uint64_t integer;
    int64_t whole;
};

struct table_sum {
    const struct reduction *reduction;
    struct counting_sort plan;
    int64_t slots; /* of an entry */
    enum adding adding;
    bool counts;
    union slot *tables;
    atomic_bool overflowed, needs_compensation;
};

#define INLINED static inline __attribute__((always_inline))

/* Where the key at `place` is in the chunk's table. That is past its span for -1, and for a key
 * that another thread has changed. */
INLINED uint64_t key_at(const void *index, bool wide, int64_t place, struct key_chunk chunk)
{
    uint64_t key = wide ? ((const uint64_t *)index)[place] : ((const uint32_t *)index)[place];
    return key - (uint64_t)chunk.low;
}

INLINED int64_t sum_slots(enum adding adding, int64_t channels, bool counts)
{
    return channels * (adding == ADD_F64_COMPENSATED ? 2 : 1) + counts;
}

/* Returns whether an integer has wrapped round. */
INLINED bool add_row(union slot *table, uint64_t key, struct key_chunk chunk, const void *values,
                     int64_t row, enum adding adding, int64_t channels, bool counts)
{
    if (__builtin_expect(key >= (uint64_t)chunk.span, 0))
        return false;
    const int64_t slots = sum_slots(adding, channels, counts);
    union slot *entry = table + key * slots;
    if (channels == 1 && counts && (adding == ADD_F32 || adding == ADD_F64)) {
        /* One store for both. */
        typedef double pair __attribute__((vector_size(16)));
        pair both;
        memcpy(&both, entry, sizeof both);
        both += (pair){
            adding == ADD_F32 ? ((const float *)values)[row] : ((const double *)values)[row], 1};
        memcpy(entry, &both, sizeof both);
        return false;
    }
    bool wrapped = false;
    for (int64_t c = 0, at = row * channels; c < channels; c++, at++) {
        if (adding == ADD_F32)
            entry[c].real += ((const float *)values)[at];
        else if (adding == ADD_F64)
            entry[c].real += ((const double *)values)[at];
        else if (adding == ADD_F64_COMPENSATED)
            ADD_COMPENSATED(entry[c].real, entry[channels + c].real, ((const double *)values)[at]);
        else if (adding == ADD_I32)
            entry[c].whole += ((const int32_t *)values)[at];
        else
            wrapped |= __builtin_add_overflow(entry[c].whole, ((const int64_t *)values)[at],
                                              &entry[c].whole);
    }
    if (counts && adding != ADD_I32 && adding != ADD_I64)
        entry[slots - 1].real += 1;
    else if (counts)
        entry[slots - 1].whole += 1;
    return wrapped;
}

INLINED void add_rows(struct table_sum *sum, int64_t begin, int64_t end, enum adding adding,
                      int64_t channels, bool wide, bool counts)
{
    const struct key_chunk chunk = *chunk_at(&sum->plan, begin);
    const void *index = sum->plan.keys, *values = sum->reduction->values;
    union slot *table = sum->tables + chunk.offset * sum->slots;
    bool wrapped = false;
    FOR_EACH_IN_STREAMS(begin, end, key_at(index, wide, row, chunk),
                        wrapped |=
                        add_row(table, key, chunk, values, row, adding, channels, counts));
    if (wrapped)
        sum->overflowed = true;
}

/* The common case of one value a row leaves nothing to decide in the loop. */
INLINED void add_rows_of(struct table_sum *sum, int64_t begin, int64_t end, enum adding adding)
{
    int64_t channels = sum->reduction->channels;
    bool wide = sum->plan.wide, counts = sum->counts;
    if (channels == 1 && wide && !counts)
        add_rows(sum, begin, end, adding, 1, true, false);
    else if (channels == 1 && wide)
        add_rows(sum, begin, end, adding, 1, true, true);
    else if (channels == 1)
        add_rows(sum, begin, end, adding, 1, wide, counts);
    else if (channels == 2)
        add_rows(sum, begin, end, adding, 2, wide, counts);
    else if (channels == 3)
        add_rows(sum, begin, end, adding, 3, wide, counts);
    else
        add_rows(sum, begin, end, adding, MAX_NARROW_CHANNELS, wide, counts);
}

/* A rank is a value's order above its row's complement, so the highest rank is the first winner,
 * and 0 stands for none:
 *
 *     4-byte values   slot 0: | order, 32 bits | ~row, 32 bits |
 *     8-byte values   slot 0: | 0 | ~row, 32 bits |    slot 1: | order, 64 bits | */
INLINED void raise_rank(union slot *entry, int64_t slots, uint64_t low, uint64_t high)
{
    if (slots == 1) {
        entry->integer = low > entry->integer ? low : entry->integer;
        return;
    }
    uint64_t old_low = entry[0].integer, old_high = entry[1].integer;
    uint64_t wins = -(uint64_t)(((unsigned __int128)high << 64 | low) >
                                ((unsigned __int128)old_high << 64 | old_low));
    entry[0].integer = old_low ^ ((old_low ^ low) & wins);
    entry[1].integer = high > old_high ? high : old_high;
}

/* In `long_segments` few rows beat the best so far, so a branch is predictable and spares a store.
 */
INLINED void rank_row(union slot *table, uint64_t key, struct key_chunk chunk, int64_t slots,
                      uint64_t order, int64_t row, bool long_segments)
{
    if (__builtin_expect(key >= (uint64_t)chunk.span, 0))
        return;
    union slot *entry = table + key * slots;
    uint64_t low = slots == 1 ? order << 32 | (uint32_t)~row : (uint32_t)~row;
    bool loses = slots == 1 ? low < entry[0].integer : order < entry[1].integer;
    if (long_segments && __builtin_expect(loses, 1))
        return;
    raise_rank(entry, slots, low, order);
}

INLINED void rank_rows(o3l_call *call, const struct table_sum *sum, int64_t begin, int64_t end,
                       int64_t slots, bool wide, bool long_segments)
{
    const struct key_chunk chunk = *chunk_at(&sum->plan, begin);
    const void *index = sum->plan.keys;
    union slot *table = sum->tables + chunk.offset * slots;
    order_kernel *find_orders = PICK_VARIANT(find_orders, call, sum->reduction->dtype);
    union {
        uint32_t narrow[ORDERS_PER_BLOCK];
        uint64_t wide[ORDERS_PER_BLOCK];
    } orders;
    for (int64_t first = begin; first < end; first += ORDERS_PER_BLOCK) {
        int64_t count = smaller(end - first, ORDERS_PER_BLOCK);
        find_orders(sum->reduction, first, count, &orders);
        FOR_EACH_IN_STREAMS(
            first, first + count, key_at(index, wide, row, chunk),
            rank_row(table, key, chunk, slots,
                     slots == 1 ? orders.narrow[row - first] : orders.wide[row - first], row,
                     long_segments));
    }
}

static int rank_in_table(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct table_sum *sum = context;
    bool wide = sum->plan.wide;
    bool is_long = sum->plan.chunk_size >= LONG_SEGMENT * chunk_at(&sum->plan, begin)->span;
    if (sum->slots == 1 && is_long)
        rank_rows(call, sum, begin, end, 1, wide, true);
    else if (sum->slots == 1)
        rank_rows(call, sum, begin, end, 1, wide, false);
    else if (is_long)
        rank_rows(call, sum, begin, end, 2, wide, true);
    else
        rank_rows(call, sum, begin, end, 2, wide, false);
    return O3L_OK;
}

static int add_to_table(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct table_sum *sum = context;
    if (sum->adding == ADD_F32)
        add_rows_of(sum, begin, end, ADD_F32);
    else if (sum->adding == ADD_F64_COMPENSATED)
        add_rows_of(sum, begin, end, ADD_F64_COMPENSATED);
    else if (sum->adding == ADD_F64)
        add_rows_of(sum, begin, end, ADD_F64);
    else if (sum->adding == ADD_I32)
        add_rows_of(sum, begin, end, ADD_I32);
    else
        add_rows_of(sum, begin, end, ADD_I64);
    return O3L_OK;
}

/* Adds the entries [begin, end) of the other tables to `totals`, the table of all segments. */
static void join_tables(struct table_sum *sum, union slot *totals, int64_t begin, int64_t end)
{
    bool wrapped = false;
    for (int64_t i = 0, slots = sum->slots; i < sum->plan.chunk_count - 1; i++) {
        const struct key_chunk chunk = sum->plan.chunks[i];
        int64_t first = larger(begin, chunk.low) * slots;
        int64_t stop = smaller(end, chunk.low + chunk.span) * slots;
        const union slot *table = sum->tables;
        int64_t shift = (chunk.offset - chunk.low) * slots;
        if (is_extreme(sum->reduction->reducer))
            for (int64_t at = first; at < stop; at += slots)
                raise_rank(totals + at, slots, table[at + shift].integer,
                           table[at + shift + slots - 1].integer);
        else if (holds_integers(sum->reduction))
            for (int64_t at = first; at < stop; at++)
                wrapped |= __builtin_add_overflow(totals[at].whole, table[at + shift].whole,
                                                  &totals[at].whole);
        else
            for (int64_t at = first; at < stop; at++)
                totals[at].real += table[at + shift].real;
    }
    if (wrapped)
        sum->overflowed = true;
}

INLINED void write_extremes(struct reduction reduction, const union slot *ranks, int64_t slots,
                            int64_t begin, int64_t end)
{
    const int64_t item = 4 * slots;
    const bool integers = holds_integers(&reduction);
    for (int64_t segment = begin; segment < end; segment++) {
        const union slot *entry = ranks + segment * slots;
        uint64_t order = slots == 1 ? entry->integer >> 32 : entry[1].integer;
        /* Masks, since no branch could predict which segments are empty. */
        int64_t won = -(int64_t)((integers ? entry->integer : order) != 0);
        int64_t row = ~(uint32_t)entry->integer & won;
        union element value = {.i64 = 0};
        memcpy(&value, (const char *)reduction.values + row * item, (size_t)item);
        value.i64 = (value.i64 & won) | (reduction.fill.i64 & ~won);
        memcpy((char *)reduction.results + segment * item, &value, (size_t)item);
        reduction.winners[segment] = row | (reduction.no_winner & ~won);
    }
}

INLINED void write_totals(struct table_sum *sum, const union slot *totals, int64_t begin,
                          int64_t end, enum adding adding, int64_t channels, bool counts,
                          bool is_plain)
{
    const struct reduction reduction = *sum->reduction;
    const int64_t slots = sum_slots(adding, channels, counts),
                  item = o3l_item_bytes(reduction.dtype);
    int fit = 1, is_short = 1;
    for (int64_t segment = begin; segment < end; segment++) {
        const union slot *entry = totals + segment * slots;
        bool is_empty = !is_plain && !entry[slots - 1].integer;
        bool divides = !is_plain && reduction.reducer == REDUCE_MEAN;
        if (adding == ADD_F64)
            is_short &= entry[slots - 1].real <= LONGEST_SEGMENT;
        for (int64_t c = 0, at = segment * channels; c < channels; c++, at++) {
            if (is_empty) {
                memcpy((char *)reduction.results + at * item, &reduction.fill, (size_t)item);
            } else if (adding == ADD_F32) {
                ((float *)reduction.results)[at] =
                    (float)(divides ? entry[c].real / entry[slots - 1].real : entry[c].real);
            } else if (adding == ADD_F64 || adding == ADD_F64_COMPENSATED) {
                double total =
                    adding == ADD_F64 ? entry[c].real : entry[c].real + entry[channels + c].real;
                ((double *)reduction.results)[at] = divides ? total / entry[slots - 1].real : total;
                fit &= fabs(total) < INFINITY;
            } else if (adding == ADD_I32) {
                ((int32_t *)reduction.results)[at] = (int32_t)entry[c].whole;
                fit &= entry[c].whole == (int32_t)entry[c].whole;
            } else {
                ((int64_t *)reduction.results)[at] = entry[c].whole;
            }
        }
    }
    if (!fit)
        sum->overflowed = true;
    if (!is_short)
        sum->needs_compensation = true;
}

/* A plain sum neither divides nor fills. */
static bool is_plain_sum(const struct reduction *reduction)
{
    return reduction->reducer == REDUCE_SUM && !reduction->fill.i64;
}

INLINED void write_sums(struct table_sum *sum, const union slot *totals, int64_t begin, int64_t end,
                        enum adding adding)
{
    bool is_plain = is_plain_sum(sum->reduction);
    if (sum->reduction->channels == 1 && is_plain)
        write_totals(sum, totals, begin, end, adding, 1, adding == ADD_F64, true);
    else
        write_totals(sum, totals, begin, end, adding, sum->reduction->channels, sum->counts,
                     is_plain);
}

static int write_results(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct table_sum *sum = context;
    union slot *totals =
        sum->tables + sum->plan.chunks[sum->plan.chunk_count - 1].offset * sum->slots;
    join_tables(sum, totals, begin, end);
    if (is_extreme(sum->reduction->reducer) && sum->slots == 1)
        write_extremes(*sum->reduction, totals, 1, begin, end);
    else if (is_extreme(sum->reduction->reducer))
        write_extremes(*sum->reduction, totals, 2, begin, end);
    else if (sum->adding == ADD_F32)
        write_sums(sum, totals, begin, end, ADD_F32);
    else if (sum->adding == ADD_F64)
        write_sums(sum, totals, begin, end, ADD_F64);
    else if (sum->adding == ADD_F64_COMPENSATED)
        write_sums(sum, totals, begin, end, ADD_F64_COMPENSATED);
    else if (sum->adding == ADD_I32)
        write_sums(sum, totals, begin, end, ADD_I32);
    else
        write_sums(sum, totals, begin, end, ADD_I64);
    return O3L_OK;
}

bool suits_a_table(const struct reduction *reduction)
{
    return reduction->channels <= (is_extreme(reduction->reducer) ? 1 : MAX_NARROW_CHANNELS);
}

static int fill_tables(o3l_call *call, const struct reduction *reduction, const o3l_array *index,
                       enum adding adding, bool *done)
{
    int64_t size = reduction->segments.count, mark = o3l_mark(call);
    bool counts = !is_plain_sum(reduction) || adding == ADD_F64;
    struct table_sum sum = {
        reduction,
        {index->data, index->size, size, index->dtype == O3L_I64, .uses_ranges = true},
        .slots = is_extreme(reduction->reducer) ? o3l_item_bytes(reduction->dtype) / 4
                                                : sum_slots(adding, reduction->channels, counts),
        .adding = adding,
        .counts = counts};
    if (plan_chunks(call, &sum.plan) != O3L_OK)
        return O3L_FAILED;
    int64_t entries = sum.plan.chunks[sum.plan.chunk_count - 1].offset + size;
    int64_t entry_bytes = sum.slots * (int64_t)sizeof(union slot);
    if (sum.plan.is_scattered ||
        entries * entry_bytes > SMALL_TABLE_BYTES + TABLE_BYTES_PER_ROW * index->size)
        return O3L_OK;
    if (!(sum.tables = o3l_scratch_zeroed(call, entries, entry_bytes)) ||
        for_each_chunk(call, &sum.plan,
                       is_extreme(reduction->reducer) ? rank_in_table : add_to_table, &sum) ||
        o3l_parallel_for(call, size, larger(ROWS_PER_TASK * size / entries, SEGMENTS_PER_BLOCK),
                         write_results, &sum))
        return O3L_FAILED;
    o3l_release(call, mark);
    if (sum.needs_compensation && !sum.overflowed)
        return fill_tables(call, reduction, index, ADD_F64_COMPENSATED, done);
    *done = !sum.overflowed;
    return O3L_OK;
}

int reduce_in_tables(o3l_call *call, const struct reduction *reduction, const o3l_array *index,
                     bool *done)
{
    enum adding adding = reduction->dtype == O3L_I32 ? ADD_I32 : ADD_I64;
    if (reduction->dtype == O3L_F32)
        adding = ADD_F32;
    if (reduction->dtype == O3L_F64) {
        bool may_be_short = index->size / reduction->segments.count < LONGEST_SEGMENT / 8;
        adding = may_be_short ? ADD_F64 : ADD_F64_COMPENSATED;
    }
    return fill_tables(call, reduction, index, adding, done);
}
