/* Radius search, once to count and once to fill. A row is in the order of the points' tree. The
 * count keeps a bit for each pair that it has compared, as far as its share of memory goes, and
 * then rows without distances are filled from those bits alone. */
#include <stdatomic.h>

#include "core/result_size.h"
#include "methods.h"
#include "within_rows.h"

enum { GATHERED = 1024, GATHER_ROOM = GATHERED + GATHER_SLACK };
enum { HIT_POINTS = HIT_BLOCKS * BLOCK_POINTS };
enum { HITS_PER_CHUNK = 4096, HIT_BYTES_PER_QUERY = 32, LEAST_HIT_BYTES = 1 << 23 };
enum { LEAST_QUERIES_FOR_HITS = 1024, ENTRIES_PER_LINE = 64 / sizeof(int32_t) };

struct hit_list {
    struct hits *hits; /* NULL if they were not kept. */
    int count;
};

/* Each worker fills a chunk of its own. */
struct hit_chunk {
    _Alignas(64) struct hits *next;
    int64_t room;
};

struct kept_hits {
    struct hit_list *lists; /* for each group of each leaf of queries */
    struct hit_chunk *chunks;
    struct hits *memory;
    _Atomic int64_t used_chunks;
    int64_t chunk_count;
};

struct radius_search {
    const struct trees *trees;
    int64_t *counts, enough;            /* while counting */
    struct result_size *size;           /* If given, the counts are the lengths of rows to come. */
    const struct search_output *output; /* while filling */
    const struct within_visitor *visitor; /* or instead of both */
    struct kept_hits *kept;               /* may be NULL */
};

/* The rows of one group. */
struct rows {
    struct within within;
    const struct radius_search *job;
    const lane_int *queries;
    int count;
    struct hit_list *kept;
    int64_t total;
    int64_t next[GROUP_SIZE], end[GROUP_SIZE]; /* in the output */
};

/* Leaves `chunk` with room for any group, or with none once the share is used up. */
static void renew_chunk(struct kept_hits *kept, struct hit_chunk *chunk)
{
    if (chunk->room >= MOST_HITS || kept->used_chunks >= kept->chunk_count)
        return;
    int64_t number = kept->used_chunks++;
    if (number < kept->chunk_count)
        *chunk = (struct hit_chunk){kept->memory + number * HITS_PER_CHUNK, HITS_PER_CHUNK};
}

static int count_rows(struct rows *rows)
{
    const struct radius_search *job = rows->job;
    o3l_call *call = rows->within.call;
    struct hit_chunk *chunk = job->kept ? &job->kept->chunks[call->worker] : NULL;
    if (chunk)
        renew_chunk(job->kept, chunk);
    struct hit_list found = {chunk && chunk->room >= MOST_HITS ? chunk->next : NULL, -1};
    int64_t counts[GROUP_SIZE];
    if (VARIANT(count_in_group)(&rows->within, job->enough, counts, found.hits, &found.count))
        return O3L_FAILED;
    if (chunk && found.count >= 0) {
        chunk->next += found.count;
        chunk->room -= found.count;
    }
    if (rows->kept)
        *rows->kept = found.count >= 0 ? found : (struct hit_list){0};
    for (int member = 0; member < rows->count; member++)
        rows->total += job->counts[rows->queries[member]] = smaller(counts[member], job->enough);
    return O3L_OK;
}

static void start_filling(struct rows *rows)
{
    const struct search_output *output = rows->job->output;
    for (int member = 0; member < rows->count; member++) {
        rows->next[member] = output->row_splits[rows->queries[member]];
        rows->end[member] = output->row_splits[rows->queries[member] + 1];
        prefetch_entry(output, rows->next[member]);
        prefetch_entry(output, rows->end[member] - 1);
    }
    /* Each row that is filled from hits fetches the place of the next, but none that of the first.
     */
    for (int64_t place = rows->next[0], end = smaller(rows->end[0], place + GATHERED); place < end;
         place += ENTRIES_PER_LINE)
        prefetch_entry(output, place);
}

/* A packed store writes past its last entry, where another row begins, so rows are staged. */
ALWAYS_INLINE void append_to_row(struct rows *rows, int member, const lane_int *indices,
                                 const real *distances, int64_t count)
{
    /* The count can only be too great if another thread has changed the radii. */
    int64_t place = rows->next[member];
    count = smaller(count, rows->end[member] - place);
    rows->next[member] += count;
    write_indices(rows->job->output, place, indices, count, 1);
    if (distances)
        write_distances(rows->job->output, place, distances, count, 1);
}

