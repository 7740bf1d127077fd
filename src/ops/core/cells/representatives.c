/* A hash table without probing, and so without a branch that depends on the data. All points write
 * their index into their slot, from the last to the first, so the lowest stays. Then each looks
 * whether that point has its own cell. The points of a cell win or lose together, and the losers
 * go into another round with another hash function. */
#include "representatives.h"

#include <string.h>

#include "core/sort/counting_sort.h"

enum { BLOCK = 1 << 20, CHECKED_AT_ONCE = 512, AHEAD = 48, LARGEST_TABLE_BITS = 28 };

/* More points than this are first dealt into parts, whose tables stay in cache. */
enum { MOST_UNDEALT = 1 << 18, POINTS_PER_PART = 1 << 15, MOST_PART_BITS = 11 };

struct cloud {
    const int32_t *cells;
    int32_t *leaders;
    int dims;
};

static inline bool same_cell(const int32_t *a, const int32_t *b, int dims)
{
    uint64_t difference = dims % 2 ? (uint32_t)(a[dims - 1] ^ b[dims - 1]) : 0;
    for (int axis = 0; axis + 1 < dims; axis += 2) {
        uint64_t pair_a, pair_b;
        memcpy(&pair_a, a + axis, sizeof pair_a);
        memcpy(&pair_b, b + axis, sizeof pair_b);
        difference |= pair_a ^ pair_b;
    }
    return !difference;
}

/* Turns slots into the points that hold them, and appends the losers. Returns their new end. */
static inline int32_t *check_slots(struct cloud cloud, int dims, const int32_t *table,
                                   int64_t begin, int64_t end, int32_t *losers)
{
    /* Short loops keep more loads in flight than one with two lookups in a row. */
    for (int64_t first = begin; first < end; first += CHECKED_AT_ONCE) {
        int64_t last = smaller(first + CHECKED_AT_ONCE, end);
        for (int64_t i = first; i < last; i++)
            cloud.leaders[i] = table[cloud.leaders[i]];
        bool lost[CHECKED_AT_ONCE];
        for (int64_t i = first; i < last; i++)
            lost[i - first] = !same_cell(cloud.cells + i * dims,
                                         cloud.cells + (int64_t)cloud.leaders[i] * dims, dims);
        for (int64_t i = first; i < last; i++) {
            *losers = (int32_t)i;
            losers += lost[i - first];
        }
    }
    return losers;
}

static int lead_subset(o3l_call *call, struct cloud cloud, const int32_t *subset, int64_t count,
                       int round);

static int lead(o3l_call *call, struct cloud cloud, int64_t count, int round)
{
    int bits = 4, dims = cloud.dims;
    while (bits < LARGEST_TABLE_BITS && (int64_t)1 << bits < count + count / 2)
        bits++;
    int64_t mark = o3l_mark(call);
    int32_t *losers = o3l_scratch(call, count, sizeof *losers), *losers_end = losers;
    int64_t table_mark = o3l_mark(call);
    int32_t *table = o3l_scratch(call, (int64_t)1 << bits, sizeof *table);
    if (!losers || !table)
        return O3L_FAILED;
    hash_kernel *hash = PICK_VARIANT(hash_cells, call, O3L_F32);
    for (int64_t end = count, begin; end > 0; end = begin) {
        begin = end - smaller(end, BLOCK);
        hash(cloud.cells + begin * dims, dims, end - begin, bits, round, false,
             cloud.leaders + begin);
        for (int64_t i = end - 1; i >= begin; i--)
            table[cloud.leaders[i]] = (int32_t)i;
        if (begin && o3l_poll(call))
            return O3L_FAILED;
    }
    for (int64_t begin = 0; begin < count; begin += BLOCK) {
        int64_t end = smaller(begin + BLOCK, count);
        losers_end = dims == 3   ? check_slots(cloud, 3, table, begin, end, losers_end)
                     : dims == 2 ? check_slots(cloud, 2, table, begin, end, losers_end)
                                 : check_slots(cloud, dims, table, begin, end, losers_end);
        if (begin && o3l_poll(call))
            return O3L_FAILED;
    }
    o3l_release(call, table_mark);
    if (lead_subset(call, cloud, losers, losers_end - losers, round + 1) != O3L_OK)
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

struct subset {
    struct cloud whole, part;
    const int32_t *points;
};

static int gather_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct subset subset = *(const struct subset *)context;
    int32_t *to = (int32_t *)subset.part.cells;
    int64_t dims = subset.whole.dims;
    for (int64_t i = begin; i < end; i++) {
        const int32_t *from = subset.whole.cells + subset.points[i] * dims;
        __builtin_prefetch(subset.whole.cells + subset.points[smaller(i + AHEAD, end - 1)] * dims);
        if (dims == 3)
            memcpy(to + i * 3, from, 3 * sizeof *to);
        else
            memcpy(to + i * dims, from, dims * sizeof *to);
    }
    return O3L_OK;
}

