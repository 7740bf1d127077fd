/* Furthest-point sampling. Each point keeps its distance to the nearest pick, and each part of the
 * tree the greatest of those. A new pick can change only the parts that are closer to it than that.
 * The tree is flattened into wide nodes, so that one vector step tests many parts. */
#include "core/tree/distance.h"
#include "core/zeros.h"
#include "sampling.h"

enum {
    WIDTH = MOST_LANES,
    WIDTH_VECTORS = WIDTH / LANES,
    LEAST_LEAF_SIZE = 192,
    /* Splitting a leaf pays only if enough picks will visit it. */
    LEAF_POINTS_A_PICK = 16,
    WORK_A_TASK = 1 << 16
};

struct block {
    struct vec3 points;
    vec distances; /* negative where there is no point */
};

/* Either a wide node, or a leaf whose indices ascend. */
struct part {
    struct wide *wide;
    struct block *blocks;
    const lane_int *indices;
    int64_t block_count;
};

struct wide {
    _Alignas(64) real low[DIMS][WIDTH];
    real high[DIMS][WIDTH];
    real furthest[WIDTH]; /* negative where there is no part */
    lane_int winners[WIDTH];
    struct part parts[WIDTH];
};

struct furthest {
    real distance;
    lane_int index;
};

static int make_leaf(o3l_call *call, const struct forest *forest, const struct node *node,
                     struct part *leaf)
{
    leaf->block_count = (node->count + LANES - 1) / LANES;
    leaf->indices = forest->indices + node->begin;
    if (!(leaf->blocks = o3l_scratch(call, leaf->block_count, sizeof(struct block))))
        return O3L_FAILED;
    for (int64_t i = 0; i < node->count; i += LANES) {
        struct block *block = &leaf->blocks[i / LANES];
        struct vec3 points = load_positions(forest, node->begin + i);
        block->points.x = points.x;
        block->points.y = points.y;
        block->points.z = points.z;
        block->distances =
            choose(mask_of(lanes_below(node->count - i)), splat(INFINITY), splat(-1));
    }
    return O3L_OK;
}

