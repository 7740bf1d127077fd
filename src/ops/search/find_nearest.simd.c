#include "../tree/nearest.h"
#include "trees.h"

enum { NEIGHBORS_A_TASK = 1 << 13, MOST_QUERIES_A_TASK = 256 };

struct job {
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
    int64_t origin, length;
};

static struct item_rows rows_of(const struct search *search, struct run run)
{
    const int64_t *splits = search->row_splits + run.query_root->begin;
    int64_t length = splits[1] - splits[0];
    return (struct item_rows){splits[0] - run.query_root->begin * length, length};
}

/* The neighbours lie `step` apart. */
ALWAYS_INLINE void write_row(const struct job *job, struct item_rows rows, int64_t query, int64_t k,
                             real *distances, lane_int *indices, int64_t step)
{
    const struct search *search = job->trees.search;
    if (job->kept) {
        int64_t kept = 0;
        for (int64_t i = 0; i < k * step; i += step)
            if (distances[i] > 0 || !is_at_query(search, indices[i], query)) {
                distances[kept * step] = distances[i];
                indices[kept++ * step] = indices[i];
            }
        job->kept[query] = (int32_t)(k = kept);
    }
    int64_t start = rows.origin + query * rows.length;
    write_indices(search, start, indices, k, step);
    if (search->return_distances) {
        real *restrict row = (real *)search->distances->data + start;
        for (int64_t i = 0; i < k; i++)
            row[i] = distances[i * step];
    }
}

static int search_in_lanes(const struct job *job, struct nearest *nearest, struct run run)
{
    const struct search *search = job->trees.search;
    const struct forest *queries = &job->trees.queries;
    struct item_rows rows = rows_of(search, run);
    vec distances[MOST_K_IN_LANES];
    ivec indices[MOST_K_IN_LANES];
    for (int64_t first = run.begin; first < run.end; first += LANES) {
        int64_t count = run.end - first < LANES ? run.end - first : LANES;
        for (int64_t lane = 0; lane < count; lane++) {
            int64_t start = rows.origin + queries->indices[first + lane] * rows.length;
            prefetch_entry(search, start);
            prefetch_entry(search, start + rows.length - 1);
        }
        if (VARIANT(nearest_in_lanes)(nearest, load_positions(queries, first), lanes_below(count),
                                      distances, indices) != O3L_OK)
            return O3L_FAILED;
        for (int64_t lane = 0; lane < count; lane++)
            write_row(job, rows, queries->indices[first + lane], nearest->k,
                      (real *)distances + lane, (lane_int *)indices + lane, LANES);
    }
    return O3L_OK;
}

static int search_one_by_one(const struct job *job, struct nearest *nearest, struct run run)
{
    const struct forest *queries = &job->trees.queries;
    int64_t mark = o3l_mark(nearest->call);
    struct candidates found;
    if (VARIANT(candidates_allocate)(nearest->call, &found, nearest->k) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = run.begin; i < run.end; i++) {
        if (VARIANT(nearest_of_one)(nearest, splat3(queries->columns + i, queries->stride), &found))
            return O3L_FAILED;
        write_row(job, rows_of(job->trees.search, run), queries->indices[i], nearest->k,
                  found.distances, found.indices, 1);
    }
    o3l_release(nearest->call, mark);
    return O3L_OK;
}

static int search_run(o3l_call *call, void *context, struct run run)
{
    const struct job *job = context;
    const struct search *search = job->trees.search;
    struct nearest nearest = {.call = call,
                              .forest = &job->trees.points,
                              .root = run.root,
                              .metric = search->metric,
                              .k = search->k < run.root->count ? search->k : run.root->count};
    return (nearest.k <= MOST_K_IN_LANES ? search_in_lanes : search_one_by_one)(job, &nearest, run);
}

static void move_entries(o3l_array *array, int64_t to, int64_t from, int64_t count)
{
    int64_t item = o3l_item_bytes(array->dtype);
    memmove((char *)array->data + to * item, (char *)array->data + from * item,
            (size_t)(count * item));
}

static int close_gaps(o3l_call *call, struct search *search, const int32_t *kept)
{
    int64_t total = 0, work = 0, query_count = search->queries->shape[0];
    for (int64_t query = 0; query < query_count; query++) {
        move_entries(search->indices, total, search->row_splits[query], kept[query]);
        if (search->return_distances)
            move_entries(search->distances, total, search->row_splits[query], kept[query]);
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
    struct job job = {0};
    int64_t query_count = search->queries->shape[0];
    if (search->ignore_query_point) {
        if (!(job.kept = o3l_scratch(call, query_count, sizeof *job.kept)))
            return O3L_FAILED;
        memset(job.kept, 0, (size_t)query_count * sizeof *job.kept);
    }
    int64_t grain = NEIGHBORS_A_TASK / (search->indices->size / query_count + 1) + 1;
    if (grain > MOST_LANES)
        grain = grain < MOST_QUERIES_A_TASK ? grain / MOST_LANES * MOST_LANES : MOST_QUERIES_A_TASK;
    if (VARIANT(trees_build)(call, &job.trees, search) != O3L_OK ||
        VARIANT(for_each_run)(call, &job.trees, grain, search_run, &job) != O3L_OK)
        return O3L_FAILED;
    return job.kept ? close_gaps(call, search, job.kept) : O3L_OK;
}