static int scatter_leaders(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct subset subset = *(const struct subset *)context;
    for (int64_t i = begin; i < end; i++)
        subset.whole.leaders[subset.points[i]] = subset.points[subset.part.leaders[i]];
    return O3L_OK;
}

/* The subset ascends, and holds all points of each of its cells. */
static int lead_subset(o3l_call *call, struct cloud cloud, const int32_t *subset, int64_t count,
                       int round)
{
    if (!count)
        return O3L_OK;
    int64_t mark = o3l_mark(call);
    int32_t *room = o3l_scratch(call, count, (cloud.dims + 1) * (int64_t)sizeof *room);
    if (!room)
        return O3L_FAILED;
    struct subset job = {cloud, {room + count, room, cloud.dims}, subset};
    if (serial_for(call, count, BLOCK, gather_cells, &job) || lead(call, job.part, count, round) ||
        serial_for(call, count, BLOCK, scatter_leaders, &job))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

struct deal {
    struct cloud cloud;
    int bits;
    struct segments parts;
};

static int choose_parts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct deal *deal = context;
    struct cloud cloud = deal->cloud;
    PICK_VARIANT(hash_cells, call, O3L_F32)(cloud.cells + begin * cloud.dims, cloud.dims,
                                            end - begin, deal->bits, 0, true,
                                            cloud.leaders + begin);
    return O3L_OK;
}

static int lead_parts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct deal *deal = context;
    const int64_t *splits = deal->parts.splits;
    for (int64_t part = begin; part < end; part++)
        if (lead_subset(call, deal->cloud, deal->parts.members + splits[part],
                        splits[part + 1] - splits[part], 1) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

static int deal_and_lead(o3l_call *call, struct cloud cloud, int64_t count)
{
    struct deal deal = {cloud, 4, {0}};
    while (deal.bits < MOST_PART_BITS && count >> deal.bits > POINTS_PER_PART)
        deal.bits++;
    deal.parts.count = (int64_t)1 << deal.bits;
    int64_t mark = o3l_mark(call);
    if (o3l_parallel_for(call, count, POINTS_PER_TASK, choose_parts, &deal) ||
        list_members(call, &deal.parts, cloud.leaders, count) ||
        o3l_parallel_for(call, deal.parts.count, 1, lead_parts, &deal))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

struct batch {
    struct cloud cloud;
    const int64_t *splits;
};

static int lead_items(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct batch *batch = context;
    for (int64_t item = begin; item < end; item++) {
        int64_t start = batch->splits[item], count = batch->splits[item + 1] - start;
        struct cloud cloud = batch->cloud;
        cloud.cells += start * cloud.dims;
        cloud.leaders += start;
        if (count > MOST_UNDEALT ? deal_and_lead(call, cloud, count) : lead(call, cloud, count, 1))
            return O3L_FAILED;
        for (int64_t i = 0; start && i < count; i++)
            cloud.leaders[i] += (int32_t)start;
    }
    return O3L_OK;
}

int32_t *find_representatives(o3l_call *call, const int32_t *cells, int dims,
                              const struct segments *items)
{
    int32_t *leaders = o3l_scratch(call, items->splits[items->count], sizeof *leaders);
    struct batch batch = {{cells, leaders, dims}, items->splits};
    if (!leaders || for_each_segment(call, items, POINTS_PER_TASK / 2, lead_items, &batch))
        return NULL;
    return leaders;
}
