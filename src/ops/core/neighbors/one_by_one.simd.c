/* So few queries that a tree of them would cost more than it saves, and perhaps a tree of the
 * points too. */
#include "core/simd/transpose.h"
#include "methods.h"
#include "nearest_rows.h"

enum { QUERIES_PER_TASK = 64 };

struct lone_search {
    const struct search *search;
    const struct forest *points; /* NULL to scan the rows */
    const struct search_output *output;
    real limit;
};

/* The same bits as a tree gives. NaN if the point is not finite. */
static real exact_distance(enum metric metric, const real *query, const real *point, int64_t dims)
{
    real sum = 0;
    for (int64_t axis = 0; axis < dims; axis++)
        sum = add_step(metric, sum, (real)fabs(query[axis] - point[axis]));
    bool shows_finite = sum < INFINITY && metric != LINF; /* A maximum passes over NaN. */
    return shows_finite || is_finite_row(point, dims) ? sum : NAN;
}

/* To LANES rows, with the axes in the lanes, and so summed in another order. */
ALWAYS_INLINE vec rough_distances(const real *query, const real *rows, int64_t dims,
                                  enum metric metric)
{
    int64_t whole = dims / LANES * LANES;
    vec sums[LANES] = {0}, total = {0};
    for (int64_t axis = 0; axis < whole; axis += LANES)
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            sums[i] = add_axis(metric, sums[i], load(query + axis) - load(rows + i * dims + axis));
    if (whole < dims) {
        vec rest = load_first(query + whole, dims - whole);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            sums[i] =
                add_axis(metric, sums[i], rest - load_first(rows + i * dims + whole, dims - whole));
    }
    transpose(sums);
    UNROLLED_FOR (int i = 0; i < LANES; i++)
        total = metric == LINF ? maximum(sums[i], total) : total + sums[i];
    return total;
}

/* Two sums of the same D terms that are not negative differ by a factor under 1 + 4 D u, with u the
 * unit roundoff. So a rough distance can rule a point out. */
ALWAYS_INLINE int scan_rows(const struct search_layout *layout, const real *query, int64_t item,
                            struct candidates *found, enum metric metric)
{
    int64_t dims = layout->dims;
    real margin = 1 + (real)(4 * dims) * UNIT_ROUNDOFF;
    for (int64_t first = layout->points.splits[item], end = layout->points.splits[item + 1];
         first < end; first += LANES) {
        const real *rows = (const real *)layout->points.values + first * dims;
        lane_set near = end - first < LANES
                            ? lanes_below(end - first)
                            : lanes_at_most(rough_distances(query, rows, dims, metric),
                                            splat(found->bound.distance * margin));
        for (; near; near &= near - 1) {
            int64_t lane = __builtin_ctz(near);
            struct neighbor point = {exact_distance(metric, query, rows + lane * dims, dims),
                                     (int32_t)(first + lane)};
            found->distances[found->count] = point.distance;
            found->indices[found->count] = point.index;
            found->count += precedes(point, found->bound);
        }
        if (thin_out_if_due(found) || o3l_poll_after(found->call, &found->work, dims))
            return O3L_FAILED;
    }
    return VARIANT(keep_nearest)(found);
}

static int search_one(const struct lone_search *job, struct nearest *nearest, vec *axes,
                      const real *query, int64_t item, struct candidates *found)
{
    const struct search_layout *layout = &job->search->layout;
    if (!job->points)
        return WITH_METRIC(nearest->metric, scan_rows, layout, query, item, found);
    nearest->root = forest_root(job->points, item);
    for (int64_t axis = 0; axes && axis < layout->dims; axis++)
        axes[axis] = splat(query[axis]);
    return nearest->root->count
               ? VARIANT(nearest_of_one)(nearest, splat3(query, 1), job->limit, found)
               : O3L_OK;
}

static int search_some(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct lone_search *job = context;
    const struct search_request *request = &job->search->request;
    const struct search_layout *layout = &job->search->layout;
    int64_t mark = o3l_mark(call);
    vec *axes = NULL;
    struct candidates found;
    if (VARIANT(candidates_allocate)(call, &found, clamped(layout->points.count, 1, request->k)) ||
        (job->points && layout->dims > DIMS &&
         !(axes = o3l_scratch(call, layout->dims, sizeof(vec)))))
        return O3L_FAILED;
    struct nearest nearest = {
        .axes = axes, .call = call, .forest = job->points, .metric = request->metric};
    for (int64_t query = begin; query < end; query++) {
        const real *values = (const real *)layout->queries.values + query * layout->dims;
        int64_t item = o3l_row_of(layout->queries.splits, layout->item_count, query);
        bool is_finite = is_finite_row(values, layout->dims);
        start_candidates(&found, job->limit);
        if (is_finite && search_one(job, &nearest, axes, values, item, &found) != O3L_OK)
            return O3L_FAILED;
        if (request->take_roots)
            take_roots(&found);
        struct row_place place = place_of_row(job->output, request->k, query);
        write_row(job->output, place.start,
                  (struct row){query, found.count, 1, found.distances, found.indices});
        if (found.count < place.length)
            pad_entries(job->output, place.start + found.count, place.length - found.count,
                        job->output->marks_missing && !is_finite ? NAN : INFINITY);
    }
    o3l_release(call, mark);
    return O3L_OK;
}

int VARIANT(nearest_one_by_one)(o3l_call *call, const struct search *search,
                                const struct forest *points, const struct search_output *output)
{
    struct lone_search job = {search, points, output, limit_of_radius(search)};
    bool is_heavy = !points || search->layout.dims > DIMS || search->request.k > MOST_K_IN_LANES;
    return o3l_parallel_for(call, search->layout.queries.count, is_heavy ? 1 : QUERIES_PER_TASK,
                            search_some, &job);
}
