/* A trial on a sample. A few probes measure the distance to their nearest points in it, scale that
 * to the whole cloud by the dimension that the sample shows around them, and count the points in
 * the leaves of the sample's tree that they would have to open. A thin manifold or separate
 * clusters leave a small share, whatever the number of axes. Only the speed depends on the answer.
 */
#include "core/tree/wide.h"
#include "exhaustive.h"

enum { PROBES = 16, WIDTH = PROBES / LANES, SAMPLE = 512, LEAST_POINTS = 64, LEAST_AXES = 5 };
enum { NEAR_RANK = 2, FAR_RANK = 16, TYPICAL_K = 8 };

/* Calibrated on Gaussians, clusters and manifolds of 4 to 64 dimensions. */
#define MOST_SHARE 0.3

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static int64_t points_in_reach(const struct node *node, struct wide_queries probes, vec limits)
{
    if (node->children)
        return points_in_reach(node->children, probes, limits) +
               points_in_reach(second_child(node, probes.dims), probes, limits);
    return (int64_t)node->count *
           lane_count(lanes_at_most(wide_box_distance(probes, node->box), limits));
}

/* The squared distances of the nearest points, in order. Rank 0 is the probe itself. */
static int find_ranks(o3l_call *call, const struct forest *sample, struct wide_queries probes,
                      vec *nearest)
{
    for (int rank = 0; rank <= FAR_RANK; rank++)
        nearest[rank] = splat(INFINITY);
    for (int64_t first = 0, work = 0; first + WIDE_BLOCK <= forest_root(sample, 0)->count;
         first += WIDE_BLOCK) {
        vec distances[WIDE_BLOCK];
        wide_block_distances(probes, sample, first, distances);
        for (int i = 0; i < WIDE_BLOCK; i++) {
            vec next = minimum(distances[i], splat(INFINITY));
            UNROLLED_FOR (int rank = 0; rank <= FAR_RANK; rank++) {
                vec lower = minimum(next, nearest[rank]);
                next = maximum(next, nearest[rank]);
                nearest[rank] = lower;
            }
        }
        if (o3l_poll_after(call, &work, WIDE_BLOCK * probes.dims) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* The power of the rank with which squared distances grow: 2 over the dimension. */
static double growth_of(vec nearest[WIDTH][FAR_RANK + 1])
{
    double sum = 0, usable = 0;
    for (int probe = 0; probe < PROBES; probe++) {
        const vec *ranks = nearest[probe / LANES];
        double ratio = (double)ranks[FAR_RANK][probe % LANES] / ranks[NEAR_RANK][probe % LANES];
        sum += ratio < INFINITY ? log(ratio) : 0;
        usable += ratio < INFINITY;
    }
    return usable > 0 ? sum / usable / log((double)FAR_RANK / NEAR_RANK) : 0;
}

static int try_tree(o3l_call *call, const real *rows, int64_t count, int64_t dims, double *share)
{
    int64_t size = smaller(count, SAMPLE);
    real *chosen = o3l_scratch(call, size * dims, sizeof(real));
    vec *axes = o3l_scratch(call, WIDTH * dims, sizeof(vec)), nearest[WIDTH][FAR_RANK + 1];
    if (!chosen || !axes)
        return O3L_FAILED;
    for (int64_t i = 0; i < size; i++)
        memcpy(chosen + i * dims, rows + i * count / size * dims, (size_t)dims * sizeof(real));
    struct forest sample;
    if (VARIANT(forest_build)(call, &sample, (struct cloud){chosen, (int64_t[]){0, size}, dims, 1},
                              32))
        return O3L_FAILED;
    const struct node *root = forest_root(&sample, 0);
    if (root->count < size / 8)
        return O3L_OK;
    for (int64_t v = 0; v < WIDTH; v++) {
        int64_t step = root->count / PROBES;
        for (int64_t axis = 0; axis < dims; axis++)
            for (int64_t lane = 0; lane < LANES; lane++)
                axes[v * dims + axis][lane] =
                    forest_column(&sample, axis)[(v * LANES + lane) * step];
        if (find_ranks(call, &sample, queries_in_vectors(axes + v * dims, dims, L2), nearest[v]))
            return O3L_FAILED;
    }
    double scale =
        pow((double)(TYPICAL_K * size) / (double)(NEAR_RANK * count), growth_of(nearest));
    for (int64_t v = 0; v < WIDTH; v++)
        *share += (double)points_in_reach(root, queries_in_vectors(axes + v * dims, dims, L2),
                                          nearest[v][NEAR_RANK] * (real)scale) /
                  (double)(root->count * PROBES);
    return O3L_OK;
}

int VARIANT(sample_dimension)(o3l_call *call, const void *points, int64_t dims,
                              const int64_t *splits, int64_t item_count, bool *needs_exhaustive)
{
    int64_t first = 0, count = 0;
    for (int64_t item = 0; item < item_count; item++)
        if (splits[item + 1] - splits[item] > count) {
            first = splits[item];
            count = splits[item + 1] - first;
        }
    *needs_exhaustive = false;
    if (dims < LEAST_AXES || dims > EXHAUSTIVE_MOST_DIMS || count < LEAST_POINTS)
        return O3L_OK;
    int64_t mark = o3l_mark(call);
    double share = 0;
    if (try_tree(call, (const real *)points + first * dims, count, dims, &share) != O3L_OK)
        return O3L_FAILED;
    *needs_exhaustive = share > MOST_SHARE;
    o3l_release(call, mark);
    return O3L_OK;
}