static void fill_from_hits(struct rows *rows, const struct hits *hits, int64_t count)
{
    const lane_int *indices = rows->job->trees->points.indices;
    const o3l_array *output = rows->job->output->indices;
    _Alignas(64) lane_int candidates[GATHER_ROOM], row[GATHER_ROOM];
    for (int64_t i = 0; i < count; i++)
        UNROLLED_FOR (int64_t block = 0; block < HIT_BLOCKS; block++)
            UNROLLED_FOR (int64_t first = 0; first < BLOCK_POINTS; first += LANES)
                store(candidates + i * HIT_POINTS + block * BLOCK_POINTS + first,
                      load(indices + hits[i].begins[block] + first));
    for (int member = 0; member < rows->count; member++) {
        /* The next row's place is fetched meanwhile. */
        int following = member + 1 < rows->count ? member + 1 : member;
        const char *ahead = entry_of(output, rows->next[following]),
                   *last = entry_of(output, rows->end[following]);
        int64_t found = 0;
        for (int64_t i = 0; i < count; i++) {
            UNROLLED_FOR (int line = 0; line < HIT_BLOCKS / 2; line++) {
                __builtin_prefetch(ahead, 1);
                ahead += smaller(last - ahead, 64);
            }
            lane_uint bits = hits[i].bits[member];
            UNROLLED_FOR (int first = 0; first < HIT_POINTS; first += LANES) {
                lane_set near = bits >> first & ALL_LANES;
                store_packed(row + found, load(candidates + i * HIT_POINTS + first), near);
                found += lane_count(near);
            }
        }
        append_to_row(rows, member, row, NULL, found);
    }
}

static void convert_distances(const struct rows *rows, int member, real *distances, int64_t count)
{
    const struct search_request *request = &rows->job->trees->search->request;
    if (rows->job->output->normalize_distances) {
        real radius = request->radii ? ((const real *)request->radii)[rows->queries[member]]
                                     : (real)request->radius;
        real scale = request->metric == L2 ? radius * radius : radius;
        for (int64_t i = 0; i < count; i += LANES)
            store(distances + i, load(distances + i) / scale);
    } else if (request->take_roots) {
        for (int64_t i = 0; i < count; i += LANES)
            store(distances + i, square_root(load(distances + i)));
    }
}

static void fill_from_gathered(struct rows *rows, struct gathered gathered)
{
    const struct radius_search *job = rows->job;
    const struct search_request *request = &job->trees->search->request;
    const struct group *group = &rows->within.group;
    bool has_distances = job->output && job->output->has_distances;
    lane_int indices[GATHER_ROOM];
    real distances[GATHER_ROOM];
    for (int member = 0; member < rows->count; member++) {
        int64_t count;
        if (request->drop_coincident)
            count =
                select_gathered(group, member, gathered, true, indices, distances, request->metric);
        else if (has_distances)
            count = WITH_METRIC(request->metric, select_gathered, group, member, gathered, false,
                                indices, distances);
        else
            count = WITH_METRIC(request->metric, select_gathered, group, member, gathered, false,
                                indices, NULL);
        if (has_distances)
            convert_distances(rows, member, distances, count);
        if (job->output)
            append_to_row(rows, member, indices, has_distances ? distances : NULL, count);
        else if (job->visitor)
            job->visitor->add(job->visitor->context, member, indices, count);
    }
}

static int fill_rows(struct rows *rows)
{
    const struct within_visitor *visitor = rows->job->visitor;
    if (!visitor)
        start_filling(rows);
    if (rows->kept && rows->kept->hits) {
        for (int first = 0; first < rows->kept->count; first += GATHERED / HIT_POINTS)
            fill_from_hits(rows, rows->kept->hits + first,
                           smaller(rows->kept->count - first, GATHERED / HIT_POINTS));
        return O3L_OK;
    }
    _Alignas(64) real columns[(DIMS + 1) * GATHER_ROOM];
    struct gathered gathered = {columns, GATHER_ROOM, 0};
    for (VARIANT(start_gathering)(&rows->within); !rows->within.is_done;) {
        if (VARIANT(gather_points)(&rows->within, &gathered, GATHERED) != O3L_OK)
            return O3L_FAILED;
        fill_from_gathered(rows, gathered);
    }
    if (visitor)
        visitor->finish(visitor->context, rows->queries, rows->count);
    return O3L_OK;
}

