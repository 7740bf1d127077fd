/* Queries share a walk through the tree in packets, in the order in which they come. */
#include "surface_tree.h"

#include "core/neighbors/eigen_features.h"
#include "core/neighbors/trees.h"
#include "core/tree/nearest.h"

enum { ROWS_PER_TASK = 1 << 17 };

int64_t VARIANT(count_in_forest)(const void *forest)
{
    return forest_root(forest, 0)->count;
}

struct ordering {
    const lane_int *indices;
    int32_t *order;
};

static int copy_order(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct ordering *ordering = context;
    for (int64_t i = begin; i < end; i++)
        ordering->order[i] = (int32_t)ordering->indices[i];
    return O3L_OK;
}

int VARIANT(build_surface)(o3l_call *call, struct surface *surface, const o3l_array *points,
                           bool in_blocks)
{
    const struct eigen_features wanted = {.normals = (void *)surface->normals.values};
    struct search search;
    struct trees trees;
    if (start_search(call, &search, (struct search_arguments){.points = points},
                     euclidean_request(larger(surface->normal_neighbors, 1), INFINITY)) ||
        (in_blocks ? VARIANT(trees_build) : VARIANT(build_plain_trees))(call, &trees, &search) ||
        (wanted.normals &&
         PICK_VARIANT(find_eigen_features, call, points->dtype)(call, &trees, &wanted)))
        return O3L_FAILED;
    if (!(surface->forest = copy_to_scratch(call, &trees.points, sizeof trees.points)))
        return O3L_FAILED;
    surface->count = VARIANT(count_in_forest)(surface->forest);
    struct ordering ordering = {trees.points.indices,
                                o3l_scratch(call, surface->count, sizeof(int32_t))};
    surface->order = ordering.order;
    return !ordering.order ||
           o3l_parallel_for(call, surface->count, ROWS_PER_TASK, copy_order, &ordering);
}

ALWAYS_INLINE void load_points(const struct xyz *points, int64_t count,
                               struct vec3 vectors[PACKET_VECTORS])
{
    real columns[DIMS][PACKET_SIZE];
    for (int64_t i = 0; i < PACKET_SIZE; i++) {
        struct xyz point = points[smaller(i, count - 1)];
        columns[0][i] = (real)point.x, columns[1][i] = (real)point.y, columns[2][i] = (real)point.z;
    }
    for (int64_t v = 0; v < PACKET_VECTORS; v++)
        vectors[v] = (struct vec3){load(columns[0] + v * LANES), load(columns[1] + v * LANES),
                                   load(columns[2] + v * LANES)};
}

/* With the finite ones of up to PACKET_SIZE queries, and no limits. */
ALWAYS_INLINE void start_packet(struct packet *packet, const struct xyz *queries, int64_t count)
{
    load_points(queries, count, packet->queries);
    packet->lanes = 0;
    for (int64_t v = 0; v < PACKET_VECTORS; v++) {
        struct vec3 at = packet->queries[v];
        lane_set finite = lanes_of(absolute(at.x) + absolute(at.y) + absolute(at.z) < INFINITY);
        packet->lanes |= (lanes_below(larger(count - v * LANES, 0)) & finite) << v * LANES;
        packet->limits[v] = splat(INFINITY);
    }
}

static struct nearest start_nearest(o3l_call *call, const struct forest *forest, int64_t k)
{
    return (struct nearest){
        .call = call, .forest = forest, .root = forest_root(forest, 0), .metric = L2, .k = k};
}

int VARIANT(closest_in_tree)(o3l_call *call, const struct surface *surface,
                             const struct xyz *queries, int64_t count, double radius, int32_t *rows)
{
    struct nearest nearest = start_nearest(call, surface->forest, 1);
    vec widest = squared_limits(splat((real)radius));
    for (int64_t first = 0; first < count; first += PACKET_SIZE) {
        int64_t size = smaller(count - first, PACKET_SIZE);
        struct xyz known_points[PACKET_SIZE];
        for (int64_t i = 0; i < size; i++)
            known_points[i] = rows[first + i] == NO_ROW ? (struct xyz){NAN, NAN, NAN}
                                                        : row_at(&surface->points, rows[first + i]);
        struct packet packet;
        struct vec3 known[PACKET_VECTORS];
        start_packet(&packet, queries + first, size);
        load_points(known_points, size, known);
        for (int v = 0; v < PACKET_VECTORS; v++)
            packet.limits[v] = minimum(distance(L2, packet.queries[v], known[v]), widest);
        vec distances[PACKET_VECTORS];
        ivec found[PACKET_VECTORS];
        if (VARIANT(nearest_in_packet)(&nearest, &packet, distances, found) != O3L_OK)
            return O3L_FAILED;
        for (int v = 0; v < PACKET_VECTORS; v++)
            found[v] |= ~(distances[v] < INFINITY);
        for (int64_t i = 0; i < size; i++)
            rows[first + i] = (int32_t)found[i / LANES][i % LANES];
    }
    return O3L_OK;
}

int VARIANT(nearest_rows_in_tree)(o3l_call *call, const struct surface *surface,
                                  const struct xyz *queries, int64_t count, int64_t k,
                                  int32_t *rows)
{
    struct nearest nearest = start_nearest(call, surface->forest, k);
    for (int64_t first = 0; first < count; first += PACKET_SIZE) {
        int64_t size = smaller(count - first, PACKET_SIZE);
        struct packet packet;
        start_packet(&packet, queries + first, size);
        vec distances[PACKET_VECTORS * NORMAL_NEIGHBORS];
        ivec found[PACKET_VECTORS * NORMAL_NEIGHBORS];
        if (VARIANT(nearest_in_packet)(&nearest, &packet, distances, found) != O3L_OK)
            return O3L_FAILED;
        for (int64_t i = 0; i < size; i++) {
            const lane_int *row = (const lane_int *)(found + i / LANES * k) + i % LANES;
            for (int64_t j = 0; j < k; j++) /* A query that is not finite gets row 0. */
                rows[(first + i) * k + j] =
                    packet.lanes >> i & 1
                        ? (int32_t)clamped(row[j * LANES], 0, surface->points.count - 1)
                        : 0;
        }
    }
    return O3L_OK;
}
