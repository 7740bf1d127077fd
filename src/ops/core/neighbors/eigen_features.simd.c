/* Each neighbourhood is summed as it is found, in doubles and relative to one of its own points.
 * So its place costs no accuracy, and coincident points have a covariance of exactly 0. */
#include "eigen_features.h"

#include <float.h>

#include "core/solvers/eigen.h"
#include "nearest_rows.h"
#include "within_rows.h"

enum { FEATURES = 4 };

/* x, y, z, and a lane that nothing reads. */
typedef double triple __attribute__((vector_size(4 * sizeof(double))));
typedef real real_triple __attribute__((vector_size(4 * sizeof(real))));

struct moments {
    triple origin, sum, squares, products; /* The products are xy, yz, zx. */
    int64_t count;
};

struct eigen_search {
    const struct trees *trees;
    const struct eigen_features *results;
};

/* Covariances are collected until they fill the lanes of the eigen solver. */
struct batch {
    struct eigen_features results;
    const real *points;
    int64_t last_point, k;
    int count;
    int64_t queries[MATRICES];
    double neighbors[MATRICES], traces[MATRICES];
    double sums[DIMS][MATRICES], origins[DIMS][MATRICES];
    struct eigen eigen;
    struct moments members[GROUP_SIZE];
};

ALWAYS_INLINE void load_point(const struct batch *batch, int64_t index, triple *point)
{
    const real *from = batch->points + index * DIMS;
    real_triple given;
    if (__builtin_expect(index == batch->last_point, 0))
        given = (real_triple){from[0], from[1], from[2], 0};
    else
        memcpy(&given, from, sizeof given);
    *point = (triple){given[0], given[1], given[2], given[3]};
}

ALWAYS_INLINE void add_points(const struct batch *batch, struct moments *moments,
                              const lane_int *indices, int64_t count, int64_t step)
{
    if (count && !moments->count)
        load_point(batch, indices[0], &moments->origin);
    triple sum = moments->sum, squares = moments->squares, products = moments->products;
    for (int64_t i = 0; i < count; i++) {
        triple offset;
        load_point(batch, indices[i * step], &offset);
        offset -= moments->origin;
        sum += offset;
        squares += offset * offset;
        products += offset * (triple){offset[1], offset[2], offset[0], offset[3]};
    }
    *moments = (struct moments){moments->origin, sum, squares, products, moments->count + count};
}

static void make_covariances(struct batch *batch)
{
    struct eigen *m = &batch->eigen;
    for (int i = 0; i < MATRICES; i++) {
        double share = 1 / (batch->neighbors[i] > 0 ? batch->neighbors[i] : 1), trace = 0;
        for (int axis = 0; axis < DIMS; axis++) {
            double mean = batch->sums[axis][i] * share;
            trace += m->diagonal[axis][i] -= mean * batch->sums[axis][i];
            m->opposite[(axis + 2) % DIMS][i] -= mean * batch->sums[(axis + 1) % DIMS][i];
        }
        batch->traces[i] = trace * share;
        double scale = trace > 0x1p-1022 ? 1 / trace : 0;
        for (int axis = 0; axis < DIMS; axis++) {
            m->diagonal[axis][i] *= scale;
            m->opposite[axis][i] *= scale;
        }
    }
}

ALWAYS_INLINE void scatter_rows(const struct batch *batch, real *rows, real (*columns)[MATRICES],
                                int width)
{
    for (int i = 0; rows && i < batch->count; i++)
        for (int column = 0; column < width; column++)
            rows[batch->queries[i] * width + column] = columns[column][i];
}

ALWAYS_INLINE void prefetch_row(const void *rows, int64_t row, int64_t bytes)
{
    if (rows)
        __builtin_prefetch((const char *)rows + row * bytes, 1);
}

