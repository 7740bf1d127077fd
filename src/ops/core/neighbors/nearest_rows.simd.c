/* Close queries share a search in the lanes of a few vectors. A query for which that does not pay,
 * or does not work out, is searched alone. */
#include "nearest_rows.h"

#include "core/simd/transpose.h"
#include "core/tree/nearest_in_group.h"

enum { LEAST_K_TO_TRANSPOSE = 5 };

/* After a group that has left more than one lane undone, so many queries go in packets. The number
 * doubles with each such group, and shrinks with each other. */
enum { LEAST_IN_PACKETS = 16, MOST_IN_PACKETS = 512 };
_Static_assert((int)GROUP_SIZE <= (int)PACKET_SIZE, "the lanes of a packet hold a group");

struct row_search {
    struct nearest nearest;
    const struct trees *trees;
    struct nearest_visitor visitor;
    vec *axes; /* in more than three dimensions */

    /* The queries at hand. */
    int64_t first, wanted[PACKET_SIZE];
    vec limits[PACKET_VECTORS];
};

static int search_alone(struct row_search *search, int lane)
{
    struct nearest *nearest = &search->nearest;
    const struct forest *queries = &search->trees->queries;
    int64_t mark = o3l_mark(nearest->call), position = search->first + lane;
    struct candidates found;
    for (int64_t axis = 0; search->axes && axis < queries->dims; axis++)
        search->axes[axis] = splat(forest_column(queries, axis)[position]);
    if (VARIANT(candidates_allocate)(nearest->call, &found, search->wanted[lane]) != O3L_OK ||
        VARIANT(nearest_of_one)(nearest, splat3(queries->columns + position, queries->stride),
                                search->limits[lane / LANES][lane % LANES], &found) != O3L_OK)
        return O3L_FAILED;
    if (search->trees->search->request.take_roots)
        take_roots(&found);
    search->visitor.visit(
        search->visitor.context,
        (struct row){queries->indices[position], found.count, 1, found.distances, found.indices});
    o3l_release(nearest->call, mark);
    return O3L_OK;
}

