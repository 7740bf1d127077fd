/* Lists of pairs: splitting them into tasks, and inverting them by a counting sort. */
#include <string.h>

#include "convolution.h"
#include "core/segments/row_work.h"
#include "core/sort/counting_sort.h"

enum { PAIRS_PER_BLOCK = 2048 };

int64_t first_row_from_work(const struct pairs *pairs, int64_t work)
{
    struct row_work rows = {pairs->splits, pairs->row_count, pairs->count, 1};
    return first_row_from(&rows, work);
}

struct inversion {
    const struct convolution *convolution;
    struct counting_sort sort;
    int32_t *rows;
    void *cells, *scales;
};

static inline void scatter(void *to, const int64_t *places, const void *from, int64_t first,
                           int64_t count, int64_t bytes)
{
    for (int64_t i = 0; i < count; i++)
        memcpy((char *)to + places[i] * bytes, (const char *)from + (first + i) * bytes,
               (size_t)bytes);
}

/* Notes the row of each pair, starting the search at `row`. Returns the last. */
static int64_t list_rows(const struct pairs *pairs, int64_t row, int64_t begin, int64_t end,
                         int32_t *rows)
{
    for (int64_t pair = begin;; row++) {
        int64_t stop = row + 1 < pairs->row_count ? pairs->splits[row + 1] : end;
        stop = clamped(stop, pair, end);
        fill_padded(rows + (pair - begin), stop - pair, (int32_t)row);
        if ((pair = stop) == end)
            return row;
    }
}

static int place_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct inversion inversion = *(const struct inversion *)context;
    const struct pairs pairs = inversion.convolution->pairs;
    const struct key_chunk chunk = *chunk_at(&inversion.sort, begin);
    int64_t *cursors = cursors_at(&inversion.sort, begin);
    int64_t row = o3l_row_of(pairs.splits, pairs.row_count, begin), places[PAIRS_PER_BLOCK];
    int32_t rows[PAIRS_PER_BLOCK + FILL_STEP];
    for (int64_t first = begin; first < end; first += PAIRS_PER_BLOCK) {
        int64_t count = smaller(end - first, PAIRS_PER_BLOCK);
        row = list_rows(&pairs, row, first, first + count, rows);
        /* A source leaves its chunk's range only if another thread has changed it since the count.
         */
        for (int64_t i = 0; i < count; i++) {
            uint64_t key = (uint64_t)(source_at(&pairs, first + i) - chunk.low);
            places[i] = key < (uint64_t)chunk.span ? smaller(cursors[key]++, pairs.count - 1) : 0;
        }
        scatter(inversion.rows, places, rows, 0, count, sizeof(int32_t));
        if (inversion.cells && pairs.cells_are_bytes)
            scatter(inversion.cells, places, pairs.cells, first, count, 1);
        else if (inversion.cells)
            scatter(inversion.cells, places, pairs.cells, first, count, sizeof(int32_t));
        if (inversion.scales && inversion.convolution->dtype == O3L_F64)
            scatter(inversion.scales, places, pairs.scales, first, count, sizeof(double));
        else if (inversion.scales)
            scatter(inversion.scales, places, pairs.scales, first, count, sizeof(float));
    }
    return O3L_OK;
}

int invert_pairs(o3l_call *call, const struct convolution *convolution, struct pairs *inverse)
{
    const struct pairs *pairs = &convolution->pairs;
    int64_t count = pairs->count, sources = pairs->source_count;
    int64_t *splits = o3l_scratch(call, sources + 1, sizeof *splits);
    struct inversion inversion = {
        convolution,
        {pairs->sources, count, sources, .splits = splits, .uses_ranges = true},
        .rows = o3l_scratch(call, count, sizeof(int32_t))};
    if (pairs->cells &&
        !(inversion.cells = o3l_scratch(call, count, pairs->cells_are_bytes ? 1 : 4)))
        return O3L_FAILED;
    if (pairs->scales &&
        !(inversion.scales = o3l_scratch(call, count, o3l_item_bytes(convolution->dtype))))
        return O3L_FAILED;
    int64_t mark = o3l_mark(call);
    if (!inversion.rows || !splits || count_keys(call, &inversion.sort) != O3L_OK ||
        for_each_chunk(call, &inversion.sort, place_pairs, &inversion) != O3L_OK)
        return O3L_FAILED;
    o3l_release(call, mark);
    *inverse = (struct pairs){.count = count,
                              .row_count = sources,
                              .source_count = pairs->row_count,
                              .splits = splits,
                              .sources = inversion.rows,
                              .cells = inversion.cells,
                              .cells_are_bytes = pairs->cells_are_bytes,
                              .scales = inversion.scales};
    return O3L_OK;
}
