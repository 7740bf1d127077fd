/* Records that fit the cache are sorted from the lowest digit up. More are first split by their
 * highest digit, which also gives the threads their work. */
#include "radix_sort.h"

#include <string.h>

#include "counting_sort.h"

enum {
    FEW_RECORDS = 32,
    CACHED_RECORDS = 1 << 17,
    DIGIT_BITS = 11,
    TOP_DIGIT_BITS = 9,
    MANY_RECORDS = 1 << 21
};
enum { RECORDS_PER_GROUP = 8, RECORDS_PER_LINE = 8, DIGITS_PER_COUNT = 3 };

static void insertion_sort(uint64_t *items, int64_t count, int low)
{
    for (int64_t i = 1; i < count; i++) {
        uint64_t item = items[i];
        int64_t place = i;
        for (; place > 0 && items[place - 1] >> low > item >> low; place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

static void counts_to_cursors(uint32_t *counts, uint64_t mask)
{
    for (uint32_t bucket = 0, total = 0; bucket <= mask; bucket++) {
        uint32_t count = counts[bucket];
        counts[bucket] = total;
        total += count;
    }
}

typedef uint32_t digit_table[1 << DIGIT_BITS];

static inline void count_digits(const struct records records, int shift, int digit, int digits,
                                digit_table *tables)
{
    const uint64_t mask = ((uint64_t)1 << digit) - 1;
    for (int table = 0; table < digits; table++)
        memset(tables[table], 0, sizeof(uint32_t) << digit);
    for (int64_t i = 0; i < records.count; i++) {
        uint64_t rest = records.items[i] >> shift;
        for (int table = 0; table < digits; table++, rest >>= digit)
            tables[table][rest & mask]++;
    }
}

/* A group takes all its places before it is moved, so that no read of a cursor waits to learn where
 * a record was written. */
static void move_by_digit(const struct records records, int shift, uint64_t mask, uint32_t *cursors)
{
    int64_t i = 0;
    for (; i + RECORDS_PER_GROUP <= records.count; i += RECORDS_PER_GROUP) {
        uint32_t places[RECORDS_PER_GROUP];
        for (int j = 0; j < RECORDS_PER_GROUP; j++)
            places[j] = cursors[records.items[i + j] >> shift & mask]++;
        uint64_t group[RECORDS_PER_GROUP];
        for (int j = 0; j < RECORDS_PER_GROUP; j++)
            group[j] = records.items[i + j];
        for (int j = 0; j < RECORDS_PER_GROUP; j++) {
            records.spare[places[j]] = group[j];
            __builtin_prefetch(records.spare + places[j] + RECORDS_PER_LINE, 1);
        }
    }
    for (; i < records.count; i++)
        records.spare[cursors[records.items[i] >> shift & mask]++] = records.items[i];
}

static void sort_in_cache(struct records *records)
{
    int bits = records->high - records->low;
    int widest = (int)smaller(DIGIT_BITS, 63 - __builtin_clzll((uint64_t)records->count));
    int passes = (bits + widest - 1) / widest, digit = (bits + passes - 1) / passes;
    uint64_t mask = ((uint64_t)1 << digit) - 1;
    digit_table tables[DIGITS_PER_COUNT];
    for (int shift = records->low, pass = 0; shift < records->high; shift += digit, pass++) {
        if (pass % DIGITS_PER_COUNT == 0) {
            if (passes - pass == 1)
                count_digits(*records, shift, digit, 1, tables);
            else if (passes - pass == 2)
                count_digits(*records, shift, digit, 2, tables);
            else
                count_digits(*records, shift, digit, DIGITS_PER_COUNT, tables);
        }
        counts_to_cursors(tables[pass % DIGITS_PER_COUNT], mask);
        move_by_digit(*records, shift, mask, tables[pass % DIGITS_PER_COUNT]);
        swap_buffers(records);
    }
}

struct digit_split {
    struct records records;
    struct counting_sort sort;
};

static int place_records(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct digit_split split = *(const struct digit_split *)context;
    int64_t *cursors = cursors_at(&split.sort, begin);
    for (int64_t i = begin; i < end; i++) {
        uint64_t item = split.records.items[i];
        uint64_t *to = split.records.spare + cursors[item >> split.sort.shift & split.sort.mask]++;
        *to = item;
        __builtin_prefetch(to + RECORDS_PER_LINE, 1);
    }
    return O3L_OK;
}

static int sort_buckets(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct digit_split *split = context;
    for (int64_t bucket = begin; bucket < end; bucket++) {
        int64_t start = split->sort.splits[bucket];
        uint64_t *home = split->records.items + start;
        struct records part = {home, split->records.spare + start,
                               split->sort.splits[bucket + 1] - start, split->records.low,
                               split->sort.shift};
        if (radix_sort(call, &part) != O3L_OK)
            return O3L_FAILED;
        if (part.items != home)
            memcpy(home, part.items, part.count * sizeof *home);
    }
    return O3L_OK;
}

static int split_and_sort(o3l_call *call, struct records *records)
{
    int64_t mark = o3l_mark(call), splits[(1 << DIGIT_BITS) + 1];
    int digit = (int)smaller(records->count > MANY_RECORDS ? DIGIT_BITS : TOP_DIGIT_BITS,
                             records->high - records->low);
    struct segments buckets = {(int64_t)1 << digit, splits, NULL};
    struct digit_split split = {*records,
                                {records->items, records->count, buckets.count, true,
                                 records->high - digit, buckets.count - 1, .splits = splits}};
    if (count_keys(call, &split.sort) ||
        touch_pages(call, records->spare, records->count * (int64_t)sizeof(uint64_t)) ||
        for_each_chunk(call, &split.sort, place_records, &split))
        return O3L_FAILED;
    o3l_release(call, mark);
    swap_buffers(records);
    split.records = *records;
    return for_each_segment(call, &buckets, CACHED_RECORDS / 4, sort_buckets, &split);
}

int radix_sort(o3l_call *call, struct records *records)
{
    if (records->high <= records->low)
        return O3L_OK;
    if (records->count > CACHED_RECORDS)
        return split_and_sort(call, records);
    if (records->count > FEW_RECORDS)
        sort_in_cache(records);
    else
        insertion_sort(records->items, records->count, records->low);
    return O3L_OK;
}
