/* Lists of pairs: sharing them out, and turning them round. */
#include <string.h>

#include "convolution.h"

enum { PAIRS_A_PART = 1 << 17, MOST_PARTS = 4, PAIRS_A_POLL = 1 << 18 };

int64_t first_row_from_work(const struct pairs *pairs, int64_t work)
{
    int64_t low = 0, high = pairs->row_count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (split_at(pairs, middle) + middle < work)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A counting sort. Each part of the list has a counter for every source, so parts are few. */
struct inversion {
    const struct convolution *convolution;
    int64_t part_size;
    int64_t *places; /* [part][source] */
    int32_t *rows;
    void *cells, *scales;
};

static int count_part(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct inversion *job = context;
    const struct pairs pairs = job->convolution->pairs;
    int64_t *counts = job->places + begin / job->part_size * pairs.source_count;
    memset(counts, 0, (size_t)pairs.source_count * sizeof *counts);
    for (int64_t pair = begin; pair < end;) {
        for (int64_t stop = at_most(pair + PAIRS_A_POLL, end); pair < stop; pair++)
            counts[source_at(&pairs, pair)]++;
        if (o3l_poll(call) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static inline void copy_item(void *to, int64_t place, const void *from, int64_t pair, int64_t bytes)
{
    memcpy((char *)to + place * bytes, (const char *)from + pair * bytes, (size_t)bytes);
}

static int64_t row_of_pair(const struct pairs *pairs, int64_t pair)
{
    int64_t low = 0, high = pairs->row_count - 1;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (pairs->splits[middle + 1] <= pair)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int fill_part(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct inversion job = *(const struct inversion *)context;
    const struct pairs pairs = job.convolution->pairs;
    bool doubles = job.convolution->dtype == O3L_F64;
    int64_t *places = job.places + begin / job.part_size * pairs.source_count;
    int64_t row = row_of_pair(&pairs, begin);
    for (int64_t pair = begin; pair < end;) {
        for (int64_t stop = at_most(pair + PAIRS_A_POLL, end); pair < stop; pair++) {
            while (pairs.splits[row + 1] <= pair && row + 1 < pairs.row_count)
                row++;
            int64_t place = at_most(places[source_at(&pairs, pair)]++, pairs.count - 1);
            job.rows[place] = (int32_t)row;
            if (job.cells && pairs.cells_are_bytes)
                copy_item(job.cells, place, pairs.cells, pair, 1);
            else if (job.cells)
                copy_item(job.cells, place, pairs.cells, pair, sizeof(int32_t));
            if (job.scales && doubles)
                copy_item(job.scales, place, pairs.scales, pair, sizeof(double));
            else if (job.scales)
                copy_item(job.scales, place, pairs.scales, pair, sizeof(float));
        }
        if (o3l_poll(call) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int invert_pairs(o3l_call *call, const struct convolution *convolution, struct pairs *inverse)
{
    const struct pairs *pairs = &convolution->pairs;
    int64_t count = pairs->count, sources = pairs->source_count;
    struct inversion job = {convolution, at_least(pieces_of(count, MOST_PARTS), PAIRS_A_PART),
                            .rows = o3l_scratch(call, count, sizeof(int32_t))};
    int64_t *splits = o3l_scratch(call, sources + 1, sizeof *splits);
    if (pairs->cells && !(job.cells = o3l_scratch(call, count, pairs->cells_are_bytes ? 1 : 4)))
        return O3L_FAILED;
    if (pairs->scales &&
        !(job.scales = o3l_scratch(call, count, o3l_item_bytes(convolution->dtype))))
        return O3L_FAILED;
    int64_t mark = o3l_mark(call), parts = pieces_of(count, job.part_size);
    job.places = o3l_scratch(call, parts * sources, sizeof *job.places);
    if (!job.rows || !splits || !job.places ||
        o3l_parallel_for(call, count, job.part_size, count_part, &job) != O3L_OK)
        return O3L_FAILED;
    splits[0] = 0;
    for (int64_t source = 0, place = 0; source < sources; splits[++source] = place)
        for (int64_t part = 0; part < parts; part++) {
            int64_t found = job.places[part * sources + source];
            job.places[part * sources + source] = place;
            place += found;
        }
    if (o3l_parallel_for(call, count, job.part_size, fill_part, &job) != O3L_OK)
        return O3L_FAILED;
    o3l_release(call, mark);
    *inverse = (struct pairs){.count = count,
                              .row_count = sources,
                              .source_count = pairs->row_count,
                              .splits = splits,
                              .sources = job.rows,
                              .cells = job.cells,
                              .cells_are_bytes = pairs->cells_are_bytes,
                              .scales = job.scales};
    return O3L_OK;
}
