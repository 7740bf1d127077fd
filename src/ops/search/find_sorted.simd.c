#include "find_sorted.h"

#include "core/neighbors/nearest_rows.h"
#include "core/neighbors/within_rows.h"

ALWAYS_INLINE int64_t sorted_length(void *context, int64_t query)
{
    const struct search *search = context;
    return search->row_splits[query + 1] - search->row_splits[query];
}

ALWAYS_INLINE void store_sorted(void *context, struct row row)
{
    const struct search *search = context;
    write_row(search, search->row_splits[row.query], row);
}

static int fill_sorted(o3l_call *call, void *context, struct run run)
{
    const struct trees *trees = context;
    return nearest_rows(
        call, trees, run,
        (struct nearest_visitor){sorted_length, store_sorted, (void *)trees->search});
}

static void copy_sorted(void *context, int64_t from, int64_t to)
{
    copy_row(((const struct trees *)context)->search, from, to);
}

/* Once a row's length is known, it is that many nearest points. */
int VARIANT(find_sorted)(o3l_call *call, struct search *search)
{
    struct trees trees;
    int64_t query_count = search->queries->shape[0], *splits = search->row_splits;
    if (VARIANT(trees_build)(call, &trees, search) != O3L_OK ||
        VARIANT(allocate_within)(call, &trees, search) != O3L_OK)
        return O3L_FAILED;
    int64_t grain = grain_for_rows(splits[query_count] / (query_count + 1));
    return VARIANT(for_each_distinct_run)(call, &trees, grain, fill_sorted, copy_sorted, &trees);
}

static int sort_some_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct search *search = context;
    struct nearest nearest = {.call = call};
    const int64_t *splits = search->row_splits;
    for (int64_t query = begin; query < end; query++)
        nearest.k = larger(nearest.k, splits[query + 1] - splits[query]);
    int64_t mark = o3l_mark(call);
    struct candidates row;
    if (VARIANT(candidates_allocate)(call, &row, nearest.k) != O3L_OK)
        return O3L_FAILED;
    for (int64_t query = begin; query < end; query++) {
        int64_t start = splits[query];
        if ((row.count = splits[query + 1] - start) < 2)
            continue;
        memcpy(row.distances, entry_of(search->distances, start), (size_t)row.count * sizeof(real));
        for (int64_t i = 0; i < row.count; i++)
            row.indices[i] = search->index_dtype == O3L_I32
                                 ? ((const int32_t *)search->indices->data)[start + i]
                                 : (lane_int)((const int64_t *)search->indices->data)[start + i];
        if (VARIANT(keep_nearest)(&nearest, &row) || o3l_poll_after(call, &nearest.work, row.count))
            return O3L_FAILED;
        write_row(search, start, (struct row){query, row.count, 1, row.distances, row.indices});
    }
    o3l_release(call, mark);
    return O3L_OK;
}

int VARIANT(sort_rows)(o3l_call *call, struct search *search)
{
    int64_t count = search->queries->shape[0];
    return o3l_parallel_for(call, count, grain_for_rows(search->indices->size / (count + 1)),
                            sort_some_rows, search);
}

int VARIANT(find_counts)(o3l_call *call, struct search *search)
{
    struct trees trees;
    return VARIANT(trees_build)(call, &trees, search) ||
           VARIANT(count_within)(call, &trees, INT64_MAX, search->indices->data);
}
