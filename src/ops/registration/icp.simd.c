/* The source is taken in the order of its own tree, so the points of a vector are close and share a
 * walk through the target's. The distance to a point's last match bounds its next search. */
#include "icp.h"

#include "core/neighbors/eigen_features.h"
#include "core/neighbors/trees.h"
#include "core/tree/nearest.h"

enum { NORMAL_NEIGHBORS = 20, NO_MATCH = -1 };
/* So many steps without a new shortest one only circle, or move by rounding. */
enum { MAX_IDLE_STEPS = 1000 };

struct side {
    struct search search;
    struct trees trees;
    const real *normals;
};

struct matching {
    struct registration *registration;
    struct side source, target;
    int32_t *matches; /* by the source's positions: a row of the target */
    bool has_matches;
    struct equations *parts;
};

static int prepare_side(o3l_call *call, struct side *side, const o3l_array *points,
                        const void *normals, bool needs_normals)
{
    side->normals = needs_normals ? normals : NULL;
    if (start_search(call, &side->search, (struct search_arguments){.points = points},
                     euclidean_request(NORMAL_NEIGHBORS, INFINITY)) ||
        VARIANT(trees_build)(call, &side->trees, &side->search))
        return O3L_FAILED;
    if (normals || !needs_normals)
        return O3L_OK;
    struct eigen_features found = {.normals = o3l_scratch(call, points->size, sizeof(real))};
    side->normals = found.normals;
    return !found.normals ||
           PICK_VARIANT(find_eigen_features, call, points->dtype)(call, &side->trees, &found);
}

static int find_matches(o3l_call *call, const struct matching *matching, int64_t begin,
                        int64_t count)
{
    const struct forest *source = &matching->source.trees.points;
    const real *targets = matching->registration->target->data;
    const struct motion motion = matching->registration->motion;
    const real *x = source->columns + begin, *y = x + source->stride, *z = y + source->stride;
    int32_t *matches = matching->matches + begin;
    real queries[DIMS][PAIRS_PER_TASK], last[DIMS][PAIRS_PER_TASK];
    for (int64_t i = 0; i < pieces_of(count, LANES) * LANES; i++) {
        struct xyz query = moved(&motion, (struct xyz){x[i], y[i], z[i]});
        queries[0][i] = (real)query.x, queries[1][i] = (real)query.y, queries[2][i] = (real)query.z;
    }
    for (int64_t i = 0; i < pieces_of(count, LANES) * LANES; i++) {
        bool has_match = matching->has_matches && i < count && matches[i] != NO_MATCH;
        UNROLLED_FOR (int axis = 0; axis < DIMS; axis++)
            last[axis][i] = has_match ? targets[DIMS * (int64_t)matches[i] + axis] : NAN;
    }
    const struct forest *target = &matching->target.trees.points;
    struct nearest nearest = {
        .call = call, .forest = target, .root = forest_root(target, 0), .metric = L2, .k = 1};
    vec widest = squared_limits(splat((real)matching->registration->max_distance));
    for (int64_t first = 0; first < count; first += PACKET_SIZE) {
        struct packet packet;
        packet.lanes = 0;
        for (int64_t v = 0; v < PACKET_VECTORS; v++) {
            int64_t left = count - first - v * LANES, i = left > 0 ? count - left : first;
            struct vec3 query = {load(queries[0] + i), load(queries[1] + i), load(queries[2] + i)};
            struct vec3 known = {load(last[0] + i), load(last[1] + i), load(last[2] + i)};
            lane_set finite =
                lanes_of(absolute(query.x) + absolute(query.y) + absolute(query.z) < INFINITY);
            packet.queries[v] = query;
            packet.limits[v] = minimum(distance(L2, query, known), widest);
            packet.lanes |= (lanes_below(larger(left, 0)) & finite) << v * LANES;
        }
        vec found[PACKET_VECTORS];
        ivec rows[PACKET_VECTORS];
        if (VARIANT(nearest_in_packet)(&nearest, &packet, found, rows) != O3L_OK)
            return O3L_FAILED;
        for (int v = 0; v < PACKET_VECTORS; v++)
            rows[v] |= ~(found[v] < INFINITY);
        for (int64_t lane = 0; lane < smaller(count - first, PACKET_SIZE); lane++)
            matches[first + lane] = (int32_t)rows[lane / LANES][lane % LANES];
    }
    return O3L_OK;
}

