/* The points near a group are gathered once, and each of its points selects from them. A group with
 * too many near it takes the nearest-neighbour search instead. */
#include "capped_rows.h"

#include "core/neighbors/nearest_rows.h"
#include "core/neighbors/within_rows.h"

enum { MAX_GATHERED = 1 << 12, GATHERED_PER_NEIGHBOR = 32, LEAST_GATHERED = 256 };

struct list {
    real *distances;
    lane_int *indices;
    int64_t count;
};

struct selector {
    const struct trees *trees;
    const struct capped_visitor *visitor;
    int64_t k, capacity;
    struct gathered gathered;
    struct list undecided, chosen;
    /* The row of the last point that took the nearest-neighbour search, which is in `chosen`. */
    struct capped_row last_row;
};

ALWAYS_INLINE void append(struct list *list, vec distances, vec indices, lane_set lanes)
{
    store_packed(list->distances + list->count, distances, lanes);
    store_packed(list->indices + list->count, indices, lanes);
    list->count += lane_count(lanes);
}

/* Among equal distances, by bisection on the index. */
static void choose_lowest_indices(struct list tied, int64_t wanted, struct list *chosen)
{
    lane_int below = 0; /* The greatest value with at most `wanted` indices below it. */
    for (lane_int bit = 1 << 30; bit; bit >>= 1) {
        int64_t count = 0;
        for (int64_t i = 0; i < tied.count; i++)
            count += tied.indices[i] < (below | bit);
        below |= count <= wanted ? bit : 0;
    }
    for (int64_t i = 0; i < tied.count; i += LANES)
        append(chosen, load(tied.distances + i), load(tied.indices + i),
               lanes_below(tied.count - i) & lanes_of((ivec)load(tied.indices + i) < below));
}

/* Quickselect. On a surface the count grows with the squared distance, so an interpolated pivot
 * leaves few undecided. */
static struct list select_nearest(struct list undecided, int64_t k, struct list chosen)
{
    while (chosen.count < k) {
        int64_t count = undecided.count, wanted = k - chosen.count, nearer = 0;
        store(undecided.distances + count, splat(NAN));
        vec lows = splat(INFINITY), highs = splat(0);
        for (int64_t i = 0; i < count; i += LANES) {
            lows = minimum(load(undecided.distances + i), lows);
            highs = maximum(load(undecided.distances + i), highs);
        }
        real low = lowest(lows), high = highest(highs);
        if (low == high) {
            choose_lowest_indices(undecided, wanted, &chosen);
            break;
        }
        real guess = low + (high - low) * (((real)wanted - (real)0.5) / (real)(count - 1));
        vec pivot = splat(guess < high ? guess : low);
        for (int64_t i = 0; i < count; i += LANES)
            nearer += lane_count(lanes_at_most(load(undecided.distances + i), pivot));
        undecided.count = 0;
        for (int64_t i = 0; i < count; i += LANES) {
            vec distances = load(undecided.distances + i), indices = load(undecided.indices + i);
            lane_set near = lanes_at_most(distances, pivot);
            if (nearer <= wanted)
                append(&chosen, distances, indices, near);
            append(&undecided, distances, indices,
                   nearer <= wanted ? lanes_below(count - i) & ~near : near);
        }
    }
    return chosen;
}

static void visit_point(const struct selector *selector, const struct group *group, int member,
                        int64_t query)
{
    struct list row = selector->undecided;
    row.count =
        select_gathered(group, member, selector->gathered, false, row.indices, row.distances, L2);
    if (row.count > selector->k)
        row = select_nearest(row, selector->k, selector->chosen);
    selector->visitor->visit(selector->visitor->context,
                             (struct capped_row){query, row.count, row.indices, row.distances});
}

ALWAYS_INLINE int64_t row_length(void *context, int64_t query)
{
    (void)query;
    return ((const struct selector *)context)->k;
}

