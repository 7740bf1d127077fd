/* Rows within a radius that must be nearest first. */
#include "methods.h"
#include "nearest_rows.h"
#include "within_rows.h"

struct sorted_search {
    const struct trees *trees;
    struct search_output *output;
};

ALWAYS_INLINE int64_t sorted_length(void *context, int64_t query)
{
    const struct search_output *output = context;
    return output->row_splits[query + 1] - output->row_splits[query];
}

ALWAYS_INLINE void store_sorted(void *context, struct row row)
{
    const struct search_output *output = context;
    write_row(output, output->row_splits[row.query], row);
}

static int fill_sorted(o3l_call *call, void *context, struct run run)
{
    const struct sorted_search *job = context;
    return VARIANT(nearest_rows)(call, job->trees, run,
                                 (struct nearest_visitor){.length = sorted_length,
                                                          .visit = store_sorted,
                                                          .context = job->output,
                                                          .prefers_dense_rows = true});
}

static void copy_sorted(void *context, int64_t from, int64_t to)
{
    copy_row(((const struct sorted_search *)context)->output, from, to);
}

int VARIANT(find_counted_nearest)(o3l_call *call, const struct trees *trees,
                                  struct search_output *output)
{
    if (VARIANT(allocate_within)(call, trees, output) != O3L_OK)
        return O3L_FAILED;
    int64_t grain = grain_for_rows(output->indices->size / trees->search->layout.queries.count);
    return VARIANT(for_each_distinct_run)(call, trees, grain, fill_sorted, copy_sorted,
                                          &(struct sorted_search){trees, output});
}

static int sort_some_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct search_output *output = context;
    int64_t longest = 1;
    const int64_t *splits = output->row_splits;
    for (int64_t query = begin; query < end; query++)
        longest = larger(longest, splits[query + 1] - splits[query]);
    int64_t mark = o3l_mark(call);
    struct candidates row;
    if (VARIANT(candidates_allocate)(call, &row, longest) != O3L_OK)
        return O3L_FAILED;
    for (int64_t query = begin; query < end; query++) {
        int64_t start = splits[query];
        if ((row.count = splits[query + 1] - start) < 2)
            continue;
        memcpy(row.distances, entry_of(output->distances, start), (size_t)row.count * sizeof(real));
        for (int64_t i = 0; i < row.count; i++)
            row.indices[i] = output->index_dtype == O3L_I32
                                 ? ((const int32_t *)output->indices->data)[start + i]
                                 : (lane_int)((const int64_t *)output->indices->data)[start + i];
        if (VARIANT(keep_nearest)(&row) || o3l_poll_after(call, &row.work, row.count))
            return O3L_FAILED;
        write_row(output, start, (struct row){query, row.count, 1, row.distances, row.indices});
    }
    o3l_release(call, mark);
    return O3L_OK;
}

int VARIANT(find_and_sort)(o3l_call *call, const struct trees *trees, struct search_output *output)
{
    int64_t count = trees->search->layout.queries.count;
    bool keeps_distances = output->has_distances;
    output->has_distances = true;
    return VARIANT(find_within)(call, trees, output) ||
           o3l_parallel_for(call, count, grain_for_rows(output->indices->size / count),
                            sort_some_rows, output) ||
           (!keeps_distances && o3l_shrink(call, output->distances, 0));
}
