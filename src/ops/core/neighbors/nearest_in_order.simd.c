#include <stdatomic.h>

#include "methods.h"
#include "nearest_rows.h"

enum {
    QUERIES_PER_TASK = 1 << 10,
    PROBES = 16,
    /* With more leaves for a packet, ordering the queries pays. */
    MOST_LEAVES = 4 + PACKET_SIZE / 4,
    /* A task with this many times more gives up, since identical queries may be the cause. */
    TOLERANCE = 8
};

struct ordered_search {
    const struct search *search;
    const struct forest *points;
    const struct search_output *output;
    atomic_bool has_given_up;
};

ALWAYS_INLINE void load_rows(struct packet *packet, const struct search *search, int64_t first,
                             int64_t count)
{
    const real *rows = (const real *)search->layout.queries.values + first * DIMS;
    real columns[DIMS][PACKET_SIZE], last_rows[DIMS * PACKET_SIZE];
    if (count < PACKET_SIZE) {
        memset(last_rows, 0, sizeof last_rows);
        rows = memcpy(last_rows, rows, (size_t)count * DIMS * sizeof(real));
    }
    for (int i = 0; i < PACKET_SIZE; i++)
        UNROLLED_FOR (int axis = 0; axis < DIMS; axis++)
            columns[axis][i] = rows[i * DIMS + axis];
    packet->lanes = 0;
    for (int64_t v = 0; v < PACKET_VECTORS; v++) {
        struct vec3 at = {load(columns[0] + v * LANES), load(columns[1] + v * LANES),
                          load(columns[2] + v * LANES)};
        packet->queries[v] = at;
        packet->lanes |= lanes_at_most(at.x * 0 + at.y * 0 + at.z * 0, splat(0)) << v * LANES;
    }
    packet->lanes &= (lane_set)((UINT64_C(1) << count) - 1);
}

static int search_packet(const struct ordered_search *job, struct nearest *nearest,
                         struct packet *packet, int64_t item, int64_t first, int64_t count)
{
    const struct search *search = job->search;
    vec distances[PACKET_VECTORS];
    ivec indices[PACKET_VECTORS];
    load_rows(packet, search, first, count);
    lane_set finite = packet->lanes;
    nearest->root = forest_root(job->points, item);
    packet->lanes = nearest->root->count ? finite : 0;
    if (VARIANT(nearest_in_packet)(nearest, packet, distances, indices) != O3L_OK)
        return O3L_FAILED;
    for (int v = 0; v < PACKET_VECTORS; v++) {
        ivec is_finite = mask_of(finite >> v * LANES & ALL_LANES);
        indices[v] |= ~is_finite | (indices[v] == NO_INDEX);
        vec found = search->request.take_roots ? square_root(distances[v]) : distances[v];
        distances[v] = choose(is_finite, found, splat(job->output->marks_missing ? NAN : INFINITY));
    }
    write_row(job->output, first,
              (struct row){first, count, 1, (real *)distances, (lane_int *)indices});
    return O3L_OK;
}

static int search_range(const struct ordered_search *job, struct nearest *nearest, int64_t begin,
                        int64_t end, int64_t most_leaves)
{
    const struct search *search = job->search;
    const int64_t *splits = search->layout.queries.splits;
    struct packet packet;
    for (int v = 0; v < PACKET_VECTORS; v++)
        packet.limits[v] = splat(limit_of_radius(search));
    for (int64_t item = o3l_row_of(splits, search->layout.item_count, begin);
         begin < end && nearest->leaves_seen <= most_leaves;) {
        int64_t count = smaller(smaller(end, splits[item + 1]) - begin, PACKET_SIZE);
        if (!count)
            item++;
        else if (search_packet(job, nearest, &packet, item, begin, count) != O3L_OK)
            return O3L_FAILED;
        begin += count;
    }
    return O3L_OK;
}

static struct nearest start_nearest(o3l_call *call, const struct ordered_search *job)
{
    return (struct nearest){
        .call = call, .forest = job->points, .metric = job->search->request.metric, .k = 1};
}

static int search_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct ordered_search *job = context;
    struct nearest nearest = start_nearest(call, job);
    int64_t most_leaves = (int64_t)TOLERANCE * MOST_LEAVES * (QUERIES_PER_TASK / PACKET_SIZE);
    if (!job->has_given_up && search_range(job, &nearest, begin, end, most_leaves) != O3L_OK)
        return O3L_FAILED;
    if (nearest.leaves_seen > most_leaves)
        job->has_given_up = true;
    return O3L_OK;
}

int VARIANT(nearest_in_order)(o3l_call *call, const struct trees *trees,
                              const struct search_output *output, bool *is_done)
{
    const struct search *search = trees->search;
    struct ordered_search job = {.search = search, .points = &trees->points, .output = output};
    struct nearest probe = start_nearest(call, &job);
    int64_t count = search->layout.queries.count;
    *is_done = count <= PACKET_SIZE;
    if (*is_done)
        return search_range(&job, &probe, 0, count, INT64_MAX);
    int64_t probes = smaller(count / (32 * (int64_t)PACKET_SIZE) + 1, PROBES),
            most_leaves = probes * MOST_LEAVES;
    for (int64_t i = 0; i < probes; i++) {
        int64_t first = (count - PACKET_SIZE) * (2 * i + 1) / (2 * probes);
        if (search_range(&job, &probe, first, first + PACKET_SIZE, most_leaves) != O3L_OK)
            return O3L_FAILED;
    }
    if (probe.leaves_seen > most_leaves)
        return O3L_OK;
    int status = o3l_parallel_for(call, count, QUERIES_PER_TASK, search_piece, &job);
    *is_done = !job.has_given_up;
    return status;
}