/* Whether the spread along the second eigenvector is more than rounding gives to a line. */
ALWAYS_INLINE bool spans_a_plane(const struct batch *batch, int i)
{
    const double epsilon = REAL_BYTES == 4 ? FLT_EPSILON : DBL_EPSILON;
    double share = batch->eigen.diagonal[1][i], rounding = 0;
    UNROLLED_FOR (int axis = 0; axis < DIMS; axis++)
        rounding += fabs(batch->eigen.vectors[1][axis][i] * batch->origins[axis][i]) * epsilon / 2;
    return (share > 256 * (DBL_EPSILON + epsilon * epsilon)) &
           (share * batch->traces[i] > rounding * rounding);
}

static void write_batch(struct batch *batch)
{
    const struct eigen *m = &batch->eigen;
    make_covariances(batch);
    VARIANT(diagonalize)(&batch->eigen);
    real normals[DIMS][MATRICES], values[DIMS][MATRICES], features[FEATURES][MATRICES];
    for (int i = 0; i < MATRICES; i++) {
        double l[DIMS], x = m->vectors[2][0][i], y = m->vectors[2][1][i], z = m->vectors[2][2][i];
        for (int axis = 0; axis < DIMS; axis++) {
            l[axis] = m->diagonal[axis][i] < 0 ? 0 : m->diagonal[axis][i];
            values[axis][i] = (real)(l[axis] * batch->traces[i]);
        }
        double one = ((batch->neighbors[i] >= 3) & (l[0] > 0)) ? 1 : NAN;
        double length = spans_a_plane(batch, i) ? one : NAN;
        double sign = copysign(1, z != 0 ? z : y != 0 ? y : x) * length, scale = one / l[0];
        normals[0][i] = (real)(x * sign + 0.0); /* Adding 0 turns -0 into 0. */
        normals[1][i] = (real)(y * sign + 0.0);
        normals[2][i] = (real)(z * sign + 0.0);
        features[0][i] = (real)((l[0] - l[1]) * scale);
        features[1][i] = (real)((l[1] - l[2]) * scale);
        features[2][i] = (real)(l[2] * scale);
        features[3][i] = (real)(length - (fabs(z) < 1 ? fabs(z) : 1));
    }
    const struct eigen_features results = batch->results;
    scatter_rows(batch, results.normals, normals, DIMS);
    scatter_rows(batch, results.eigenvalues, values, DIMS);
    scatter_rows(batch, results.features, features, FEATURES);
    for (int i = 0; results.counts && i < batch->count; i++)
        results.counts[batch->queries[i]] = (int64_t)batch->neighbors[i];
    batch->count = 0;
}

ALWAYS_INLINE void add_to_batch(struct batch *batch, int64_t query, const struct moments *moments)
{
    int i = batch->count++;
    batch->queries[i] = query;
    batch->neighbors[i] = (double)moments->count;
    UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
        batch->sums[axis][i] = moments->sum[axis];
        batch->origins[axis][i] = moments->origin[axis];
        batch->eigen.diagonal[axis][i] = moments->squares[axis];
        batch->eigen.opposite[(axis + 2) % DIMS][i] = moments->products[axis];
    }
    prefetch_row(batch->results.counts, query, sizeof(int64_t));
    prefetch_row(batch->results.normals, query, sizeof(real[DIMS]));
    prefetch_row(batch->results.eigenvalues, query, sizeof(real[DIMS]));
    prefetch_row(batch->results.features, query, sizeof(real[FEATURES]));
    if (batch->count == MATRICES)
        write_batch(batch);
}

ALWAYS_INLINE int64_t nearest_count(void *context, int64_t query)
{
    const struct batch *batch = context;
    (void)query;
    return batch->k;
}

static void add_nearest(void *batch, struct row row)
{
    struct moments moments = {0};
    add_points(batch, &moments, row.indices, row.count, row.step);
    add_to_batch(batch, row.query, &moments);
}

static void add_within(void *context, int member, const lane_int *indices, int64_t count)
{
    struct batch *batch = context;
    add_points(batch, &batch->members[member], indices, count, 1);
}