static int search_each_alone(struct row_search *search, lane_set lanes)
{
    for (; lanes; lanes &= lanes - 1)
        if (search_alone(search, __builtin_ctz(lanes)) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

ALWAYS_INLINE void prefetch_rows(struct even_rows rows, const lane_int *queries, int64_t count)
{
    const o3l_array *arrays[] = {rows.output->indices, rows.output->distances};
    for (int i = 0; i < 1 + rows.output->has_distances; i++) {
        int64_t item = o3l_item_bytes(arrays[i]->dtype);
        const char *data = arrays[i]->data;
        for (int64_t lane = 0; lane < count; lane++) {
            const char *row = data + (rows.origin + queries[lane] * rows.length) * item;
            __builtin_prefetch(row, 1);
            __builtin_prefetch(row + (rows.k - 1) * item, 1);
        }
    }
}

/* Asks for the lengths of the rows from `first + skipped` up to `first + count`. Rows longer than
 * `most` are searched at once. Gives the lanes of the others, and sets k to the longest. */
static int start_lanes(struct row_search *search, int64_t first, int64_t skipped, int64_t count,
                       int64_t most, lane_set *lanes)
{
    const lane_int *queries = search->trees->queries.indices + first;
    const struct even_rows *even = search->visitor.even_rows;
    if (even)
        prefetch_rows(*even, queries + skipped, count - skipped);
    lane_set shared = 0, alone = 0;
    int64_t longest = 0;
    search->first = first;
    for (int64_t lane = skipped; lane < count; lane++) {
        int64_t wanted =
            even ? even->k : search->visitor.length(search->visitor.context, queries[lane]);
        search->wanted[lane] = wanted;
        alone |= (lane_set)(wanted > most) << lane;
        shared |= (lane_set)(wanted > 0 && wanted <= most) << lane;
        longest = wanted > most ? longest : larger(longest, wanted);
    }
    for (int64_t v = 0; v < PACKET_VECTORS; v++)
        search->limits[v] = v * LANES < count ? limits_of(search->trees, queries + v * LANES,
                                                          smaller(count - v * LANES, LANES))
                                              : splat(-1);
    *lanes = shared;
    search->nearest.k = longest;
    return search_each_alone(search, alone);
}

/* From k vectors, with room for a multiple of LANES. The last square goes first, since the others
 * must overwrite what it spills into the next row. */
static void transpose_to_rows(const vec *columns, int64_t k, real *rows)
{
    for (int64_t first = (k - 1) / LANES * LANES; first >= 0; first -= LANES) {
        vec square[LANES];
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            square[i] = columns[first + i];
        transpose(square);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            store(rows + i * k + first, square[i]);
    }
}

/* With k at least LANES, since the last square overlaps the one before. */
ALWAYS_INLINE void write_squares(const o3l_array *array, const int64_t *starts, const vec *columns,
                                 int64_t k, bool are_indices)
{
    char *data = array->data;
    bool is_narrow = o3l_item_bytes(array->dtype) == 4;
    for (int64_t done = 0; done < k; done += LANES) {
        int64_t first = smaller(done, k - LANES);
        vec square[LANES];
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            square[i] = columns[first + i];
        transpose(square);
        if (is_narrow)
            UNROLLED_FOR (int i = 0; i < LANES; i++)
                store_converted(data + (starts[i] + first) * 4, square[i], are_indices, true);
        else
            UNROLLED_FOR (int i = 0; i < LANES; i++)
                store_converted(data + (starts[i] + first) * 8, square[i], are_indices, false);
    }
}

static void write_even_rows(struct even_rows rows, const lane_int *queries, const vec *distances,
                            const ivec *indices)
{
    int64_t starts[LANES];
    for (int lane = 0; lane < LANES; lane++)
        starts[lane] = rows.origin + queries[lane] * rows.length;
    write_squares(rows.output->indices, starts, (const vec *)indices, rows.k, true);
    if (rows.output->has_distances)
        write_squares(rows.output->distances, starts, distances, rows.k, false);
}

/* Takes k vectors of each kind for each vector of lanes, and room for LANES more. */
static void visit_lanes(const struct row_search *search, lane_set all_lanes, int64_t k,
                        vec *distances, ivec *indices)
{
    const struct nearest_visitor *visitor = &search->visitor;
    for (int64_t v = 0; all_lanes; v++, all_lanes >>= LANES, distances += k, indices += k) {
        ivec counts = splat_int((lane_int)k);
        vec limits = search->limits[v];
        bool is_cut = any_lane((distances[k - 1] > limits) & mask_of(all_lanes & ALL_LANES));
        if (is_cut)
            for (int64_t i = 0; i < k; i++)
                counts += distances[i] > limits;
        if (search->trees->search->request.take_roots && !visitor->ignores_distances)
            for (int64_t i = 0; i < k; i++)
                distances[i] = square_root(distances[i]);
        const lane_int *queries = search->trees->queries.indices + search->first + v * LANES;
        if (visitor->even_rows && !is_cut && k >= LANES && (all_lanes & ALL_LANES) == ALL_LANES) {
            write_even_rows(*visitor->even_rows, queries, distances, indices);
            continue;
        }
        vec distance_rows[MOST_K_IN_LANES + 1], index_rows[MOST_K_IN_LANES + 1];
        struct row row = {
            .step = LANES, .distances = (real *)distances, .indices = (lane_int *)indices};
        int64_t lane_step = 1;
        if (visitor->prefers_dense_rows && k >= LEAST_K_TO_TRANSPOSE) {
            transpose_to_rows(distances, k, (real *)distance_rows);
            transpose_to_rows((vec *)indices, k, (real *)index_rows);
            row = (struct row){
                .step = 1, .distances = (real *)distance_rows, .indices = (lane_int *)index_rows};
            lane_step = k;
        }
        /* All rows are made first, since copying a struct that was just written stalls. */
        struct row rows[LANES];
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] = (struct row){
                queries[lane], smaller(counts[lane], search->wanted[v * LANES + lane]), row.step,
                row.distances + lane * lane_step, row.indices + lane * lane_step};
        for (lane_set lanes = all_lanes & ALL_LANES; lanes; lanes &= lanes - 1)
            visitor->visit(visitor->context, rows[__builtin_ctz(lanes)]);
    }
}

static int search_packet(struct row_search *search, lane_set lanes)
{
    const struct forest *queries = &search->trees->queries;
    struct nearest *nearest = &search->nearest;
    struct packet packet;
    packet.lanes = lanes;
    for (int64_t v = 0; v < PACKET_VECTORS; v++) {
        packet.queries[v] =
            load_positions(queries, search->first + (lanes >> v * LANES ? v * LANES : 0));
        packet.limits[v] = search->limits[v];
    }
    for (int64_t axis = 0; search->axes && axis < queries->dims; axis++)
        search->axes[axis] = load(forest_column(queries, axis) + search->first);
    vec distances[PACKET_VECTORS * MOST_K_IN_LANES + LANES];
    ivec indices[PACKET_VECTORS * MOST_K_IN_LANES + LANES];
    if (VARIANT(nearest_in_packet)(nearest, &packet, distances, indices) != O3L_OK)
        return O3L_FAILED;
    visit_lanes(search, lanes, nearest->k, distances, indices);
    return O3L_OK;
}

static int search_in_packets(struct row_search *search, int64_t begin, int64_t end)
{
    int64_t size = search->axes ? LANES : PACKET_SIZE;
    for (int64_t first = begin; first < end; first += size) {
        int64_t count = smaller(end - first, size);
        /* Where a search sees most points, idle lanes cost too much. */
        int64_t most = search->axes && 4 * count <= LANES ? 0 : MOST_K_IN_LANES;
        lane_set lanes = 0;
        if (start_lanes(search, first, 0, count, most, &lanes) ||
            (lanes && search_packet(search, lanes)))
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* Gives the lanes that it has left undone. */
static lane_set search_group(struct row_search *search, struct group_search *groups, lane_set lanes)
{
    struct group group;
    for (int v = 0; v < GROUP_VECTORS; v++)
        group.limits[v] = search->limits[v];
    load_group(&group, &search->trees->queries, search->first, lanes);
    vec distances[GROUP_VECTORS * MOST_K_IN_LANES + LANES];
    ivec indices[GROUP_VECTORS * MOST_K_IN_LANES + LANES];
    lane_set undone =
        VARIANT(nearest_in_group)(groups, &search->nearest, &group, distances, indices);
    visit_lanes(search, lanes & ~undone, search->nearest.k, distances, indices);
    for (int v = 0; v < GROUP_VECTORS; v++)
        search->limits[v] = group.limits[v];
    return undone;
}

static int search_in_groups(struct row_search *search, struct run run)
{
    struct nearest *nearest = &search->nearest;
    struct group_search groups;
    if (VARIANT(start_group_search)(&groups, nearest) != O3L_OK)
        return O3L_FAILED;
    const struct node *leaf = NULL;
    for (int64_t position = run.begin, in_packets = 0; position < run.end;) {
        if (!leaf || position >= leaf->begin + leaf->count) {
            leaf = leaf_at(run.query_root, position);
            start_leaf(&groups.shared, leaf);
        }
        int64_t skipped = (position - leaf->begin) % GROUP_SIZE, first = position - skipped;
        position = smaller(smaller(run.end, leaf->begin + leaf->count), first + GROUP_SIZE);
        lane_set lanes = 0;
        if (start_lanes(search, first, skipped, position - first, MOST_K_IN_LANES, &lanes) ||
            o3l_poll_after(nearest->call, &nearest->work, nearest->k * BLOCK_POINTS))
            return O3L_FAILED;
        lane_set undone = lanes ? search_group(search, &groups, lanes) : 0;
        if (__builtin_popcount(undone) <= 1) {
            in_packets -= in_packets / 8;
            if (search_each_alone(search, undone) != O3L_OK)
                return O3L_FAILED;
            continue;
        }
        in_packets = clamped(2 * in_packets, LEAST_IN_PACKETS, MOST_IN_PACKETS);
        int64_t end = smaller(run.end, position + in_packets / PACKET_SIZE * PACKET_SIZE);
        if (search_packet(search, undone) || search_in_packets(search, position, end))
            return O3L_FAILED;
        position = end;
    }
    return O3L_OK;
}

int VARIANT(nearest_rows)(o3l_call *call, const struct trees *trees, struct run run,
                          struct nearest_visitor visitor)
{
    const struct search_request *request = &trees->search->request;
    struct row_search search = {.nearest = {.call = call,
                                            .forest = &trees->points,
                                            .root = run.root,
                                            .metric = request->metric},
                                .trees = trees,
                                .visitor = visitor};
    int64_t mark = o3l_mark(call);
    if (trees->points.dims > DIMS &&
        !(search.nearest.axes = search.axes = o3l_scratch(call, trees->points.dims, sizeof(vec))))
        return O3L_FAILED;
    bool suits_groups = trees->points.block_boxes && request->k > 1;
    if (suits_groups ? search_in_groups(&search, run)
                     : search_in_packets(&search, run.begin, run.end))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}
