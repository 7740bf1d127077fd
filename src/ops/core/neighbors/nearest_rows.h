/* The nearest points of a run of queries, row by row. It is inlined, with its visitor. */
#ifndef NEAREST_ROWS_H
#define NEAREST_ROWS_H

#include "core/tree/nearest.h"
#include "trees.h"

/* Nearest first, `step` apart. */
struct row {
    int64_t query, count, step;
    real *distances;
    lane_int *indices;
};

struct nearest_visitor {
    /* How many neighbours a query wants at most: from 0 to the number of points in its item. */
    int64_t (*length)(void *context, int64_t query);
    /* Gets each row for which that is not 0. */
    void (*visit)(void *context, struct row row);
    void *context;
};

/* The size of a task, in queries, for rows of about this length. */
ALWAYS_INLINE int64_t grain_for_rows(int64_t length)
{
    enum { NEIGHBORS_PER_TASK = 1 << 13, MOST_QUERIES_PER_TASK = 256 };
    int64_t grain = NEIGHBORS_PER_TASK / (length + 1) + 1;
    return grain <= MOST_LANES             ? grain
           : grain < MOST_QUERIES_PER_TASK ? grain / MOST_LANES * MOST_LANES
                                           : MOST_QUERIES_PER_TASK;
}

ALWAYS_INLINE bool is_limited(const struct search *search)
{
    return search->euclidean || search->has_radius;
}

ALWAYS_INLINE int rows_in_lanes(struct nearest *nearest, const struct trees *trees, int64_t first,
                                lane_set lanes, const int64_t *wanted,
                                struct nearest_visitor visitor)
{
    vec distances[MOST_K_IN_LANES];
    ivec indices[MOST_K_IN_LANES], within = splat_int((lane_int)nearest->k);
    for (int64_t axis = 0; nearest->axes && axis < trees->queries.dims; axis++)
        nearest->axes[axis] = load(forest_column(&trees->queries, axis) + first);
    if (VARIANT(nearest_in_lanes)(nearest, load_positions(&trees->queries, first), lanes, distances,
                                  indices) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = 0; is_limited(trees->search) && i < nearest->k; i++)
        within += distances[i] > nearest->limits;
    for (int64_t i = 0; trees->search->euclidean && i < nearest->k; i++)
        distances[i] = square_root(distances[i]);
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        int64_t count = within[lane] < wanted[lane] ? within[lane] : wanted[lane];
        visitor.visit(visitor.context,
                      (struct row){trees->queries.indices[first + lane], count, LANES,
                                   (real *)distances + lane, (lane_int *)indices + lane});
    }
    return O3L_OK;
}

ALWAYS_INLINE int row_of_one(struct nearest *nearest, const struct trees *trees, int64_t position,
                             struct nearest_visitor visitor)
{
    const struct forest *queries = &trees->queries;
    int64_t mark = o3l_mark(nearest->call);
    struct candidates found;
    for (int64_t axis = 0; nearest->axes && axis < queries->dims; axis++)
        nearest->axes[axis] = splat(forest_column(queries, axis)[position]);
    if (VARIANT(candidates_allocate)(nearest->call, &found, nearest->k) != O3L_OK ||
        VARIANT(nearest_of_one)(nearest, splat3(queries->columns + position, queries->stride),
                                &found) != O3L_OK)
        return O3L_FAILED;
    if (trees->search->euclidean)
        for (int64_t i = 0; i < found.count; i++)
            found.distances[i] = (real)sqrt(found.distances[i]);
    visitor.visit(visitor.context, (struct row){queries->indices[position], found.count, 1,
                                                found.distances, found.indices});
    o3l_release(nearest->call, mark);
    return O3L_OK;
}

ALWAYS_INLINE int nearest_rows(o3l_call *call, const struct trees *trees, struct run run,
                               struct nearest_visitor visitor)
{
    const struct search *search = trees->search;
    struct nearest nearest = {
        .call = call, .forest = &trees->points, .root = run.root, .metric = search->metric};
    int64_t mark = o3l_mark(call);
    if (trees->points.dims > DIMS &&
        !(nearest.axes = o3l_scratch(call, trees->points.dims, sizeof(vec))))
        return O3L_FAILED;
    for (int64_t first = run.begin; first < run.end; first += LANES) {
        int64_t count = run.end - first < LANES ? run.end - first : LANES, wanted[LANES], most = 0;
        /* Where a search sees most points, idle lanes cost too much. */
        int64_t most_in_lanes = nearest.axes && 4 * count <= LANES ? 0 : MOST_K_IN_LANES;
        const lane_int *queries = trees->queries.indices + first;
        vec limits = is_limited(search) ? limits_of(search, queries, count) : splat(INFINITY);
        lane_set lanes = 0;
        for (int lane = 0; lane < count; lane++) {
            int64_t k = wanted[lane] = visitor.length(visitor.context, queries[lane]);
            if (k > most_in_lanes) {
                nearest.k = k;
                nearest.limits = splat(limits[lane]);
                if (row_of_one(&nearest, trees, first + lane, visitor) != O3L_OK)
                    return O3L_FAILED;
            } else if (k > 0) {
                lanes |= 1U << lane;
                most = k > most ? k : most;
            }
        }
        nearest.k = most;
        nearest.limits = limits;
        if (lanes && rows_in_lanes(&nearest, trees, first, lanes, wanted, visitor) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

/* Copies a row to the search's results, from `start` on. */
ALWAYS_INLINE void write_row(const struct search *search, int64_t start, struct row row)
{
    write_indices(search, start, row.indices, row.count, row.step);
    if (search->return_distances)
        write_distances(search, start, row.distances, row.count, row.step);
}

#endif
