/* The points near a leaf are gathered once, and each of its points selects from them. A leaf with
 * too many near it takes the nearest-neighbour search instead. */
#include "capped_rows.h"

#include "core/neighbors/leaves.h"
#include "core/neighbors/nearest_rows.h"

enum { MAX_GATHERED = 1 << 12, GATHERED_PER_NEIGHBOR = 32, WHOLE_NODE = 64 };

struct list {
    real *distances;
    lane_int *indices;
    int64_t count;
};

struct selector {
    const struct trees *trees;
    const struct capped_visitor *visitor;
    int64_t k, capacity, gathered;
    real *columns[DIMS];
    lane_int *indices;
    struct list undecided, chosen;
};

/* Returns false if they do not fit. */
static bool gather_near(struct selector *selector, const struct path *path, real limit)
{
    const struct forest forest = selector->trees->points;
    const struct node *stack[2 * TREE_MAX_DEPTH + 2], *leaf = path->nodes[path->depth];
    real box[2 * DIMS + 1], *x = selector->columns[0], *y = selector->columns[1];
    real *z = selector->columns[2];
    lane_int *indices = selector->indices;
    memcpy(box, leaf->box, sizeof box);
    int64_t height = 0, count = 0;
    for (int depth = 1; depth <= path->depth; depth++) {
        stack[height] = sibling_at(path, depth, DIMS);
        height += boxes_distance(L2, box, stack[height]->box) <= limit;
    }
    for (stack[height++] = leaf; height;) {
        const struct node *node = stack[--height];
        if (node->count > WHOLE_NODE) {
            for (int side = 0; side < 2; side++) {
                stack[height] = side ? node->children : second_child(node, DIMS);
                height += boxes_distance(L2, box, stack[height]->box) <= limit;
            }
            continue;
        }
        if (count + node->count > selector->capacity)
            return false;
        for (int64_t i = node->begin, end = i + node->count; i < end; i += LANES) {
            struct vec3 points = load_positions(&forest, i);
            lane_set near =
                lanes_below(end - i) & lanes_at_most(box_distance(L2, points, box), splat(limit));
            store_packed(x + count, points.x, near);
            store_packed(y + count, points.y, near);
            store_packed(z + count, points.z, near);
            store_packed(indices + count, load(forest.indices + i), near);
            count += lane_count(near);
        }
    }
    store(x + count, splat(NAN));
    store(y + count, splat(NAN));
    store(z + count, splat(NAN));
    selector->gathered = count;
    return true;
}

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

static void visit_point(const struct selector *selector, int64_t position, real limit)
{
    const struct forest *forest = &selector->trees->points;
    const real *x = selector->columns[0], *y = selector->columns[1], *z = selector->columns[2];
    const lane_int *indices = selector->indices;
    struct vec3 query = splat3(forest->columns + position, forest->stride);
    struct list row = selector->undecided;
    for (int64_t i = 0, gathered = selector->gathered; i < gathered; i += LANES) {
        vec distances = distance(L2, query, (struct vec3){load(x + i), load(y + i), load(z + i)});
        append(&row, distances, load(indices + i), lanes_at_most(distances, splat(limit)));
    }
    if (row.count > selector->k)
        row = select_nearest(row, selector->k, selector->chosen);
    selector->visitor->visit(
        selector->visitor->context,
        (struct capped_row){forest->indices[position], row.count, row.indices, row.distances});
}

ALWAYS_INLINE int64_t row_length(void *context, int64_t query)
{
    (void)query;
    return ((const struct selector *)context)->k;
}

/* The row's distances are roots, and their squares must be those of the other route. */
static void pass_on_nearest(void *context, struct row row)
{
    const struct selector *selector = context;
    const real *points = selector->trees->search->layout.points.values,
               *query = points + DIMS * row.query;
    struct list list = selector->chosen;
    for (int64_t i = 0; i < row.count; i++) {
        const real *point = points + DIMS * (int64_t)(list.indices[i] = row.indices[i * row.step]);
        real x = query[0] - point[0], y = query[1] - point[1], z = query[2] - point[2];
        list.distances[i] = x * x + y * y + z * z;
    }
    selector->visitor->visit(
        selector->visitor->context,
        (struct capped_row){row.query, row.count, list.indices, list.distances});
}

static int allocate(o3l_call *call, struct selector *selector)
{
    enum { ARRAYS = DIMS + 5 };
    int64_t room = larger(selector->capacity, selector->k) + 2 * (int64_t)MOST_LANES;
    real *memory = o3l_scratch(call, ARRAYS * room, sizeof(real));
    if (!memory)
        return O3L_FAILED;
    for (int axis = 0; axis < DIMS; axis++, memory += room)
        selector->columns[axis] = memory;
    selector->indices = (lane_int *)memory;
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
        .capacity = smaller(GATHERED_PER_NEIGHBOR * k + 4 * (int64_t)WHOLE_NODE, MAX_GATHERED)};
    if (allocate(call, &selector) != O3L_OK)
        return O3L_FAILED;
    real radius_limit = squared_limits(splat((real)trees->search->request.radius))[0];
    struct path path = {.nodes = {run.root}};
    for (const struct node *leaf; (leaf = next_leaf(&path, run, DIMS));) {
        real limits[LEAF_SIZE] = {0}, widest = 0;
        for (int i = 0; i < leaf->count; i++) {
            int64_t row = trees->points.indices[leaf->begin + i];
            limits[i] = visitor->limits ? visitor->limits[row * visitor->limit_step] : radius_limit;
            widest = limits[i] > widest ? limits[i] : widest;
        }
        struct run own = run;
        own.begin = leaf->begin;
        own.end = leaf->begin + leaf->count;
        if (gather_near(&selector, &path, widest))
            for (int i = 0; i < leaf->count; i++)
                visit_point(&selector, leaf->begin + i, limits[i]);
        else if (nearest_rows(call, trees, own,
                              (struct nearest_visitor){row_length, pass_on_nearest, &selector}))
            return O3L_FAILED;
        if (o3l_poll_after(call, &work, leaf->count * k) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}
