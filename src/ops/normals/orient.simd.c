/* Consistent normals (Hoppe and others, 1992), without storing the neighbour graph. An edge that is
 * not in the minimum spanning forest of a part of a graph is not in that of the whole. So each task
 * keeps only the forest of its own points' edges, and a last step joins those. Vertices are
 * positions in the tree. */
#include "core/neighbors/nearest_rows.h"
#include "normals.h"
#include "spanning_forest.h"

enum { EDGES_PER_TASK = 1 << 14, MIN_POINTS_PER_TASK = 64, ROWS_PER_TASK = 1 << 14, NO_POINT = -1 };
enum { COLUMNS = 2 * DIMS };

/* One worker's graph. Its vertices are the task's points, and then the others that they reach. */
struct patch {
    const struct orientation *orientation;
    int64_t begin, end, k, edge_count, vertex_count;
    struct edge *edges, *given;
    real *columns;              /* for one row */
    uint32_t *positions, *tags; /* of each vertex */
    _Atomic uint32_t *links;
    uint32_t
        *table; /* Open addressing, from positions to the vertices of other points; 0 is free. */
    int table_bits;
};

struct orientation {
    struct trees trees;
    const real *normals;
    const void *unit_normals;
    real *oriented;
    int64_t grain;
    uint32_t *position_of; /* each row */
    struct patch *patches;
    struct graph graph;
    _Atomic int32_t *highest; /* of each root's tree */
};

static int list_positions(o3l_call *call, void *context, struct run run)
{
    (void)call;
    const struct orientation *orientation = context;
    for (int64_t i = run.begin; i < run.end; i++) {
        orientation->position_of[orientation->trees.points.indices[i]] = (uint32_t)i;
        atomic_init(&orientation->highest[i], NO_POINT);
    }
    return O3L_OK;
}

static int allocate_patch(o3l_call *call, const struct orientation *orientation,
                          struct patch *patch)
{
    const struct search *search = orientation->trees.search;
    int64_t count = search->layout.points.count,
            edges = smaller(orientation->grain, count) * search->request.k;
    int64_t vertices = smaller(edges + orientation->grain, count);
    *patch = (struct patch){.orientation = orientation, .table_bits = 2};
    while (patch->table_bits < 32 && (int64_t)1 << patch->table_bits < vertices + vertices / 2)
        patch->table_bits++;
    patch->edges = o3l_scratch(call, edges, sizeof(struct edge));
    patch->given = o3l_scratch(call, edges, sizeof(struct edge));
    patch->positions = o3l_scratch(call, vertices, sizeof(uint32_t));
    patch->tags = o3l_scratch(call, vertices, sizeof(uint32_t));
    patch->links = o3l_scratch(call, vertices, sizeof(uint32_t));
    patch->table = o3l_scratch(call, (int64_t)1 << patch->table_bits, sizeof(uint32_t));
    patch->columns = o3l_scratch(call, search->request.k + LANES, COLUMNS * sizeof(real));
    return !patch->columns || !patch->edges || !patch->given || !patch->positions || !patch->tags ||
           !patch->links || !patch->table;
}

ALWAYS_INLINE uint32_t vertex_at(struct patch *patch, uint32_t position)
{
    if (position >= patch->begin && position < patch->end)
        return position - (uint32_t)patch->begin;
    uint32_t slot = position * 0x9e3779b1U >> (32 - patch->table_bits);
    while (patch->table[slot] && patch->positions[patch->table[slot]] != position)
        slot = (slot + 1) & (UINT32_MAX >> (32 - patch->table_bits));
    if (!patch->table[slot]) {
        patch->positions[patch->vertex_count] = position;
        patch->table[slot] = (uint32_t)patch->vertex_count++;
    }
    return patch->table[slot];
}

/* As an integer in the same order. */
ALWAYS_INLINE uint32_t edge_weight(real cost, real agreement)
{
    float weight = (float)cost;
    uint32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    bits ^= -(bits >> 31) | 1U << 31;
    return (bits & ~1U) | (agreement < 0);
}

ALWAYS_INLINE int64_t row_length(void *context, int64_t query)
{
    (void)query;
    return ((const struct patch *)context)->k;
}

/* With u the direction to a neighbour, turns the columns of offsets and normals into n . u, n' . u
 * and n . n'. Returns whether a quarter of the other places lie in the point's own plane. */
