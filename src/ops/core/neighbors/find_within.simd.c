/* Radius search, once to count and once to fill. The queries of a leaf gather the points near them
 * into one dense list, which each of them then scans. A row is in the order of the points' tree. */
#include "core/result_size.h"
#include "core/tree/within.h"
#include "methods.h"
#include "within_rows.h"

_Static_assert((int)LEAF_SIZE <= (int)GROUP_SIZE, "a leaf of queries is one group");

enum { GATHERED = 1024, GATHER_ROOM = GATHERED + 2 * MOST_LANES, SPANS = 64 };

struct radius_search {
    struct trees trees;
    const struct search_output *output;
    bool filling;
    int64_t *counts, enough;
    struct result_size *size; /* If given, the counts are the lengths of rows to come. */
    const struct within_visitor *visitor; /* If given, it gets the rows, and nothing was counted. */
    /* If given, what the count's walk found, so that the fill need not walk again. A group has one
     * place for each of its queries. A count of 0 ends a shorter list; a negative one means it did
     * not fit.
     */
    struct span *saved_spans;
};

struct rows {
    o3l_call *call;
    const struct radius_search *job;
    int64_t work, total;
    struct group group;
    real radii[GROUP_SIZE];
    int64_t next[GROUP_SIZE], end[GROUP_SIZE]; /* in the output; when counting, `next` counts */
    int64_t gathered;
    _Alignas(64) real coordinates[DIMS][GATHER_ROOM];
    lane_int indices[GATHER_ROOM];
};

static void start_rows(struct rows *rows, const struct node *leaf)
{
    const struct search *search = rows->job->trees.search;
    const struct search_output *output = rows->job->output;
    const struct forest *queries = &rows->job->trees.queries;
    struct group *group = &rows->group;
    bool has_rows = rows->job->filling && !rows->job->visitor;
    for (int64_t i = 0; i < leaf->count; i++) {
        int64_t query = queries->indices[leaf->begin + i];
        real radius = search->request.radii ? ((const real *)search->request.radii)[query]
                                            : (real)search->request.radius;
        rows->radii[i] = radius;
        rows->next[i] = has_rows ? output->row_splits[query] : 0;
        rows->end[i] = has_rows ? output->row_splits[query + 1] : INT64_MAX;
    }
    vec widest = splat(-1);
    for (int64_t v = 0, left = leaf->count; left > 0; v++, left -= LANES) {
        ivec used = first_lanes(left < LANES ? left : LANES);
        vec limit = limits_of_radii(search, load(rows->radii + v * LANES));
        group->queries[v] = load_positions(queries, leaf->begin + v * LANES);
        group->limits[v] = choose(used, limit, splat(-1));
        widest = maximum(widest, group->limits[v]);
    }
    group->count = leaf->count;
    group->box = leaf->box;
    group->widest_limit = highest(widest);
    rows->gathered = 0;
    for (int i = 0; i < leaf->count && has_rows; i++) {
        prefetch_entry(output, rows->next[i]);
        prefetch_entry(output, rows->end[i] - 1);
    }
}

struct query {
    struct vec3 position;
    vec limit;
};

ALWAYS_INLINE struct query query_of(const struct group *group, int member)
{
    const struct vec3 *q = &group->queries[member / LANES];
    int lane = member % LANES;
    return (struct query){{splat(q->x[lane]), splat(q->y[lane]), splat(q->z[lane])},
                          splat(group->limits[member / LANES][lane])};
}

/* Counting needs no packing, so here the queries stay in their lanes. */
ALWAYS_INLINE void count_rows(struct rows *rows, enum metric metric, bool ignore)
{
    const struct group *group = &rows->group;
    for (int v = 0; v * LANES < group->count; v++) {
        struct vec3 queries = group->queries[v];
        vec limits = group->limits[v];
        ivec found = {0};
        for (int64_t i = 0; i < rows->gathered; i++) {
            struct vec3 point = splat3(&rows->coordinates[0][0] + i, GATHER_ROOM);
            ivec near = distance(metric, queries, point) <= limits;
            found -= ignore ? near & ~coincide(queries, point) : near;
        }
        for (int lane = 0; lane < LANES; lane++)
            rows->next[v * LANES + lane] += found[lane];
    }
}

