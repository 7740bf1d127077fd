/* The source's rows come with close ones together, so those of a task share their walks through the
 * target. The distance to a point's last match bounds its next search, and a map may tell
 * that none is needed. */
#include "icp.h"

/* So many steps without a new shortest one only circle, or move by rounding. */
enum { MAX_IDLE_STEPS = 1000 };

struct matching {
    const struct registration *registration;
    int32_t *matches; /* for each of the registration's rows, one of the target */
    bool has_matches;
    double *leeways;           /* of the matches, if the target tells them, */
    struct motion last_motion; /* as of this */
    struct equations *parts;
};

struct batch {
    struct pairs pairs;
    struct xyz points[PAIRS_PER_TASK], queries[PAIRS_PER_TASK];
    int32_t source_rows[PAIRS_PER_TASK], target_rows[PAIRS_PER_TASK];
};

static int match_and_sum(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct matching *matching = context;
    const struct registration registration = *matching->registration;
    const struct rows source = registration.source->points, target = registration.target->points;
    int64_t mark = o3l_mark(call), count = 0;
    int32_t *matches = matching->matches + begin;
    double *leeways = matching->leeways ? matching->leeways + begin : NULL;
    struct batch *batch = o3l_scratch(call, 1, sizeof *batch);
    if (!batch)
        return O3L_FAILED;
    for (int64_t i = 0; i < end - begin; i++) {
        batch->source_rows[i] = registration.source->order[(begin + i) * registration.stride];
        batch->points[i] = row_at(&source, batch->source_rows[i]);
        batch->queries[i] = moved(&registration.motion, batch->points[i]);
        if (!matching->has_matches)
            matches[i] = NO_ROW;
        if (leeways)
            leeways[i] -=
                norm(minus(batch->queries[i], moved(&matching->last_motion, batch->points[i])));
    }
    if (find_closest(call, registration.target, batch->queries, end - begin,
                     registration.max_distance, matches, leeways))
        return O3L_FAILED;
    struct pairs *pairs = &batch->pairs;
    for (int64_t i = 0; i < end - begin; i++) {
        if (matches[i] == NO_ROW)
            continue;
        set_column(pairs->source, count, batch->points[i]);
        set_column(pairs->target, count, row_at(&target, matches[i]));
        batch->source_rows[count] = batch->source_rows[i];
        batch->target_rows[count++] = matches[i];
    }
    pairs->count = count;
    if ((registration.method == ICP_GICP &&
         read_normals(call, registration.source, batch->source_rows, count,
                      pairs->source_normals)) ||
        (registration.method != ICP_POINT &&
         read_normals(call, registration.target, batch->target_rows, count, pairs->target_normals)))
        return O3L_FAILED;
    PICK_F64_VARIANT(equations_of_pairs, call)(&registration, pairs,
                                               &matching->parts[begin / PAIRS_PER_TASK]);
    o3l_release(call, mark);
    return O3L_OK;
}

static int iterate(o3l_call *call, struct registration *registration, int64_t count)
{
    int64_t tasks = pieces_of(count, PAIRS_PER_TASK);
    struct matching matching = {.registration = registration,
                                .matches = o3l_scratch(call, count, sizeof(int32_t)),
                                .parts = o3l_scratch(call, tasks, sizeof(struct equations))};
    if (!matching.matches || !matching.parts ||
        (registration->target->map &&
         !(matching.leeways = o3l_scratch_zeroed(call, count, sizeof(double)))))
        return O3L_FAILED;
    double shortest = INFINITY;
    int64_t idle_steps = 0;
    for (bool is_last = !registration->max_iterations;; matching.has_matches = true) {
        struct equations all;
        if (o3l_parallel_for(call, count, PAIRS_PER_TASK, match_and_sum, &matching) ||
            join_equations(call, matching.parts, tasks, &all) ||
            o3l_progress(call, registration->iterations, registration->max_iterations))
            return O3L_FAILED;
        registration->fitness = all.count / (double)count;
        registration->rmse = all.count ? sqrt(all.squared_errors / all.count) : NAN;
        registration->has_settled &= all.count > 0;
        if (!all.count || (is_last && registration->iterations))
            return O3L_OK;
        memcpy(registration->information, all.hessian, sizeof all.hessian);
        if (is_last)
            return O3L_OK;
        matching.last_motion = registration->motion;
        double length = take_step(&all, &registration->motion);
        registration->has_settled = length < registration->tolerance * registration->max_distance;
        registration->iterations++;
        idle_steps = length < 0.99 * shortest ? 0 : idle_steps + 1;
        shortest = idle_steps ? shortest : length;
        is_last = registration->has_settled || length == INFINITY || idle_steps == MAX_IDLE_STEPS ||
                  registration->iterations == registration->max_iterations;
        if (is_last && registration->only_moves)
            return O3L_OK;
    }
}

int register_surfaces(o3l_call *call, struct registration *registration)
{
    registration->fitness = 0;
    registration->rmse = NAN;
    registration->iterations = 0;
    registration->has_settled = false;
    memset(registration->information, 0, sizeof registration->information);
    if (!registration->source->count || !registration->target->count)
        return O3L_OK;
    int64_t mark = o3l_mark(call);
    if (iterate(call, registration, pieces_of(registration->source->count, registration->stride)))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}
