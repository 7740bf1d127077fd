#include "pair_distances.h"

#include <math.h>
#include <stdbool.h>

#include "core/arrays.h"

#define INLINED static inline __attribute__((always_inline))

enum { PAIRS_PER_TASK = 1 << 14 };

struct job {
    struct pairs pairs;
    int64_t dims, point_count, query_count;
    int64_t row_length; /* on average */
    const o3l_array *weights;
    o3l_array *out, *to_queries;
    double *to_points;
};

/* What the loops are compiled for. */
struct form {
    bool is_f32;
    int64_t dims;
    int direction_count;
    enum pair_metric metric;
};

/* Places in `indices`, and the points that they count among. */
struct row {
    int64_t begin, end, first_point, point_count;
    double scale;
};

static int64_t clamped(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

INLINED struct row row_of(const struct job *job, int64_t query)
{
    const struct pairs *pairs = &job->pairs;
    int64_t total = pairs->indices->size;
    struct row row = {.point_count = job->point_count, .scale = 1};
    if (pairs->row_splits) {
        const int64_t *splits = pairs->row_splits->data;
        row.begin = clamped(splits[query], 0, total);
        row.end = clamped(splits[query + 1], row.begin, total);
    } else {
        row.begin = job->row_length * query;
        row.end = row.begin + job->row_length;
    }
    if (pairs->items) {
        row.point_count /= pairs->items;
        row.first_point = query / (job->query_count / pairs->items) * row.point_count;
        /* Spare places hold index 0. */
        row.end = clamped(row.end, row.begin, row.begin + row.point_count);
    }
    if (pairs->radii) {
        double radius = real_at(pairs->radii, query);
        row.scale = 1 / (pairs->metric == PAIR_L2 ? radius * radius : radius);
    }
    return row;
}

/* -1 for no pair. */
INLINED int64_t point_at(const o3l_array *indices, struct row row, int64_t place)
{
    int64_t index = indices->dtype == O3L_I32 ? ((const int32_t *)indices->data)[place]
                                              : ((const int64_t *)indices->data)[place];
    return index >= 0 && index < row.point_count ? row.first_point + index : -1;
}

INLINED double element(struct form form, const o3l_array *array, int64_t place)
{
    return form.is_f32 ? ((const float *)array->data)[place] : ((const double *)array->data)[place];
}

INLINED void subtract(struct form form, struct direction from, int64_t point, int64_t query,
                      double *difference)
{
    for (int64_t i = 0; i < form.dims; i++)
        difference[i] = element(form, from.points, point * form.dims + i) -
                        element(form, from.queries, query * form.dims + i);
}

INLINED double dot(struct form form, const double *a, const double *b)
{
    double sum = 0;
    for (int64_t i = 0; i < form.dims; i++)
        sum += a[i] * b[i];
    return sum;
}

/* The first of them. */
INLINED int64_t longest_axis(struct form form, const double *e)
{
    int64_t longest = 0;
    for (int64_t i = 1; i < form.dims; i++)
        longest = fabs(e[i]) > fabs(e[longest]) ? i : longest;
    return longest;
}

INLINED double length_of(struct form form, const double *e)
{
    if (form.metric == PAIR_LINF)
        return fabs(e[longest_axis(form, e)]);
    if (form.metric != PAIR_L1)
        return form.metric == PAIR_L2 ? dot(form, e, e) : sqrt(dot(form, e, e));
    double sum = 0;
    for (int64_t i = 0; i < form.dims; i++)
        sum += fabs(e[i]);
    return sum;
}

INLINED double inverse_length(struct form form, const double *e)
{
    double square = dot(form, e, e);
    return square == 0 ? 0 : 1 / sqrt(square);
}

/* e becomes f'(e). */
INLINED void to_slope(struct form form, double *e)
{
    if (form.metric == PAIR_L2 || form.metric == PAIR_EUCLIDEAN) {
        double factor = form.metric == PAIR_L2 ? 2 : inverse_length(form, e);
        for (int64_t i = 0; i < form.dims; i++)
            e[i] *= factor;
        return;
    }
    int64_t longest = form.metric == PAIR_LINF ? longest_axis(form, e) : 0;
    for (int64_t i = 0; i < form.dims; i++)
        e[i] = form.metric == PAIR_L1 || i == longest ? (e[i] > 0) - (e[i] < 0) : 0;
}

/* e becomes f''(e) u. A length bends only across its own direction. */
INLINED void to_bend(struct form form, double *e, const double *u)
{
    double inverse = form.metric == PAIR_EUCLIDEAN ? inverse_length(form, e) : 0;
    double along = dot(form, e, u) * inverse * inverse;
    for (int64_t i = 0; i < form.dims; i++)
        e[i] = form.metric == PAIR_L2 ? 2 * u[i] : inverse * (u[i] - along * e[i]);
}

/* Sets e to f'(e), or to f''(e) u with u from `direction`. Both have room for `dims`. */
INLINED void differentiate(struct form form, const struct pairs *pairs,
                           const struct direction *direction, int64_t point, int64_t query,
                           double *e, double *u)
{
    subtract(form, (struct direction){pairs->points, pairs->queries}, point, query, e);
    if (direction) {
        subtract(form, *direction, point, query, u);
        to_bend(form, e, u);
    } else {
        to_slope(form, e);
    }
}

INLINED double measure(struct form form, const struct pairs *pairs, int64_t point, int64_t query,
                       double *e, double *u)
{
    if (!form.direction_count) {
        subtract(form, (struct direction){pairs->points, pairs->queries}, point, query, e);
        return length_of(form, e);
    }
    differentiate(form, pairs, form.direction_count == 2 ? &pairs->directions[1] : NULL, point,
                  query, e, u);
    subtract(form, pairs->directions[0], point, query, u);
    return dot(form, e, u);
}

/* `vectors` has room for two, and `sum` gathers the query's gradient. */
INLINED void visit_pairs(const struct job *job, struct form form, bool spreads, int64_t query,
                         struct row row, double *restrict vectors, double *restrict sum)
{
    const struct pairs *pairs = &job->pairs;
    double *e = vectors, *u = e + form.dims, *restrict to_points = job->to_points;
    for (int64_t place = row.begin; place < row.end; place++) {
        int64_t point = point_at(pairs->indices, row, place);
        if (point < 0)
            continue;
        if (!spreads) {
            set_real_at(job->out, place, row.scale * measure(form, pairs, point, query, e, u));
            continue;
        }
        double weight = row.scale * element(form, job->weights, place);
        differentiate(form, pairs, form.direction_count ? pairs->directions : NULL, point, query, e,
                      u);
        /* The slope of a root is infinite at a distance of 0, and that must not give NaN. */
        if (!isfinite(weight) && dot(form, e, e) == 0)
            continue;
        for (int64_t i = 0; i < form.dims; i++) {
            to_points[point * form.dims + i] += weight * e[i];
            sum[i] -= weight * e[i];
        }
    }
}

INLINED int visit_rows(o3l_call *call, const struct job *job, struct form form, bool spreads,
                       int64_t begin, int64_t end, double *vectors, double *sum)
{
    int64_t tally = 0, pairs_per_poll = O3L_STEPS_PER_POLL / form.dims + 1;
    for (int64_t query = begin; query < end; query++) {
        struct row row = row_of(job, query), part = row;
        for (int64_t i = 0; i < form.dims; i++)
            sum[i] = 0;
        do {
            part.end = clamped(row.end, part.begin, part.begin + pairs_per_poll);
            visit_pairs(job, form, spreads, query, part, vectors, sum);
            if (o3l_poll_after(call, &tally, (part.end - part.begin + 1) * form.dims) != O3L_OK)
                return O3L_FAILED;
            part.begin = part.end;
        } while (part.end < row.end);
        for (int64_t i = 0; spreads && i < form.dims; i++)
            set_real_at(job->to_queries, query * form.dims + i, sum[i]);
    }
    return O3L_OK;
}

/* The usual forms get loops of their own, which keep a pair in registers. */
INLINED int visit_in_any_form(o3l_call *call, const struct job *job, bool spreads, int64_t begin,
                              int64_t end)
{
    const struct pairs *pairs = &job->pairs;
    struct form form = {pairs->points->dtype == O3L_F32, job->dims, pairs->direction_count,
                        pairs->metric};
    double few[2 * 3], few_sums[3];
    if (form.dims == 3 && !form.direction_count && form.metric == PAIR_L2)
        return visit_rows(call, job, (struct form){form.is_f32, 3, 0, PAIR_L2}, spreads, begin, end,
                          few, few_sums);
    if (form.dims == 3 && !form.direction_count && form.metric == PAIR_EUCLIDEAN)
        return visit_rows(call, job, (struct form){form.is_f32, 3, 0, PAIR_EUCLIDEAN}, spreads,
                          begin, end, few, few_sums);
    int64_t mark = o3l_mark(call);
    double *vectors = o3l_scratch(call, 3 * form.dims, sizeof *vectors);
    int status =
        vectors ? visit_rows(call, job, form, spreads, begin, end, vectors, vectors + 2 * form.dims)
                : O3L_FAILED;
    o3l_release(call, mark);
    return status;
}

static int measure_rows(o3l_call *call, void *job, int64_t begin, int64_t end)
{
    return visit_in_any_form(call, job, false, begin, end);
}

static int round_sums(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    for (int64_t i = begin; i < end; i++)
        ((float *)job->out->data)[i] = (float)job->to_points[i];
    return O3L_OK;
}

static int clear(o3l_call *call, o3l_array *array)
{
    return o3l_zero(call, array->data, array->size * o3l_item_bytes(array->dtype));
}

/* False if there is no pair at all. */
static bool start_job(struct job *job, const struct pairs *pairs, o3l_array *out)
{
    if (!pairs->points->size || !pairs->queries->size || !pairs->indices->size)
        return false;
    int64_t dims = pairs->points->shape[pairs->points->rank - 1];
    *job = (struct job){.pairs = *pairs,
                        .dims = dims,
                        .point_count = pairs->points->size / dims,
                        .query_count = pairs->queries->size / dims,
                        .out = out};
    job->row_length = pairs->indices->size / job->query_count;
    return true;
}

int measure_pairs(o3l_call *call, const struct pairs *pairs, o3l_array *out)
{
    struct job job;
    if (clear(call, out) != O3L_OK)
        return O3L_FAILED;
    if (!start_job(&job, pairs, out))
        return O3L_OK;
    return o3l_parallel_for(call, job.query_count, PAIRS_PER_TASK / (job.row_length + 1),
                            measure_rows, &job);
}

/* On one thread: many queries add to a point, and grouping the pairs by point to share them out
 * takes longer than these sums do. */
int spread_pairs(o3l_call *call, const struct pairs *pairs, const o3l_array *weights,
                 o3l_array *to_points, o3l_array *to_queries)
{
    struct job job;
    if (!start_job(&job, pairs, to_points))
        return clear(call, to_points) || clear(call, to_queries);
    bool is_f32 = to_points->dtype == O3L_F32;
    job.weights = weights;
    job.to_queries = to_queries;
    job.to_points = is_f32 ? o3l_scratch(call, to_points->size, sizeof(double)) : to_points->data;
    return !job.to_points ||
           o3l_zero(call, job.to_points, to_points->size * (int64_t)sizeof(double)) ||
           visit_in_any_form(call, &job, true, 0, job.query_count) ||
           (is_f32 && o3l_parallel_for(call, to_points->size, 1 << 16, round_sums, &job));
}