/* A packed store writes past its last entry, where another row begins, so rows are staged. */
ALWAYS_INLINE void fill_row(struct rows *rows, int member, enum metric metric, bool ignore,
                            bool with_distances)
{
    const struct search *search = rows->job->trees.search;
    const struct search_output *output = rows->job->output;
    lane_int indices[GATHER_ROOM];
    real distances[GATHER_ROOM];
    struct query query = query_of(&rows->group, member);
    int64_t found = 0, gathered = rows->gathered;
    for (int64_t i = 0; i < gathered; i += LANES) {
        struct vec3 points = {load(rows->coordinates[0] + i), load(rows->coordinates[1] + i),
                              load(rows->coordinates[2] + i)};
        vec measured = distance(metric, query.position, points);
        lane_set near = lanes_at_most(measured, query.limit);
        if (ignore)
            near &= ~lanes_of(coincide(query.position, points));
        store_packed(indices + found, load(rows->indices + i), near);
        if (with_distances)
            store_packed(distances + found, measured, near);
        found += lane_count(near);
    }
    if (rows->job->visitor) {
        rows->job->visitor->add(rows->job->visitor->context, member, indices, found);
        return;
    }
    /* The count can only differ if another thread has changed the radii. */
    int64_t place = rows->next[member], room = rows->end[member] - place;
    found = found < room ? found : room;
    rows->next[member] += found;
    write_indices(output, place, indices, found, 1);
    if (!with_distances)
        return;
    if (output->normalize_distances) {
        real radius = rows->radii[member], scale = metric == L2 ? radius * radius : radius;
        for (int64_t i = 0; i < found; i++)
            distances[i] /= scale;
    } else if (search->request.take_roots) {
        for (int64_t i = 0; i < found; i++)
            distances[i] = (real)sqrt(distances[i]);
    }
    write_distances(output, place, distances, found, 1);
}

ALWAYS_INLINE void scan_with(struct rows *rows, enum metric metric, bool ignore)
{
    if (!rows->job->filling) {
        count_rows(rows, metric, ignore);
        return;
    }
    for (int axis = 0; axis < DIMS; axis++) /* NaN is near nothing, even at an infinite radius. */
        store(rows->coordinates[axis] + rows->gathered, splat(NAN));
    for (int member = 0; member < rows->group.count; member++)
        if (rows->next[member] == rows->end[member])
            continue;
        else if (rows->job->output && rows->job->output->has_distances)
            fill_row(rows, member, metric, ignore, true);
        else
            fill_row(rows, member, metric, ignore, false);
}

ALWAYS_INLINE void scan_by(struct rows *rows, enum metric metric)
{
    if (rows->group.ignore_coincident)
        scan_with(rows, metric, true);
    else
        scan_with(rows, metric, false);
}

static int scan_gathered(struct rows *rows)
{
    if (rows->group.metric == L2)
        scan_by(rows, L2);
    else if (rows->group.metric == L1)
        scan_by(rows, L1);
    else
        scan_by(rows, LINF);
    int64_t scanned = rows->gathered;
    rows->gathered = 0;
    return o3l_poll_after(rows->call, &rows->work, scanned);
}

ALWAYS_INLINE int gather_by(struct rows *rows, const struct span *spans, int count,
                            enum metric metric)
{
    struct forest forest = rows->job->trees.points;
    real box[2 * DIMS];
    memcpy(box, rows->group.box, sizeof box);
    vec limit = splat(rows->group.widest_limit);
    int64_t gathered = rows->gathered;
    for (const struct span *span = spans; span < spans + count; span++)
        for (int64_t i = span->begin, end = i + span->count; i < end; i += LANES) {
            struct vec3 points = load_positions(&forest, i);
            lane_set near =
                lanes_below(end - i) & lanes_at_most(box_distance(metric, points, box), limit);
            store_packed(rows->coordinates[0] + gathered, points.x, near);
            store_packed(rows->coordinates[1] + gathered, points.y, near);
            store_packed(rows->coordinates[2] + gathered, points.z, near);
            store_packed(rows->indices + gathered, load(forest.indices + i), near);
            if (__builtin_expect((gathered += lane_count(near)) >= GATHERED, 0)) {
                rows->gathered = gathered;
                gathered = 0;
                if (scan_gathered(rows) != O3L_OK)
                    return O3L_FAILED;
            }
        }
    rows->gathered = gathered;
    return O3L_OK;
}

static int gather(struct rows *rows, const struct span *spans, int count)
{
    return rows->group.metric == L2   ? gather_by(rows, spans, count, L2)
           : rows->group.metric == L1 ? gather_by(rows, spans, count, L1)
                                      : gather_by(rows, spans, count, LINF);
}

static bool has_counted_enough(const struct rows *rows)
{
    bool enough = !rows->job->filling;
    for (int i = 0; enough && i < rows->group.count; i++)
        enough = rows->next[i] >= rows->job->enough;
    return enough;
}