ALWAYS_INLINE void copy_row_to(double columns[3][COLUMN_ROOM], int64_t place, const real *rows,
                               int64_t row)
{
    UNROLLED_FOR (int axis = 0; axis < DIMS; axis++)
        columns[axis][place] = rows[DIMS * row + axis];
}

static int match_and_sum(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct matching *matching = context;
    const struct forest source = matching->source.trees.points;
    const real *targets = matching->registration->target->data;
    const real *source_normals = matching->source.normals,
               *target_normals = matching->target.normals;
    int64_t mark = o3l_mark(call), count = 0;
    struct pairs *pairs = o3l_scratch(call, 1, sizeof *pairs);
    if (!pairs || find_matches(call, matching, begin, end - begin) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = begin; i < end; i++) {
        int64_t match = matching->matches[i];
        if (match == NO_MATCH)
            continue;
        UNROLLED_FOR (int axis = 0; axis < DIMS; axis++)
            pairs->source[axis][count] = forest_column(&source, axis)[i];
        copy_row_to(pairs->target, count, targets, match);
        if (source_normals)
            copy_row_to(pairs->source_normals, count, source_normals, source.indices[i]);
        if (target_normals)
            copy_row_to(pairs->target_normals, count, target_normals, match);
        count++;
    }
    pairs->count = count;
    PICK_F64_VARIANT(equations_of_pairs, call)(matching->registration, pairs,
                                               &matching->parts[begin / PAIRS_PER_TASK]);
    o3l_release(call, mark);
    return O3L_OK;
}

static int iterate(o3l_call *call, struct matching *matching, int64_t count)
{
    struct registration *registration = matching->registration;
    int64_t tasks = pieces_of(count, PAIRS_PER_TASK);
    if (!(matching->matches = o3l_scratch(call, count, sizeof *matching->matches)) ||
        !(matching->parts = o3l_scratch(call, tasks, sizeof *matching->parts)))
        return O3L_FAILED;
    double shortest = INFINITY;
    int64_t idle_steps = 0;
    for (bool is_last = !registration->max_iterations;; matching->has_matches = true) {
        struct equations all;
        if (o3l_parallel_for(call, count, PAIRS_PER_TASK, match_and_sum, matching) ||
            join_equations(call, matching->parts, tasks, &all) ||
            o3l_progress(call, registration->iterations, registration->max_iterations))
            return O3L_FAILED;
        registration->fitness = all.count / (double)count;
        registration->rmse = all.count ? sqrt(all.squared_errors / all.count) : NAN;
        registration->converged &= all.count > 0;
        if (!all.count || (is_last && registration->iterations))
            return O3L_OK;
        memcpy(registration->information, all.hessian, sizeof all.hessian);
        if (is_last)
            return O3L_OK;
        double length = take_step(&all, &registration->motion);
        registration->converged = length < registration->tolerance * registration->max_distance;
        registration->iterations++;
        idle_steps = length < 0.99 * shortest ? 0 : idle_steps + 1;
        shortest = idle_steps ? shortest : length;
        is_last = registration->converged || length == INFINITY || idle_steps == MAX_IDLE_STEPS ||
                  registration->iterations == registration->max_iterations;
    }
}

int VARIANT(register_clouds)(o3l_call *call, struct registration *registration)
{
    struct matching matching = {.registration = registration};
    if (prepare_side(call, &matching.source, registration->source, registration->source_normals,
                     registration->method == ICP_GICP) ||
        prepare_side(call, &matching.target, registration->target, registration->target_normals,
                     registration->method != ICP_POINT))
        return O3L_FAILED;
    int64_t count = forest_root(&matching.source.trees.points, 0)->count;
    return count && forest_root(&matching.target.trees.points, 0)->count &&
           iterate(call, &matching, count);
}
