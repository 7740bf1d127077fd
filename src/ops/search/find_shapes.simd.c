/* Each neighbourhood is summed as it is found, in doubles and relative to one of its own points.
 * So its place costs no accuracy, and coincident points have a covariance of exactly 0. */
#include "core/neighbors/nearest_rows.h"
#include "core/neighbors/within_rows.h"
#include "core/solvers/eigen.h"
#include "shapes.h"

/* x, y, z, and a lane that nothing reads. */
typedef double triple __attribute__((vector_size(4 * sizeof(double))));
typedef real real_triple __attribute__((vector_size(4 * sizeof(real))));

struct moments {
    triple origin, sum, squares, products; /* The products are xy, yz, zx. */
    int64_t count;
};

struct job {
    struct trees trees;
    const struct shapes *shapes;
};

/* Covariances wait here until there are enough to fill the vectors. */
struct batch {
    const struct shapes *shapes;
    const real *points;
    int64_t last_point, k;
    int count;
    int64_t queries[MATRICES];
    double neighbors[MATRICES], traces[MATRICES];
    double sums[DIMS][MATRICES];
    struct eigen eigen;
    struct moments members[LEAF_SIZE];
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

static void write_batch(struct batch *batch)
{
    const struct eigen *m = &batch->eigen;
    make_covariances(batch);
    VARIANT(diagonalize)(&batch->eigen);
    real normals[DIMS][MATRICES], values[DIMS][MATRICES], features[4][MATRICES];
    for (int i = 0; i < MATRICES; i++) {
        double l[DIMS], x = m->vectors[2][0][i], y = m->vectors[2][1][i], z = m->vectors[2][2][i];
        for (int axis = 0; axis < DIMS; axis++) {
            l[axis] = m->diagonal[axis][i] < 0 ? 0 : m->diagonal[axis][i];
            values[axis][i] = (real)(l[axis] * batch->traces[i]);
        }
        double one = ((batch->neighbors[i] >= 3) & (l[0] > 0)) ? 1 : NAN;
        double sign = copysign(1, z != 0 ? z : y != 0 ? y : x) * one, scale = one / l[0];
        normals[0][i] = (real)(x * sign + 0.0); /* Adding 0 turns -0 into 0. */
        normals[1][i] = (real)(y * sign + 0.0);
        normals[2][i] = (real)(z * sign + 0.0);
        features[0][i] = (real)((l[0] - l[1]) * scale);
        features[1][i] = (real)((l[1] - l[2]) * scale);
        features[2][i] = (real)(l[2] * scale);
        features[3][i] = (real)(one - (fabs(z) < 1 ? fabs(z) : 1));
    }
    const struct shapes shapes = *batch->shapes;
    for (int i = 0; i < batch->count; i++) {
        int64_t query = batch->queries[i];
        shapes.counts[query] = (int64_t)batch->neighbors[i];
        for (int axis = 0; axis < DIMS; axis++) {
            ((real *)shapes.normals)[query * DIMS + axis] = normals[axis][i];
            ((real *)shapes.eigenvalues)[query * DIMS + axis] = values[axis][i];
        }
        for (int feature = 0; feature < 4; feature++)
            ((real *)shapes.features)[query * 4 + feature] = features[feature][i];
    }
    batch->count = 0;
}

ALWAYS_INLINE void add_to_batch(struct batch *batch, int64_t query, const struct moments *moments)
{
    int i = batch->count++;
    batch->queries[i] = query;
    batch->neighbors[i] = (double)moments->count;
    UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
        batch->sums[axis][i] = moments->sum[axis];
        batch->eigen.diagonal[axis][i] = moments->squares[axis];
        batch->eigen.opposite[(axis + 2) % DIMS][i] = moments->products[axis];
    }
    __builtin_prefetch(batch->shapes->counts + query, 1);
    __builtin_prefetch((real *)batch->shapes->normals + query * DIMS, 1);
    __builtin_prefetch((real *)batch->shapes->eigenvalues + query * DIMS, 1);
    __builtin_prefetch((real *)batch->shapes->features + query * 4, 1);
    if (batch->count == MATRICES)
        write_batch(batch);
}

ALWAYS_INLINE int64_t plan_nearest(void *context, int64_t query)
{
    const struct batch *batch = context;
    (void)query;
    return batch->k;
}

static void take_nearest(void *batch, struct row row)
{
    struct moments moments = {0};
    add_points(batch, &moments, row.indices, row.count, row.step);
    add_to_batch(batch, row.query, &moments);
}

static void take_within(void *context, int member, const lane_int *indices, int64_t count)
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
    const struct job *job = context;
    const struct search *search = job->trees.search;
    struct batch batch = {.shapes = job->shapes,
                          .points = search->points->data,
                          .last_point = search->points->shape[0] - 1,
                          .k = search->k < run.root->count ? search->k : run.root->count};
    if (batch.k ? nearest_rows(call, &job->trees, run,
                               (struct row_user){plan_nearest, take_nearest, &batch})
                : VARIANT(visit_within)(call, &job->trees, run,
                                        &(struct visitor){take_within, finish_within, &batch}))
        return O3L_FAILED;
    if (batch.count)
        write_batch(&batch);
    return O3L_OK;
}

static int describe_items_without_points(o3l_call *call, const struct search *search,
                                         const struct shapes *shapes)
{
    struct batch batch = {.shapes = shapes};
    for (int64_t item = 0; item < search->item_count; item++) {
        if (search->point_splits[item] < search->point_splits[item + 1])
            continue;
        for (int64_t i = search->query_splits[item]; i < search->query_splits[item + 1]; i++) {
            add_to_batch(&batch, i, &batch.members[0]);
            if (poll_now_and_then(call, i) != O3L_OK)
                return O3L_FAILED;
        }
    }
    if (batch.count)
        write_batch(&batch);
    return O3L_OK;
}

int VARIANT(find_shapes)(o3l_call *call, const struct search *search, const struct shapes *shapes)
{
    struct job job = {.shapes = shapes};
    int64_t k = search->k < search->points->shape[0] ? search->k : search->points->shape[0];
    int64_t grain = k ? grain_for_rows(k) : WITHIN_GRAIN;
    return describe_items_without_points(call, search, shapes) ||
           VARIANT(trees_build)(call, &job.trees, search) ||
           VARIANT(for_each_run)(call, &job.trees, grain, describe_run, &job);
}
