/* Which points have enough neighbours. A vector of points counts its own leaf first, and then the
 * sibling of each ancestor, so the likeliest neighbours come first and most walks end at once. */
#include "dense_points.h"
#include "inliers.h"

enum { POINTS_PER_RUN = 1 << 10, ROWS_PER_TASK = 1 << 15 };

struct density {
    const struct trees *trees;
    int64_t min_points;
    bool *is_dense;
};

struct counter {
    vec limits;
    ivec missing;  /* neighbours, for each lane */
    lane_set open; /* the lanes that still miss some */
    int64_t first;
};

/* Returns the points looked at. */
ALWAYS_INLINE int64_t count_leaf(struct counter *counter, const struct forest *forest,
                                 const struct node *leaf, int64_t dims, enum metric metric)
{
    ivec missing = counter->missing;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end; i++)
        missing += wide_point_distance(lanes_from(forest, counter->first, dims, metric), forest,
                                       i) <= counter->limits;
    counter->missing = missing;
    counter->open &= lanes_of(missing > 0);
    return leaf->count;
}

ALWAYS_INLINE int count_below(o3l_call *call, struct counter *counter, const struct forest *forest,
                              const struct node *top, int64_t *work, int64_t dims,
                              enum metric metric)
{
    const struct node *stack[TREE_MAX_DEPTH + 2];
    stack[0] = top;
    for (int height = 1; height && counter->open;) {
        const struct node *node = stack[--height];
        vec nearest =
            wide_box_distance(lanes_from(forest, counter->first, dims, metric), node->box);
        lane_set some = counter->open & lanes_at_most(nearest, counter->limits);
        if (!some)
            continue;
        if (!node->children) {
            if (o3l_poll_after(call, work,
                               count_leaf(counter, forest, node, dims, metric) * (dims / DIMS)))
                return O3L_FAILED;
            continue;
        }
        ivec all = wide_box_reach(lanes_from(forest, counter->first, dims, metric), node->box) <=
                   counter->limits;
        if (!(some & ~lanes_of(all))) {
            counter->missing -= all & mask_of(some) & node->count;
            counter->open &= lanes_of(counter->missing > 0);
            continue;
        }
        bool is_before = node->begin < counter->first; /* The child next to the lanes is nearer. */
        stack[height + !is_before] = node->children;
        stack[height + is_before] = second_child(node, dims);
        height += 2;
    }
    return O3L_OK;
}

ALWAYS_INLINE int count_run(o3l_call *call, const struct density *density, struct run run,
                            int64_t dims, enum metric metric)
{
    const struct forest forest = density->trees->points;
    struct path path = {.nodes = {run.root}};
    int64_t work = 0, min_points = density->min_points;
    for (const struct node *leaf; (leaf = next_leaf(&path, run, dims));) {
        int large = path.depth;
        while (large && path.nodes[large]->count < min_points)
            large--;
        for (int64_t first = leaf->begin, end = first + leaf->count; first < end; first += LANES) {
            int64_t count = smaller(end - first, LANES);
            struct counter counter = {limits_of(density->trees, forest.indices + first, count),
                                      splat_int((lane_int)min_points), lanes_below(count), first};
            vec reach =
                wide_box_reach(lanes_from(&forest, first, dims, metric), path.nodes[large]->box);
            counter.open &= ~lanes_at_most(reach, counter.limits);
            if (counter.open)
                work += count_leaf(&counter, &forest, leaf, dims, metric);
            for (int depth = path.depth; depth && counter.open; depth--)
                if (count_below(call, &counter, &forest, sibling_at(&path, depth, dims), &work,
                                dims, metric))
                    return O3L_FAILED;
            for (int64_t lane = 0; lane < count; lane++)
                density->is_dense[first + lane] = !(counter.open >> lane & 1);
        }
    }
    return O3L_OK;
}

static int flag_run(o3l_call *call, void *context, struct run run)
{
    const struct density *density = context;
    if (density->min_points > 1 && density->min_points <= run.root->count)
        return WITH_SPACE(&density->trees->points, density->trees->search->request.metric,
                          count_run, call, density, run);
    memset(density->is_dense + run.begin, density->min_points <= 1, (size_t)(run.end - run.begin));
    return O3L_OK;
}

int VARIANT(find_dense_points)(o3l_call *call, const struct trees *trees, int64_t min_points,
                               bool *is_dense)
{
    return VARIANT(for_each_run)(call, trees, POINTS_PER_RUN, flag_run,
                                 &(struct density){trees, min_points, is_dense});
}

struct flags {
    struct trees trees;
    bool *by_position, *by_row;
};

/* A radius that is NaN comes with a row that is left out, or leaves it out. */
static int flag_rows(o3l_call *call, void *context, struct run run)
{
    const struct flags *flags = context;
    const struct search *search = flags->trees.search;
    for (int64_t i = run.begin; i < run.end; i++) {
        int64_t row = flags->trees.points.indices[i];
        double radius = search->request.radii ? ((const real *)search->request.radii)[row]
                                              : search->request.radius;
        if (radius < 0 || (isnan(radius) && !search->request.radii))
            return o3l_fail(call, O3L_BAD_VALUE, "radius must be >= 0, got %g", radius);
        flags->by_row[row] = flags->by_position[i] && !isnan(radius);
    }
    return O3L_OK;
}

int VARIANT(find_radius_inliers)(o3l_call *call, const struct search *search, int64_t min_points,
                                 bool *inliers)
{
    int64_t count = search->layout.points.count;
    struct flags flags = {.by_position = o3l_scratch(call, count, sizeof(bool)), .by_row = inliers};
    return !flags.by_position || o3l_zero(call, inliers, count) ||
           VARIANT(build_plain_trees)(call, &flags.trees, search) ||
           VARIANT(find_dense_points)(call, &flags.trees, min_points, flags.by_position) ||
           VARIANT(for_each_run)(call, &flags.trees, ROWS_PER_TASK, flag_rows, &flags);
}
