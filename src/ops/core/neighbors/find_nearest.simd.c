/* The nearest points in rows whose lengths are known beforehand. */
#include "methods.h"
#include "nearest_rows.h"

enum { ENTRIES_PER_TASK = 1 << 18 };

struct nearest_search {
    const struct trees *trees;
    struct search_output *output;
    int32_t *kept; /* The length of each row without the query's own position, if that is asked. */
};

/* The rows of an item are equally long, and computing a row's start spares a cache miss. */
struct item_rows {
    const struct nearest_search *job;
    int64_t origin, length;
    int64_t filled, k; /* At most the number of the item's points, and of its finite ones. */
};

static struct item_rows rows_of_item(const struct nearest_search *job, int64_t item)
{
    const struct search *search = job->trees->search;
    const struct search_output *output = job->output;
    struct item_rows rows = {.job = job, .length = search->request.k};
    if (output->row_splits) {
        int64_t first = search->layout.queries.splits[item];
        rows.length = output->row_splits[first + 1] - output->row_splits[first];
        rows.origin = output->row_splits[first] - first * rows.length;
    }
    rows.filled = smaller(rows.length, search->layout.points.splits[item + 1] -
                                           search->layout.points.splits[item]);
    rows.k = smaller(rows.length, forest_root(&job->trees->points, item)->count);
    return rows;
}

static int pad_piece(o3l_call *call, void *output, int64_t begin, int64_t end)
{
    (void)call;
    pad_entries(output, begin, end - begin, INFINITY);
    return O3L_OK;
}

static void pad_unsearched(void *context, int64_t query)
{
    const struct nearest_search *job = context;
    const struct search *search = job->trees->search;
    const struct search_output *output = job->output;
    struct item_rows rows = rows_of_item(
        job, o3l_row_of(search->layout.queries.splits, search->layout.item_count, query));
    bool is_missing = output->marks_missing && !is_finite_query(search, query);
    pad_entries(output, rows.origin + query * rows.length, is_missing ? rows.length : rows.filled,
                is_missing ? NAN : INFINITY);
}

static bool is_at_query(const struct search *search, lane_int index, int64_t query)
{
    const real *p = (const real *)search->layout.points.values + (int64_t)index * DIMS;
    const real *q = (const real *)search->layout.queries.values + query * DIMS;
    return p[0] == q[0] && p[1] == q[1] && p[2] == q[2];
}

static int64_t row_length(void *context, int64_t query)
{
    (void)query;
    return ((const struct item_rows *)context)->k;
}

ALWAYS_INLINE void store_row(void *context, struct row row)
{
    const struct item_rows *rows = context;
    const struct search *search = rows->job->trees->search;
    const struct search_output *output = rows->job->output;
    if (rows->job->kept) {
        int64_t kept = 0;
        for (int64_t i = 0; i < row.count * row.step; i += row.step)
            if (row.distances[i] > 0 || !is_at_query(search, row.indices[i], row.query)) {
                row.distances[kept * row.step] = row.distances[i];
                row.indices[kept++ * row.step] = row.indices[i];
            }
        rows->job->kept[row.query] = (int32_t)(row.count = kept);
    }
    int64_t start = rows->origin + row.query * rows->length;
    write_row(output, start, row);
    if (row.count < rows->filled && !rows->job->kept)
        pad_entries(output, start + row.count, rows->filled - row.count, INFINITY);
}

static int search_run(o3l_call *call, void *context, struct run run)
{
    const struct nearest_search *job = context;
    struct item_rows rows = rows_of_item(job, run.item);
    struct even_rows even = {job->output, rows.origin, rows.length, rows.k};
    bool is_even = !job->kept && rows.k == rows.filled;
    return VARIANT(nearest_rows)(call, job->trees, run,
                                 (struct nearest_visitor){.length = row_length,
                                                          .visit = store_row,
                                                          .context = &rows,
                                                          .even_rows = is_even ? &even : NULL,
                                                          .prefers_dense_rows = true});
}

static void copy_result(void *context, int64_t from, int64_t to)
{
    const struct nearest_search *job = context;
    const struct search *search = job->trees->search;
    const struct search_output *output = job->output;
    if (output->row_splits)
        copy_row(output, from, to);
    else
        copy_entries(output, from * search->request.k, to * search->request.k, search->request.k);
    if (job->kept)
        job->kept[to] = job->kept[from];
}

static int close_gaps(o3l_call *call, struct search_output *output, const int32_t *kept,
                      int64_t query_count)
{
    int64_t total = 0, work = 0;
    for (int64_t query = 0; query < query_count; query++) {
        copy_entries(output, output->row_splits[query], total, kept[query]);
        output->row_splits[query] = total;
        total += kept[query];
        if (o3l_poll_after(call, &work, kept[query] + 1) != O3L_OK)
            return O3L_FAILED;
    }
    output->row_splits[query_count] = total;
    if (output->has_distances && o3l_shrink(call, output->distances, total) != O3L_OK)
        return O3L_FAILED;
    return o3l_shrink(call, output->indices, total);
}

/* Rows may be far longer than their item, so that padding gets a parallel loop of its own. */
static int pad_beyond_items(o3l_call *call, const struct search *search,
                            struct search_output *output)
{
    for (int64_t item = 0; !output->row_splits && item < search->layout.item_count; item++)
        if (search->layout.points.splits[item + 1] - search->layout.points.splits[item] <
            search->request.k)
            return o3l_parallel_for(call, output->indices->size, ENTRIES_PER_TASK, pad_piece,
                                    output);
    return O3L_OK;
}

int VARIANT(find_nearest)(o3l_call *call, const struct trees *trees, struct search_output *output)
{
    const struct search *search = trees->search;
    struct nearest_search job = {.trees = trees, .output = output};
    int64_t query_count = search->layout.queries.count;
    if (search->request.drop_coincident &&
        !(job.kept = o3l_scratch_zeroed(call, query_count, sizeof *job.kept)))
        return O3L_FAILED;
    int64_t grain = grain_for_rows(output->indices->size / query_count);
    return pad_beyond_items(call, search, output) ||
           VARIANT(for_each_unsearched)(call, trees, pad_unsearched, &job) ||
           VARIANT(for_each_distinct_run)(call, trees, grain, search_run, copy_result, &job) ||
           (job.kept && close_gaps(call, output, job.kept, query_count));
}
