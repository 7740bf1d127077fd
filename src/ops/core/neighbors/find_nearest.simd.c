#include "nearest_rows.h"

struct nearest_search {
    struct trees trees;
    int32_t *kept; /* The length of each row without the query's own position, if that is asked. */
};

static bool is_at_query(const struct search *search, lane_int index, int64_t query)
{
    const real *p = (const real *)search->points->data + (int64_t)index * DIMS;
    const real *q = (const real *)search->queries->data + query * DIMS;
    return p[0] == q[0] && p[1] == q[1] && p[2] == q[2];
}

/* The rows of an item are equally long, and computing a row's start spares a cache miss. */
struct item_rows {
    const struct nearest_search *job;
    int64_t origin, length, k; /* A row may have room for more than the item has. */
};

ALWAYS_INLINE int64_t row_length(void *context, int64_t query)
{
    const struct item_rows *rows = context;
    int64_t start = rows->origin + query * rows->length;
    prefetch_entry(rows->job->trees.search, start);
    prefetch_entry(rows->job->trees.search, start + rows->length - 1);
    return rows->k;
}

ALWAYS_INLINE void store_row(void *context, struct row row)
{
    const struct item_rows *rows = context;
    const struct search *search = rows->job->trees.search;
    if (rows->job->kept) {
        int64_t kept = 0;
        for (int64_t i = 0; i < row.count * row.step; i += row.step)
            if (row.distances[i] > 0 || !is_at_query(search, row.indices[i], row.query)) {
                row.distances[kept * row.step] = row.distances[i];
                row.indices[kept++ * row.step] = row.indices[i];
            }
        rows->job->kept[row.query] = (int32_t)(row.count = kept);
    }
    write_row(search, rows->origin + row.query * rows->length, row);
}

static int search_run(o3l_call *call, void *context, struct run run)
{
    const struct nearest_search *job = context;
    const int64_t *splits = job->trees.search->row_splits + run.query_root->begin;
    int64_t length = splits[1] - splits[0];
    struct item_rows rows = {job, splits[0] - run.query_root->begin * length, length,
                             length < run.root->count ? length : run.root->count};
    return nearest_rows(call, &job->trees, run,
                        (struct nearest_visitor){row_length, store_row, &rows});
}

static void copy_result(void *context, int64_t from, int64_t to)
{
    const struct nearest_search *job = context;
    copy_row(job->trees.search, from, to);
    if (job->kept)
        job->kept[to] = job->kept[from];
}

static int close_gaps(o3l_call *call, struct search *search, const int32_t *kept)
{
    int64_t total = 0, work = 0, query_count = search->queries->shape[0];
    for (int64_t query = 0; query < query_count; query++) {
        copy_entries(search, search->row_splits[query], total, kept[query]);
        search->row_splits[query] = total;
        total += kept[query];
        if (note_work(call, &work, kept[query] + 1) != O3L_OK)
            return O3L_FAILED;
    }
    search->row_splits[query_count] = total;
    if (search->return_distances && o3l_shrink(call, search->distances, total) != O3L_OK)
        return O3L_FAILED;
    return o3l_shrink(call, search->indices, total);
}

int VARIANT(find_nearest)(o3l_call *call, struct search *search)
{
    struct nearest_search job = {0};
    int64_t query_count = search->queries->shape[0];
    if (search->ignore_query_point) {
        if (!(job.kept = o3l_scratch(call, query_count, sizeof *job.kept)))
            return O3L_FAILED;
        memset(job.kept, 0, (size_t)query_count * sizeof *job.kept);
    }
    int64_t grain = grain_for_rows(search->indices->size / query_count);
    if (VARIANT(trees_build)(call, &job.trees, search) != O3L_OK ||
        VARIANT(for_each_distinct_run)(call, &job.trees, grain, search_run, copy_result, &job) !=
            O3L_OK)
        return O3L_FAILED;
    return job.kept ? close_gaps(call, search, job.kept) : O3L_OK;
}