static int walk_and_gather(struct rows *rows, const struct node *root, struct span *saved_spans)
{
    struct span spans[SPANS];
    struct walk walk;
    walk_start(&walk, root, rows->job->filling ? NULL : rows->next);
    if (saved_spans)
        saved_spans[0].count = -1;
    for (bool first = true; walk.height && !has_counted_enough(rows); first = false) {
        int count = VARIANT(walk_next)(&walk, &rows->group, spans, SPANS);
        if (saved_spans && first && !walk.height && !walk.has_counted &&
            count <= rows->group.count) {
            memcpy(saved_spans, spans, (size_t)count * sizeof *spans);
            if (count < rows->group.count)
                saved_spans[count].count = 0;
        }
        if (gather(rows, spans, count) != O3L_OK ||
            o3l_poll_after(rows->call, &rows->work, walk.height ? GATHERED : SPANS) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int search_leaf(struct rows *rows, const struct node *root, const struct node *leaf)
{
    const struct radius_search *job = rows->job;
    struct span *saved_spans = job->saved_spans ? job->saved_spans + leaf->begin : NULL;
    bool is_saved = saved_spans && job->filling && saved_spans[0].count >= 0;
    start_rows(rows, leaf);
    int count = 0;
    while (is_saved && count < leaf->count && saved_spans[count].count > 0)
        count++;
    if (is_saved ? gather(rows, saved_spans, count) : walk_and_gather(rows, root, saved_spans))
        return O3L_FAILED;
    if (scan_gathered(rows) != O3L_OK)
        return O3L_FAILED;
    const lane_int *queries = job->trees.queries.indices + leaf->begin;
    for (int i = 0; i < leaf->count && !job->filling; i++)
        rows->total += job->counts[queries[i]] = smaller(rows->next[i], job->enough);
    if (job->visitor)
        job->visitor->finish(job->visitor->context, queries, leaf->count);
    return O3L_OK;
}

/* Searches the leaves of queries that begin in the run. */
static int search_below(struct rows *rows, const struct run *run, const struct node *node)
{
    if (node->begin >= run->end || node->begin + node->count <= run->begin)
        return O3L_OK;
    if (!node->children)
        return node->begin >= run->begin ? search_leaf(rows, run->root, node) : O3L_OK;
    return search_below(rows, run, node->children) ||
           search_below(rows, run, second_child(node, DIMS));
}

static int search_wide_run(o3l_call *call, const struct radius_search *job, struct run run)
{
    int64_t *counts = job->filling ? NULL : job->counts, total = 0;
    if (VARIANT(wide_within)(call, &job->trees, run, job->enough, counts, job->output) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = run.begin; counts && i < run.end; i++)
        total += counts[job->trees.queries.indices[i]];
    return job->size ? result_size_add(call, job->size, total) : O3L_OK;
}

static int search_run(o3l_call *call, void *context, struct run run)
{
    const struct radius_search *job = context;
    if (job->trees.points.dims > DIMS)
        return search_wide_run(call, job, run);
    struct rows rows;
    rows.call = call;
    rows.job = job;
    rows.work = rows.total = 0;
    rows.group.metric = rows.job->trees.search->request.metric;
    rows.group.ignore_coincident = rows.job->trees.search->request.drop_coincident;
    memset(rows.radii, 0, sizeof rows.radii);
    memset(rows.next, 0, sizeof rows.next);
    return search_below(&rows, &run, run.query_root) ||
           (job->size && result_size_add(call, job->size, rows.total));
}

static void copy_result(void *context, int64_t from, int64_t to)
{
    const struct radius_search *job = context;
    if (job->filling)
        copy_row(job->output, from, to);
    else
        job->counts[to] = job->counts[from];
}

static int search_all(o3l_call *call, struct radius_search *job)
{
    return VARIANT(for_each_distinct_run)(call, &job->trees, WITHIN_GRAIN, search_run, copy_result,
                                          job);
}

int VARIANT(count_within)(o3l_call *call, const struct trees *trees, int64_t enough,
                          int64_t *counts)
{
    struct radius_search job = {.trees = *trees, .counts = counts, .enough = enough};
    if (set_lengths(call, counts, trees->search->layout.queries.count, 0) != O3L_OK)
        return O3L_FAILED;
    return search_all(call, &job);
}

int VARIANT(visit_within)(o3l_call *call, const struct trees *trees, struct run run,
                          const struct within_visitor *visitor)
{
    return search_run(
        call, &(struct radius_search){.trees = *trees, .filling = true, .visitor = visitor}, run);
}

/* Counts, sets row_splits with rows of up to job->enough entries, and allocates. */
static int count_and_allocate(o3l_call *call, struct search_output *output,
                              struct radius_search job)
{
    struct result_size size = {.entry_bytes = entry_bytes(output)};
    int64_t query_count = job.trees.search->layout.queries.count;
    job.counts = output->row_splits + 1;
    job.size = &size;
    return set_lengths(call, job.counts, query_count, 0) || search_all(call, &job) ||
           allocate_rows(call, output, query_count);
}

int VARIANT(allocate_within)(o3l_call *call, const struct trees *trees,
                             struct search_output *output)
{
    return count_and_allocate(
        call, output, (struct radius_search){.trees = *trees, .enough = trees->search->request.k});
}

int VARIANT(find_within)(o3l_call *call, const struct trees *trees, struct search_output *output)
{
    struct radius_search job = {.trees = *trees, .output = output, .enough = EVERY_POINT};
    int64_t query_count = trees->search->layout.queries.count;
    if (!(job.saved_spans = o3l_scratch(call, query_count, sizeof *job.saved_spans)) ||
        count_and_allocate(call, output, job) != O3L_OK)
        return O3L_FAILED;
    job.filling = true;
    return search_all(call, &job);
}