/* Opens the largest node again and again, and tells how many that makes. */
static int open_up(const struct node *nodes[WIDTH])
{
    int count = 1;
    for (; count < WIDTH; count++) {
        int largest = 0;
        for (int i = 1; i < count; i++)
            largest = nodes[i]->count > nodes[largest]->count ? i : largest;
        if (!nodes[largest]->children)
            break;
        nodes[count] = second_child(nodes[largest], DIMS);
        nodes[largest] = nodes[largest]->children;
    }
    return count;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static int make_part(o3l_call *call, const struct forest *forest, const struct node *node,
                     struct part *part)
{
    *part = (struct part){0};
    if (!node->children)
        return make_leaf(call, forest, node, part);
    struct wide *wide = part->wide = o3l_scratch(call, 1, sizeof *wide);
    if (!wide || o3l_poll(call) != O3L_OK)
        return O3L_FAILED;
    const struct node *nodes[WIDTH] = {node};
    int count = open_up(nodes);
    for (int i = 0; i < WIDTH; i++) {
        const struct node *child = nodes[i < count ? i : 0];
        for (int axis = 0; axis < DIMS; axis++) {
            wide->low[axis][i] = child->box[axis];
            wide->high[axis][i] = child->box[DIMS + axis];
        }
        wide->furthest[i] = i < count ? INFINITY : -1;
        wide->winners[i] = child->lowest_index;
        if (i < count && make_part(call, forest, child, &wide->parts[i]) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* The lowest of the values that `lanes` marks, which is nearly always one. */
ALWAYS_INLINE lane_int lowest_of(const lane_int *values, lane_set lanes)
{
    lane_int least = values[__builtin_ctz(lanes | 1U << (WIDTH - 1))];
    while (__builtin_expect(lanes &= lanes - 1, 0)) {
        lane_int value = values[__builtin_ctz(lanes)];
        least = value < least ? value : least;
    }
    return least;
}

ALWAYS_INLINE struct furthest update_leaf(const struct part *leaf, const real *pick)
{
    struct vec3 at = splat3(pick, 1);
    vec best = splat(-1);
    ivec places = lane_numbers(), best_places = places;
    for (struct block *block = leaf->blocks, *end = block + leaf->block_count; block < end;
         block++) {
        vec distances = minimum(distance(L2, block->points, at), block->distances);
        block->distances = distances;
        best_places = (ivec)choose(distances > best, (vec)places, (vec)best_places);
        best = maximum(distances, best);
        places += LANES;
    }
    real most = highest(best);
    lane_int each[LANES];
    store(each, (vec)best_places);
    return (struct furthest){most,
                             leaf->indices[lowest_of(each, lanes_at_most(splat(most), best))]};
}

ALWAYS_INLINE vec axis_gap(const struct wide *wide, int axis, int first, const real *pick)
{
    vec at = splat(pick[axis]);
    return at - minimum(maximum(at, load(wide->low[axis] + first)), load(wide->high[axis] + first));
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static struct furthest update_wide(struct wide *wide, const real *pick, int64_t *work)
{
    lane_set near = 0;
    vec furthest[WIDTH_VECTORS];
    UNROLLED_FOR (int first = 0; first < WIDTH; first += LANES) {
        vec gaps = length(L2, axis_gap(wide, 0, first, pick), axis_gap(wide, 1, first, pick),
                          axis_gap(wide, 2, first, pick));
        furthest[first / LANES] = load(wide->furthest + first);
        near |= (ALL_LANES & ~lanes_at_most(furthest[first / LANES], gaps)) << first;
    }
    for (; near; near &= near - 1) {
        int i = __builtin_ctz(near);
        const struct part *part = &wide->parts[i];
        struct furthest found =
            part->wide ? update_wide(part->wide, pick, work) : update_leaf(part, pick);
        *work += part->block_count;
        wide->winners[i] = found.index;
        /* In registers, since a vector load would wait for a narrower store. */
        UNROLLED_FOR (int v = 0; v < WIDTH_VECTORS; v++)
            furthest[v] = choose(mask_of(1U << i >> v * LANES & ALL_LANES), splat(found.distance),
                                 furthest[v]);
    }
    vec best = furthest[0];
    UNROLLED_FOR (int64_t v = 0; v < WIDTH_VECTORS; v++) {
        store(wide->furthest + v * LANES, furthest[v]);
        best = maximum(best, furthest[v]);
    }
    real most = highest(best);
    lane_set tied = 0;
    UNROLLED_FOR (int v = 0; v < WIDTH_VECTORS; v++)
        tied |= lanes_at_most(splat(most), furthest[v]) << v * LANES;
    return (struct furthest){most, lowest_of(wide->winners, tied)};
}

static int pick_in_cloud(o3l_call *call, const real *points, int64_t count, int32_t *picks,
                         int64_t wanted)
{
    struct forest forest;
    struct part root;
    int64_t splits[] = {0, count}, leaf_size = LEAF_POINTS_A_PICK * count / wanted;
    if (VARIANT(forest_build)(call, &forest, (struct cloud){points, splits, DIMS, 1},
                              leaf_size > LEAST_LEAF_SIZE ? leaf_size : LEAST_LEAF_SIZE) !=
            O3L_OK ||
        make_part(call, &forest, forest_root(&forest, 0), &root) != O3L_OK)
        return O3L_FAILED;
    int64_t done = 1, work = 0;
    for (picks[0] = 0; done < wanted; done++) {
        const real *pick = points + (int64_t)picks[done - 1] * DIMS;
        struct furthest next =
            root.wide ? update_wide(root.wide, pick, &work) : update_leaf(&root, pick);
        if (next.distance <= 0)
            break;
        picks[done] = (int32_t)next.index;
        if (note_work(call, &work, root.block_count + 1) != O3L_OK)
            return O3L_FAILED;
    }
    return fill_with_zeros(call, picks + done, (wanted - done) * (int64_t)sizeof *picks);
}

struct batch {
    const o3l_array *points;
    o3l_array *picks;
};

static int pick_in_clouds(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct batch *batch = context;
    int64_t count = batch->points->shape[1], wanted = batch->picks->shape[1];
    for (int64_t item = begin; item < end; item++) {
        int64_t mark = o3l_mark(call);
        if (pick_in_cloud(call, (const real *)batch->points->data + item * count * DIMS, count,
                          (int32_t *)batch->picks->data + item * wanted, wanted) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

int VARIANT(pick_furthest)(o3l_call *call, const o3l_array *points, o3l_array *picks)
{
    struct batch batch = {points, picks};
    int64_t items = points->shape[0], work = points->shape[1] * 4 + picks->shape[1] * 32;
    /* Outside a task, the one tree is built by all threads. */
    return items == 1
               ? pick_in_clouds(call, &batch, 0, 1)
               : o3l_parallel_for(call, items, WORK_A_TASK / work + 1, pick_in_clouds, &batch);
}