/* The row's distances are roots, and their squares must be those of the other route. */
static void pass_on_nearest(void *context, struct row row)
{
    struct selector *selector = context;
    const real *points = selector->trees->search->layout.points.values,
               *query = points + DIMS * row.query;
    struct list list = selector->chosen;
    for (int64_t i = 0; i < row.count; i++) {
        const real *point = points + DIMS * (int64_t)(list.indices[i] = row.indices[i * row.step]);
        real x = query[0] - point[0], y = query[1] - point[1], z = query[2] - point[2];
        list.distances[i] = x * x + y * y + z * z;
    }
    selector->last_row = (struct capped_row){row.query, row.count, list.indices, list.distances};
    selector->visitor->visit(selector->visitor->context, selector->last_row);
}

static int visit_nearest(o3l_call *call, struct selector *selector, struct run run,
                         struct span span)
{
    run.begin = span.begin;
    run.end = span.begin + span.count;
    struct nearest_visitor visitor = {.length = row_length,
                                      .visit = pass_on_nearest,
                                      .context = selector,
                                      .ignores_distances = true};
    return VARIANT(nearest_rows)(call, selector->trees, run, visitor);
}

/* Points in one place have one row. */
static int visit_pile(o3l_call *call, struct selector *selector, struct run run, struct span span,
                      bool has_row)
{
    if (!has_row && visit_nearest(call, selector, run, (struct span){span.begin, 1}) != O3L_OK)
        return O3L_FAILED;
    for (int i = has_row ? 0 : 1; i < span.count; i++) {
        selector->last_row.query = selector->trees->points.indices[span.begin + i];
        selector->visitor->visit(selector->visitor->context, selector->last_row);
    }
    return O3L_OK;
}

static int visit_group(struct within *within, struct selector *selector, struct run run,
                       struct span span)
{
    const struct trees *trees = selector->trees;
    const struct capped_visitor *visitor = selector->visitor;
    const lane_int *queries = trees->points.indices + span.begin;
    for (int i = 0; i < GROUP_SIZE; i++)
        within->group.limits[i / LANES][i % LANES] =
            visitor->limits && i < span.count ? visitor->limits[queries[i] * visitor->limit_step]
                                              : trees->limit;
    load_group(&within->group, &trees->points, span.begin, (1U << span.count) - 1);
    VARIANT(start_gathering)(within);
    if (VARIANT(gather_points)(within, &selector->gathered, selector->capacity) != O3L_OK)
        return O3L_FAILED;
    if (!within->is_done)
        return visit_nearest(within->call, selector, run, span);
    for (int i = 0; i < span.count; i++)
        visit_point(selector, &within->group, i, queries[i]);
    return O3L_OK;
}

static int allocate(o3l_call *call, struct selector *selector)
{
    enum { ARRAYS = DIMS + 5 };
    int64_t room = larger(selector->capacity, selector->k) + GATHER_SLACK;
    real *memory = o3l_scratch(call, ARRAYS * room, sizeof(real));
    if (!memory)
        return O3L_FAILED;
    selector->gathered = (struct gathered){memory, room, 0};
    memory += DIMS * room;
    selector->undecided = (struct list){memory + room, (lane_int *)(memory + 2 * room), 0};
    selector->chosen = (struct list){memory + 3 * room, (lane_int *)(memory + 4 * room), 0};
    return O3L_OK;
}

int VARIANT(visit_capped_rows)(o3l_call *call, const struct trees *trees, struct run run,
                               const struct capped_visitor *visitor)
{
    int64_t mark = o3l_mark(call), work = 0, k = smaller(trees->search->request.k, run.root->count);
    struct selector selector = {
        .trees = trees,
        .visitor = visitor,
        .k = k,
        .capacity = smaller(GATHERED_PER_NEIGHBOR * k + LEAST_GATHERED, MAX_GATHERED)};
    if (allocate(call, &selector) != O3L_OK)
        return O3L_FAILED;
    struct within within;
    start_run(&within, call, trees, run);
    const struct node *pile = NULL; /* the leaf of the last group, if that is in one place */
    for (struct span span = {0}; next_group(&within, run, &span);) {
        const struct node *leaf = within.shared.query_leaf;
        bool has_row = pile && boxes_distance(LINF, pile->box, leaf->box) == 0;
        pile = is_single_place(leaf, DIMS) ? leaf : NULL;
        if (pile ? visit_pile(call, &selector, run, span, has_row)
                 : visit_group(&within, &selector, run, span))
            return O3L_FAILED;
        if (o3l_poll_after(call, &work, span.count * k) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}