ALWAYS_INLINE bool measure_angles(real *const columns[COLUMNS], int64_t count, const real *normal)
{
    const real in_plane = (real)0.2;
    int64_t others = 0, flat = 0;
    for (int64_t i = 0; i < count; i += LANES) {
        vec x = load(columns[0] + i), y = load(columns[1] + i), z = load(columns[2] + i);
        vec nx = load(columns[3] + i), ny = load(columns[4] + i), nz = load(columns[5] + i);
        vec length = square_root(x * x + y * y + z * z), scale = 1 / length;
        ivec is_apart = (length > 0) & (length < INFINITY) & first_lanes(smaller(count - i, LANES));
        vec own =
            choose(is_apart, (x * normal[0] + y * normal[1] + z * normal[2]) * scale, splat(0));
        store(columns[0] + i, own);
        store(columns[1] + i, choose(is_apart, (x * nx + y * ny + z * nz) * scale, splat(0)));
        store(columns[2] + i, nx * normal[0] + ny * normal[1] + nz * normal[2]);
        others += lane_count(lanes_of(is_apart));
        flat += lane_count(lanes_of(is_apart & (absolute(own) < in_plane)));
    }
    return 4 * flat >= others;
}

/* Turns the first two columns into the cost of each edge and the agreement of its normals.
 *
 * On a sphere, across a right angle and between the sides of a wall, one normal is the other's
 * mirror image along u. Steps within the surface cost less than steps out of it. A point that lies
 * off its neighbours' plane is noise and no other side, so it only compares the parts across u. */
ALWAYS_INLINE void weigh_edges(real *const columns[COLUMNS], int64_t count, bool is_on_surface)
{
    for (int64_t i = 0; i < count; i += LANES) {
        vec own = load(columns[0] + i), other = load(columns[1] + i);
        vec agreement = load(columns[2] + i) - (real)(is_on_surface ? 2 : 1) * own * other;
        vec steepness = maximum(absolute(own), absolute(other));
        store(columns[0] + i, 1 - absolute(agreement) + steepness);
        store(columns[1] + i, agreement);
    }
}

/* A row holds the point itself, unless it has k duplicates before it. Its loop drops out at once.
 */
static void add_edges(void *context, struct row row)
{
    struct patch *patch = context;
    const real *points = patch->orientation->trees.search->layout.points.values;
    const real *normals = patch->orientation->unit_normals;
    const uint32_t *position_of = patch->orientation->position_of;
    real *columns[COLUMNS], point[DIMS];
    memcpy(point, points + DIMS * row.query, sizeof point);
    UNROLLED_FOR (int column = 0; column < COLUMNS; column++) {
        columns[column] = patch->columns + column * (patch->k + LANES);
        store(columns[column] + row.count / LANES * LANES, splat(0));
    }
    struct edge *edges = patch->edges + patch->edge_count;
    uint32_t vertex = vertex_at(patch, position_of[row.query]);
    for (int64_t i = 0; i < row.count; i++) {
        int64_t other = row.indices[i * row.step];
        UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
            columns[axis][i] = points[DIMS * other + axis] - point[axis];
            columns[DIMS + axis][i] = normals[DIMS * other + axis];
        }
        edges[i] = (struct edge){
            {vertex, vertex_at(patch, position_of[other])}, 0, (uint32_t)(patch->edge_count + i)};
    }
    weigh_edges(columns, row.count, measure_angles(columns, row.count, normals + DIMS * row.query));
    for (int64_t i = 0; i < row.count; i++)
        edges[i].weight = edge_weight(columns[0][i], columns[1][i]);
    patch->edge_count += row.count;
}

