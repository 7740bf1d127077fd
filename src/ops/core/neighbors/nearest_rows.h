/* The nearest points of a run of queries, row by row. It is inlined, with its visitor. */
#ifndef NEAREST_ROWS_H
#define NEAREST_ROWS_H

#include "core/tree/nearest.h"
#include "trees.h"
#include "write_rows.h"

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

/* The packet of `count` queries from a position on, with no lane set. */
ALWAYS_INLINE void load_packet(struct packet *packet, const struct trees *trees, int64_t first,
                               int64_t count)
{
    for (int64_t v = 0; v < PACKET_VECTORS; v++) {
        int64_t offset = v * LANES < count ? v * LANES : 0;
        packet->queries[v] = load_positions(&trees->queries, first + offset);
        packet->limits[v] = has_radius(&trees->search->request)
                                ? limits_of(trees->search, trees->queries.indices + first + offset,
                                            smaller(count - offset, LANES))
                                : splat(INFINITY);
    }
    packet->lanes = 0;
}

ALWAYS_INLINE int64_t count_within(struct row row, real limit)
{
    int64_t count = 0;
    if (row.step == 1)
        for (int64_t i = 0; i < row.count; i += LANES)
            count += lane_count(lanes_at_most(load(row.distances + i), splat(limit)) &
                                lanes_below(row.count - i));
    else
        for (int64_t i = 0; i < row.count; i++)
            count += row.distances[i * row.step] <= limit;
    return count;
}

ALWAYS_INLINE int rows_in_packet(struct nearest *nearest, const struct trees *trees, int64_t first,
                                 const struct packet *packet, const int64_t *wanted,
                                 struct nearest_visitor visitor)
{
    vec all_distances[PACKET_VECTORS * MOST_K_IN_LANES + 1];
    ivec all_indices[PACKET_VECTORS * MOST_K_IN_LANES + 1];
    const struct search *search = trees->search;
    int64_t k = nearest->k;
    int64_t step = k < LEAST_K_IN_ROWS ? LANES : 1, row_step = k < LEAST_K_IN_ROWS ? 1 : k;
    for (int64_t axis = 0; nearest->axes && axis < trees->queries.dims; axis++)
        nearest->axes[axis] = load(forest_column(&trees->queries, axis) + first);
    if (VARIANT(nearest_in_packet)(nearest, packet, all_distances, all_indices) != O3L_OK)
        return O3L_FAILED;
    for (int64_t v = 0; v < PACKET_VECTORS; v++, first += LANES, wanted += LANES) {
        lane_set lanes = packet->lanes >> v * LANES & ALL_LANES;
        if (!lanes)
            continue;
        vec *distances = all_distances + v * k;
        struct row rows[LANES];
        int count = 0;
        for (lane_set cut = lanes_of(packet->limits[v] < INFINITY); lanes; lanes &= lanes - 1) {
            int lane = __builtin_ctz(lanes);
            struct row *row = &rows[count++];
            *row = (struct row){trees->queries.indices[first + lane], wanted[lane], step,
                                (real *)distances + lane * row_step,
                                (lane_int *)(all_indices + v * k) + lane * row_step};
            if (cut >> lane & 1)
                row->count = count_within(*row, packet->limits[v][lane]);
        }
        for (int64_t i = 0; search->request.take_roots && i < k; i++)
            distances[i] = square_root(distances[i]);
        for (int i = 0; i < count; i++)
            visitor.visit(visitor.context, rows[i]);
    }
    return O3L_OK;
}

ALWAYS_INLINE int row_of_one(struct nearest *nearest, const struct trees *trees, int64_t position,
                             real limit, struct nearest_visitor visitor)
{
    const struct forest *queries = &trees->queries;
    int64_t mark = o3l_mark(nearest->call);
    struct candidates found;
    for (int64_t axis = 0; nearest->axes && axis < queries->dims; axis++)
        nearest->axes[axis] = splat(forest_column(queries, axis)[position]);
    if (VARIANT(candidates_allocate)(nearest->call, &found, nearest->k) != O3L_OK ||
        VARIANT(nearest_of_one)(nearest, splat3(queries->columns + position, queries->stride),
                                limit, &found) != O3L_OK)
        return O3L_FAILED;
    if (trees->search->request.take_roots)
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
        .call = call, .forest = &trees->points, .root = run.root, .metric = search->request.metric};
    int64_t mark = o3l_mark(call);
    if (trees->points.dims > DIMS &&
        !(nearest.axes = o3l_scratch(call, trees->points.dims, sizeof(vec))))
        return O3L_FAILED;
    int64_t size = nearest.axes ? LANES : PACKET_SIZE;
    for (int64_t first = run.begin; first < run.end; first += size) {
        int64_t count = smaller(run.end - first, size), wanted[PACKET_SIZE], most = 0;
        /* Where a search sees most points, idle lanes cost too much. */
        int64_t most_in_lanes = nearest.axes && 4 * count <= LANES ? 0 : MOST_K_IN_LANES;
        struct packet packet;
        load_packet(&packet, trees, first, count);
        for (int lane = 0; lane < count; lane++) {
            int64_t k = wanted[lane] =
                visitor.length(visitor.context, trees->queries.indices[first + lane]);
            if (k > most_in_lanes) {
                nearest.k = k;
                if (row_of_one(&nearest, trees, first + lane,
                               packet.limits[lane / LANES][lane % LANES], visitor))
                    return O3L_FAILED;
            } else if (k > 0) {
                packet.lanes |= 1U << lane;
                most = larger(k, most);
            }
        }
        nearest.k = most;
        if (packet.lanes &&
            rows_in_packet(&nearest, trees, first, &packet, wanted, visitor) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

/* Copies a row to the output, from `start` on. */
ALWAYS_INLINE void write_row(const struct search_output *output, int64_t start, struct row row)
{
    write_indices(output, start, row.indices, row.count, row.step);
    if (output->has_distances)
        write_distances(output, start, row.distances, row.count, row.step);
}

#endif
