/* The nearest points in rows whose lengths are known beforehand. */
#include "nearest_in_order.h"
#include "nearest_rows.h"

enum { ENTRIES_PER_TASK = 1 << 18 };

struct nearest_search {
    struct trees trees;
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
    const struct search *search = job->trees.search;
    struct item_rows rows = {.job = job, .length = search->k};
    if (search->row_splits) {
        int64_t first = search->query_splits[item];
        rows.length = search->row_splits[first + 1] - search->row_splits[first];
        rows.origin = search->row_splits[first] - first * rows.length;
    }
    rows.filled = smaller(rows.length, search->point_splits[item + 1] - search->point_splits[item]);
    rows.k = smaller(rows.length, forest_root(&job->trees.points, item)->count);
    return rows;
}

static void pad(const struct search *search, int64_t place, int64_t count, real distance)
{
    int64_t item = o3l_item_bytes(search->index_dtype);
    memset((char *)search->indices->data + place * item, -1, (size_t)(count * item));
    if (search->return_distances)
        write_distances(search, place, &distance, count, 0);
}

static int pad_piece(o3l_call *call, void *search, int64_t begin, int64_t end)
{
    (void)call;
    pad(search, begin, end - begin, INFINITY);
    return O3L_OK;
}

static void pad_unsearched(void *context, int64_t query)
{
    const struct nearest_search *job = context;
    const struct search *search = job->trees.search;
    struct item_rows rows =
        rows_of_item(job, o3l_row_of(search->query_splits, search->item_count, query));
    bool is_missing = search->euclidean && !is_finite_query(search, query);
    pad(search, rows.origin + query * rows.length, is_missing ? rows.length : rows.filled,
        is_missing ? NAN : INFINITY);
}

static bool is_at_query(const struct search *search, lane_int index, int64_t query)
{
    const real *p = (const real *)search->points->data + (int64_t)index * DIMS;
    const real *q = (const real *)search->queries->data + query * DIMS;
    return p[0] == q[0] && p[1] == q[1] && p[2] == q[2];
}

ALWAYS_INLINE int64_t row_length(void *context, int64_t query)
{
    const struct item_rows *rows = context;
    int64_t start = rows->origin + query * rows->length;
    prefetch_entry(rows->job->trees.search, start);
    prefetch_entry(rows->job->trees.search, start + rows->k - 1);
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
    int64_t start = rows->origin + row.query * rows->length;
    write_row(search, start, row);
    if (row.count < rows->filled && !rows->job->kept)
        pad(search, start + row.count, rows->filled - row.count, INFINITY);
}

static int search_run(o3l_call *call, void *context, struct run run)
{
    const struct nearest_search *job = context;
    struct item_rows rows = rows_of_item(job, run.item);
    return nearest_rows(call, &job->trees, run,
                        (struct nearest_visitor){row_length, store_row, &rows});
}

static void copy_result(void *context, int64_t from, int64_t to)
{
    const struct nearest_search *job = context;
    const struct search *search = job->trees.search;
    if (search->row_splits)
        copy_row(search, from, to);
    else
        copy_entries(search, from * search->k, to * search->k, search->k);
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
        if (o3l_poll_after(call, &work, kept[query] + 1) != O3L_OK)
            return O3L_FAILED;
    }
    search->row_splits[query_count] = total;
    if (search->return_distances && o3l_shrink(call, search->distances, total) != O3L_OK)
        return O3L_FAILED;
    return o3l_shrink(call, search->indices, total);
}

/* Rows may be far longer than their item, so that padding gets a parallel loop of its own. */
static int pad_beyond_items(o3l_call *call, struct search *search)
{
    for (int64_t item = 0; !search->row_splits && item < search->item_count; item++)
        if (search->point_splits[item + 1] - search->point_splits[item] < search->k)
            return o3l_parallel_for(call, search->indices->size, ENTRIES_PER_TASK, pad_piece,
                                    search);
    return O3L_OK;
}

static int search_in_trees(o3l_call *call, struct search *search)
{
    struct nearest_search job = {0};
    int64_t query_count = search->queries->shape[0];
    if (search->ignore_query_point &&
        !(job.kept = o3l_scratch_zeroed(call, query_count, sizeof *job.kept)))
        return O3L_FAILED;
    int64_t grain = grain_for_rows(search->indices->size / query_count);
    return pad_beyond_items(call, search) || VARIANT(trees_build)(call, &job.trees, search) ||
           VARIANT(for_each_unsearched)(call, &job.trees, pad_unsearched, &job) ||
           VARIANT(for_each_distinct_run)(call, &job.trees, grain, search_run, copy_result, &job) ||
           (job.kept && close_gaps(call, search, job.kept));
}

static int search_one_each(o3l_call *call, struct search search)
{
    struct forest points;
    bool is_done = false;
    if (VARIANT(build_point_trees)(call, &points, &search) ||
        VARIANT(nearest_in_order)(call, &search, &points, &is_done))
        return O3L_FAILED;
    search.forest = &points;
    return is_done ? O3L_OK : search_in_trees(call, &search);
}

int VARIANT(find_nearest)(o3l_call *call, struct search *search)
{
    const int64_t *shape = search->queries->shape;
    if (!search->indices->size)
        return O3L_OK;
    if (search->k == 1 && search->indices->size == shape[0] && shape[1] == DIMS &&
        !search->ignore_query_point && !VARIANT(is_self_search)(search))
        return search_one_each(call, *search);
    return search_in_trees(call, search);
}