static int search_wide_run(o3l_call *call, const struct radius_search *job, struct run run)
{
    int64_t total = 0;
    if (VARIANT(wide_within)(call, job->trees, run, job->enough, job->counts, job->output))
        return O3L_FAILED;
    for (int64_t i = run.begin; job->counts && i < run.end; i++)
        total += job->counts[job->trees->queries.indices[i]];
    return job->size ? result_size_add(call, job->size, total) : O3L_OK;
}

static int search_run(o3l_call *call, void *context, struct run run)
{
    const struct radius_search *job = context;
    const struct trees *trees = job->trees;
    if (trees->points.dims > DIMS)
        return search_wide_run(call, job, run);
    struct rows rows;
    rows.job = job;
    rows.total = 0;
    start_run(&rows.within, call, trees, run);
    for (struct span span = {0}; next_group(&rows.within, run, &span);) {
        const struct node *leaf = rows.within.shared.query_leaf;
        rows.queries = trees->queries.indices + span.begin;
        rows.count = span.count;
        rows.kept = !job->kept ? NULL
                               : &job->kept->lists[(int64_t)leaf->leaf_number * LEAF_BLOCKS +
                                                   (span.begin - leaf->begin) / GROUP_SIZE];
        if (job->counts || !rows.kept || !rows.kept->hits) {
            for (int64_t i = 0; i < GROUP_SIZE; i += LANES)
                rows.within.group.limits[i / LANES] =
                    limits_of(trees, rows.queries + i, smaller(span.count - i, LANES));
            load_group(&rows.within.group, &trees->queries, span.begin, (1U << span.count) - 1);
        }
        if (job->counts ? count_rows(&rows) : fill_rows(&rows))
            return O3L_FAILED;
    }
    return job->size ? result_size_add(call, job->size, rows.total) : O3L_OK;
}

static void copy_result(void *context, int64_t from, int64_t to)
{
    const struct radius_search *job = context;
    if (job->counts)
        job->counts[to] = job->counts[from];
    else
        copy_row(job->output, from, to);
}

static int search_all(o3l_call *call, struct radius_search job)
{
    return (job.counts &&
            set_lengths(call, job.counts, job.trees->search->layout.queries.count, 0)) ||
           VARIANT(for_each_distinct_run)(call, job.trees, WITHIN_GRAIN, search_run, copy_result,
                                          &job);
}

int VARIANT(count_within)(o3l_call *call, const struct trees *trees, int64_t enough,
                          int64_t *counts)
{
    return search_all(call,
                      (struct radius_search){.trees = trees, .counts = counts, .enough = enough});
}

int VARIANT(visit_within)(o3l_call *call, const struct trees *trees, struct run run,
                          const struct within_visitor *visitor)
{
    return search_run(call, &(struct radius_search){.trees = trees, .visitor = visitor}, run);
}

static int count_and_allocate(o3l_call *call, const struct trees *trees,
                              struct search_output *output, struct kept_hits *kept)
{
    struct result_size size = {.entry_bytes = entry_bytes(output)};
    return search_all(call, (struct radius_search){.trees = trees,
                                                   .counts = output->row_splits + 1,
                                                   .enough = trees->search->request.k,
                                                   .size = &size,
                                                   .kept = kept}) ||
           allocate_rows(call, output, trees->search->layout.queries.count);
}

int VARIANT(allocate_within)(o3l_call *call, const struct trees *trees,
                             struct search_output *output)
{
    return count_and_allocate(call, trees, output, NULL);
}

int VARIANT(find_within)(o3l_call *call, const struct trees *trees, struct search_output *output)
{
    int64_t query_count = trees->search->layout.queries.count;
    struct kept_hits hits = {0}, *kept = NULL;
    if (!output->has_distances && trees->queries.block_boxes &&
        query_count >= LEAST_QUERIES_FOR_HITS) {
        kept = &hits;
        hits.lists = o3l_scratch(call, trees->queries.leaf_count * LEAF_BLOCKS, sizeof *hits.lists);
        hits.chunks = o3l_scratch_zeroed(call, call->worker_count, sizeof *hits.chunks);
        int64_t chunk_bytes = HITS_PER_CHUNK * (int64_t)sizeof(struct hits);
        hits.chunk_count = larger(HIT_BYTES_PER_QUERY * query_count, LEAST_HIT_BYTES) / chunk_bytes;
        hits.memory = o3l_scratch(call, hits.chunk_count, chunk_bytes);
        if (!hits.lists || !hits.chunks || !hits.memory)
            return O3L_FAILED;
    }
    return count_and_allocate(call, trees, output, kept) ||
           search_all(call, (struct radius_search){.trees = trees, .output = output, .kept = kept});
}