static void finish_within(void *context, const lane_int *queries, int member_count)
{
    struct batch *batch = context;
    for (int member = 0; member < member_count; member++) {
        add_to_batch(batch, queries[member], &batch->members[member]);
        batch->members[member] = (struct moments){0};
    }
}

static int describe_run(o3l_call *call, void *context, struct run run)
{
    const struct eigen_search *job = context;
    const struct search *search = job->trees->search;
    struct batch batch = {.results = *job->results,
                          .points = search->layout.points.values,
                          .last_point = search->layout.points.count - 1,
                          .k = smaller(search->request.k, run.root->count)};
    if (search->request.k != EVERY_POINT
            ? VARIANT(nearest_rows)(call, job->trees, run,
                                    (struct nearest_visitor){.length = nearest_count,
                                                             .visit = add_nearest,
                                                             .context = &batch,
                                                             .ignores_distances = true})
            : VARIANT(visit_within)(call, job->trees, run,
                                    &(struct within_visitor){add_within, finish_within, &batch}))
        return O3L_FAILED;
    if (batch.count)
        write_batch(&batch);
    return O3L_OK;
}

ALWAYS_INLINE void fill_row(real *rows, int64_t row, int width, real value)
{
    for (int column = 0; rows && column < width; column++)
        rows[row * width + column] = value;
}

static void describe_unsearched(void *context, int64_t query)
{
    const struct eigen_search *job = context;
    bool is_finite = is_finite_query(job->trees->search, query);
    fill_row(job->results->normals, query, DIMS, NAN);
    fill_row(job->results->eigenvalues, query, DIMS, is_finite ? 0 : NAN);
    fill_row(job->results->features, query, FEATURES, NAN);
    if (job->results->counts)
        job->results->counts[query] = 0;
}

ALWAYS_INLINE void copy_bytes(char *rows, int64_t from, int64_t to, size_t bytes)
{
    if (rows)
        memcpy(rows + to * bytes, rows + from * bytes, bytes);
}

static void copy_description(void *context, int64_t from, int64_t to)
{
    const struct eigen_features *results = ((const struct eigen_search *)context)->results;
    copy_bytes(results->normals, from, to, sizeof(real[DIMS]));
    copy_bytes(results->eigenvalues, from, to, sizeof(real[DIMS]));
    copy_bytes(results->features, from, to, sizeof(real[FEATURES]));
    copy_bytes((char *)results->counts, from, to, sizeof(int64_t));
}

int VARIANT(find_eigen_features)(o3l_call *call, const struct trees *trees,
                                 const struct eigen_features *results)
{
    struct eigen_search job = {trees, results};
    int64_t k = trees->search->request.k;
    int64_t grain = k == EVERY_POINT
                        ? WITHIN_GRAIN
                        : grain_for_rows(smaller(k, trees->search->layout.points.count));
    return VARIANT(for_each_unsearched)(call, trees, describe_unsearched, &job) ||
           VARIANT(for_each_distinct_run)(call, trees, grain, describe_run, copy_description, &job);
}

int VARIANT(search_eigen_features)(o3l_call *call, const struct search *search,
                                   const struct eigen_features *results)
{
    struct trees trees;
    return VARIANT(trees_build)(call, &trees, search) ||
           VARIANT(find_eigen_features)(call, &trees, results);
}

void VARIANT(describe_neighbors)(const struct listed_neighbors *listed,
                                 const struct eigen_features *results)
{
    struct batch batch = {
        .results = *results, .points = listed->points, .last_point = listed->point_count - 1};
    for (int64_t query = 0; query < listed->count; query++) {
        struct moments moments = {0};
        for (int64_t i = 0; i < listed->k; i++)
            add_points(&batch, &moments, &(lane_int){listed->rows[query * listed->k + i]}, 1, 1);
        add_to_batch(&batch, query, &moments);
    }
    if (batch.count)
        write_batch(&batch);
}