static int collect_edges(o3l_call *call, const struct trees *trees, struct patch *patch)
{
    const struct search *search = trees->search;
    const int64_t *splits = search->layout.points.splits;
    for (int64_t item = o3l_row_of(splits, search->layout.item_count, patch->begin);
         splits[item] < patch->end; item++) {
        const struct node *root = forest_root(&trees->points, item);
        struct run run = {.root = root,
                          .query_root = root,
                          .item = item,
                          .begin = larger(patch->begin, splits[item]),
                          .end = smaller(patch->end, splits[item] + root->count)};
        patch->k = smaller(search->request.k, root->count);
        if (run.begin < run.end &&
            VARIANT(nearest_rows)(call, trees, run,
                                  (struct nearest_visitor){
                                      .length = row_length, .visit = add_edges, .context = patch}))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int span_patch(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct orientation *orientation = context;
    struct patch *room = &orientation->patches[call->worker];
    if (!room->orientation && allocate_patch(call, orientation, room) != O3L_OK)
        return O3L_FAILED;
    struct patch patch = *room;
    patch.begin = begin;
    patch.end = end;
    patch.vertex_count = end - begin;
    for (int64_t i = begin; i < end; i++)
        patch.positions[i - begin] = (uint32_t)i;
    memset(patch.table, 0, sizeof *patch.table << patch.table_bits);
    if (collect_edges(call, &orientation->trees, &patch) != O3L_OK)
        return O3L_FAILED;
    memcpy(patch.given, patch.edges, (size_t)patch.edge_count * sizeof(struct edge));
    struct graph graph = {patch.vertex_count, 1, &(struct edge_list){patch.edges, patch.edge_count},
                          patch.links, patch.tags};
    struct edge_list kept = {0};
    if (find_spanning_forest(call, &graph) != O3L_OK ||
        !(kept.edges = o3l_scratch(call, patch.vertex_count, sizeof(struct edge))))
        return O3L_FAILED;
    for (int64_t vertex = 0; vertex < patch.vertex_count; vertex++)
        if (patch.tags[vertex] != NO_TAG) {
            struct edge edge = patch.given[patch.tags[vertex]];
            kept.edges[kept.count++] = (struct edge){
                {patch.positions[edge.ends[0]], patch.positions[edge.ends[1]]}, edge.weight, 0};
        }
    orientation->graph.lists[begin / orientation->grain] = kept;
    return O3L_OK;
}

static uint32_t link_at(const struct orientation *orientation, int64_t position)
{
    return atomic_load_explicit(&orientation->graph.links[position], memory_order_relaxed);
}

/* Ties go to the lower row. */
static int find_highest(o3l_call *call, void *context, struct run run)
{
    (void)call;
    const struct orientation *orientation = context;
    const real *z = forest_column(&orientation->trees.points, 2);
    const lane_int *rows = orientation->trees.points.indices;
    for (int64_t i = run.begin; i < run.end; i++) {
        _Atomic int32_t *slot = &orientation->highest[link_at(orientation, i) >> 1];
        int32_t held = atomic_load_explicit(slot, memory_order_relaxed);
        while ((held == NO_POINT || z[i] > z[held] || (z[i] == z[held] && rows[i] < rows[held])) &&
               !atomic_compare_exchange_weak(slot, &held, (int32_t)i)) {
        }
    }
    return O3L_OK;
}

static int write_normals(o3l_call *call, void *context, struct run run)
{
    (void)call;
    const struct orientation *orientation = context;
    const lane_int *rows = orientation->trees.points.indices;
    for (int64_t i = run.begin; i < run.end; i++) {
        uint32_t link = link_at(orientation, i);
        int64_t top = atomic_load_explicit(&orientation->highest[link >> 1], memory_order_relaxed);
        const real *up = orientation->normals + DIMS * (int64_t)rows[top];
        bool top_flips = (up[2] != 0 ? up[2] : up[1] != 0 ? up[1] : up[0]) < 0;
        real sign = (real)(1 - 2 * (int)((link ^ link_at(orientation, top) ^ top_flips) & 1));
        for (int64_t place = DIMS * (int64_t)rows[i], axis = 0; axis < DIMS; axis++)
            orientation->oriented[place + axis] = sign * orientation->normals[place + axis];
    }
    return O3L_OK;
}

static void leave_out(void *context, int64_t row)
{
    for (int axis = 0; axis < DIMS; axis++)
        ((struct orientation *)context)->oriented[DIMS * row + axis] = NAN;
}

int VARIANT(find_orientations)(o3l_call *call, const struct search *search, const void *normals,
                               void *results)
{
    int64_t count = search->layout.points.count;
    int64_t grain =
        larger(EDGES_PER_TASK / search->request.k / MOST_LANES * MOST_LANES, MIN_POINTS_PER_TASK);
    struct orientation orientation = {
        .normals = normals,
        .oriented = results,
        .grain = grain,
        .position_of = o3l_scratch(call, count, sizeof(uint32_t)),
        .patches = o3l_scratch_zeroed(call, call->worker_count, sizeof(struct patch)),
        .graph = {.vertex_count = count,
                  .list_count = pieces_of(count, grain),
                  .lists = o3l_scratch(call, pieces_of(count, grain), sizeof(struct edge_list))},
        .highest = o3l_scratch(call, count, sizeof(int32_t)),
    };
    /* The links take the place of the positions, which have served by then. */
    orientation.graph.links = (_Atomic uint32_t *)orientation.position_of;
    struct trees *trees = &orientation.trees;
    return !orientation.position_of || !orientation.patches || !orientation.graph.lists ||
           !orientation.highest ||
           PICK_VARIANT(trees_with_normals, call, search->layout.dtype)(
               call, trees, search, normals, &orientation.unit_normals) ||
           VARIANT(for_each_run)(call, trees, ROWS_PER_TASK, list_positions, &orientation) ||
           o3l_parallel_for(call, count, grain, span_patch, &orientation) ||
           find_spanning_forest(call, &orientation.graph) ||
           VARIANT(for_each_run)(call, trees, ROWS_PER_TASK, find_highest, &orientation) ||
           VARIANT(for_each_run)(call, trees, ROWS_PER_TASK, write_normals, &orientation) ||
           VARIANT(for_each_unsearched)(call, trees, leave_out, &orientation);
}
