/* The order of the work: load the columns, split the large nodes level by level, and then finish
 * each remaining subtree on one thread. */
#include <stdatomic.h>

#include "core/integers.h"
#include "split.h"

enum {
    VALUES_PER_TASK = 1 << 16,
    SUBTREE_SIZE = 1 << 12,
    MOST_SUBTREE_SIZE = 1 << 16, /* Some milliseconds of work, so cancelling stays prompt. */
    SUPPLY_PAIRS = 128,
    HALVING_DEPTH = TREE_MAX_DEPTH - 32
};

struct pending {
    struct node *node;
    int depth;
    int unbalanced; /* How many splits in a row cut off only a sliver. */
};

struct queue {
    struct pending *items;
    _Atomic int64_t count;
};

/* Each worker takes nodes from a chunk of its own. */
struct supply {
    _Alignas(64) char *next;
    int64_t pairs;
};

struct build {
    struct forest *forest;
    struct cloud cloud;
    int64_t leaf_size, subtree_size;
    struct supply *supplies;
    atomic_bool has_non_finite, has_piles;
    struct pending *level;
    struct queue large, small;
};

ALWAYS_INLINE void copy_to_columns(const struct build *build, int64_t begin, int64_t end,
                                   int64_t dims)
{
    const real *restrict points = build->cloud.points;
    real *restrict columns = build->forest->columns;
    int64_t stride = build->forest->stride;

    for (int64_t i = begin; i < end; i++)
        for (int64_t axis = 0; axis < dims; axis++)
            columns[axis * stride + i] = points[i * dims + axis];
}

static int load_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct build *build = context;
    const struct forest *forest = build->forest;
    if (forest->dims == 3)
        copy_to_columns(build, begin, end, 3);
    else
        copy_to_columns(build, begin, end, forest->dims);
    for (int64_t i = begin; i < end; i++)
        forest->indices[i] = (lane_int)i;
    lane_int non_finite = 0;
    for (int64_t axis = 0; axis < forest->dims; axis++)
        for (int64_t i = begin; i < end; i++)
            non_finite |= forest_column(forest, axis)[i] * 0 != 0;
    if (non_finite)
        build->has_non_finite = true;
    return O3L_OK;
}

static int drop_non_finite(o3l_call *call, const struct forest *forest, struct node *root)
{
    int64_t kept = root->begin;
    for (int64_t i = root->begin; i < (int64_t)root->begin + root->count; i++) {
        if (o3l_poll_step(call, i) != O3L_OK)
            return O3L_FAILED;
        bool finite = true;
        for (int64_t axis = 0; axis < forest->dims; axis++) {
            real *column = forest_column(forest, axis);
            column[kept] = column[i];
            finite &= isfinite(column[i]) != 0;
        }
        forest->indices[kept] = forest->indices[i];
        kept += finite;
    }
    int64_t next_kept = root->begin, dropped = kept;
    for (int64_t i = root->begin; i < (int64_t)root->begin + root->count; i++)
        if (next_kept < kept && forest->indices[next_kept] == i)
            next_kept++;
        else
            forest->indices[dropped++] = (lane_int)i;
    root->count = (int32_t)(kept - root->begin);
    return O3L_OK;
}

static int split(o3l_call *call, struct build *build, struct pending parent,
                 struct pending children[2])
{
    const struct forest *forest = build->forest;
    struct supply *supply = &build->supplies[call->worker];
    int64_t pair_bytes = 2 * node_bytes(forest->dims);
    if (!supply->pairs) {
        if (!(supply->next = o3l_scratch(call, SUPPLY_PAIRS, pair_bytes)))
            return O3L_FAILED;
        supply->pairs = SUPPLY_PAIRS;
    }
    struct node *node = parent.node;
    node->children = (struct node *)supply->next;
    supply->next += pair_bytes;
    supply->pairs--;

    if (is_single_place(node, forest->dims) && !build->has_piles)
        build->has_piles = true;
    enum split_rule rule = parent.depth >= HALVING_DEPTH ? IN_HALVES
                           : parent.unbalanced >= 3      ? AT_MEDIAN
                                                         : AT_MIDDLE;
    if (VARIANT(node_split)(call, forest, node, rule) != O3L_OK)
        return O3L_FAILED;
    for (int side = 0; side < 2; side++) {
        struct node *child = side ? second_child(node, forest->dims) : node->children;
        /* After a median, one more sliver is enough to take the median again. */
        int unbalanced = child->count >= node->count - node->count / 16 ? parent.unbalanced + 1
                         : rule == AT_MEDIAN                            ? 2
                                                                        : 0;
        children[side] = (struct pending){child, parent.depth + 1, unbalanced};
    }
    return O3L_OK;
}

static int finish_subtree(o3l_call *call, struct build *build, struct pending top)
{
    struct pending stack[TREE_MAX_DEPTH + 2], children[2];
    stack[0] = top;
    for (int height = top.node->count > build->leaf_size; height > 0;) {
        if (split(call, build, stack[--height], children) != O3L_OK)
            return O3L_FAILED;
        for (int side = 1; side >= 0; side--) {
            stack[height] = children[side];
            height += children[side].node->count > build->leaf_size;
        }
    }
    return O3L_OK;
}

static int start_trees(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct build *build = context;
    const int64_t *splits = build->cloud.splits;
    for (int64_t tree = begin; tree < end; tree++) {
        struct node *root = forest_root(build->forest, tree);
        root->children = NULL;
        root->begin = (int32_t)splits[tree];
        root->count = (int32_t)(splits[tree + 1] - splits[tree]);
        if (build->has_non_finite && drop_non_finite(call, build->forest, root) != O3L_OK)
            return O3L_FAILED;
        if (!root->count)
            continue;
        VARIANT(node_fit)(build->forest, root);
        struct pending pending = {.node = root};
        if (root->count > build->subtree_size)
            build->large.items[build->large.count++] = pending;
        else if (finish_subtree(call, build, pending) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int split_large_node(o3l_call *call, void *context, int64_t place, int64_t end)
{
    (void)end;
    struct build *build = context;
    struct pending children[2];
    if (split(call, build, build->level[place], children) != O3L_OK)
        return O3L_FAILED;
    for (int side = 0; side < 2; side++) {
        struct queue *queue =
            children[side].node->count > build->subtree_size ? &build->large : &build->small;
        queue->items[queue->count++] = children[side];
    }
    return O3L_OK;
}

static int finish_small_node(o3l_call *call, void *context, int64_t place, int64_t end)
{
    (void)end;
    struct build *build = context;
    return finish_subtree(call, build, build->small.items[place]);
}

static int grow_trees(o3l_call *call, struct build *build, int64_t count)
{
    int64_t most_large = count / build->subtree_size, trees = build->cloud.tree_count;
    build->level = o3l_scratch(call, most_large, sizeof(struct pending));
    build->large.items = o3l_scratch(call, most_large, sizeof(struct pending));
    /* Of the splits in a chain, each leaves one small node, and the last two. */
    build->small.items =
        o3l_scratch(call, most_large * (TREE_MAX_DEPTH + 1), sizeof(struct pending));
    if (!build->level || !build->large.items || !build->small.items)
        return O3L_FAILED;
    int64_t trees_per_task = trees * SUBTREE_SIZE / (count + trees + 1) + 1;
    int status = o3l_parallel_for(call, trees, trees_per_task, start_trees, build);
    while (status == O3L_OK && build->large.count) {
        int64_t level_count = atomic_exchange(&build->large.count, 0);
        memcpy(build->level, build->large.items, (size_t)level_count * sizeof(struct pending));
        status = o3l_parallel_for(call, level_count, 1, split_large_node, build);
    }
    return status != O3L_OK
               ? status
               : o3l_parallel_for(call, build->small.count, 1, finish_small_node, build);
}

int VARIANT(forest_build)(o3l_call *call, struct forest *forest, struct cloud cloud,
                          int64_t leaf_size)
{
    int64_t stride = forest_stride(cloud.splits[cloud.tree_count]);
    real *columns = o3l_scratch(call, cloud.dims + 1, stride * REAL_BYTES);
    return columns ? VARIANT(forest_build_in)(call, forest, cloud, leaf_size, columns) : O3L_FAILED;
}

int VARIANT(forest_build_in)(o3l_call *call, struct forest *forest, struct cloud cloud,
                             int64_t leaf_size, real *columns)
{
    int64_t count = cloud.splits[cloud.tree_count];
    *forest = (struct forest){
        .dims = cloud.dims,
        .tree_count = cloud.tree_count,
        .stride = forest_stride(count),
        .columns = columns,
        .roots = o3l_scratch(call, cloud.tree_count, node_bytes(cloud.dims)),
    };
    struct build build = {
        .forest = forest,
        .cloud = cloud,
        .leaf_size = clamped(leaf_size, TREE_MIN_LEAF_SIZE, MOST_SUBTREE_SIZE),
        .supplies = o3l_scratch(call, call->worker_count, sizeof(struct supply)),
    };
    if (!forest->roots || !build.supplies)
        return O3L_FAILED;
    build.subtree_size = clamped(clamped(count / 64, SUBTREE_SIZE, MOST_SUBTREE_SIZE),
                                 build.leaf_size, MOST_SUBTREE_SIZE);
    forest->indices = (lane_int *)forest_column(forest, cloud.dims);
    memset(build.supplies, 0, (size_t)call->worker_count * sizeof(struct supply));
    for (int64_t column = 0; column <= cloud.dims; column++)
        memset(forest_column(forest, column) + count, 0, MOST_LANES * sizeof(real));
    int status =
        o3l_parallel_for(call, count, VALUES_PER_TASK / (cloud.dims + 1) + 1, load_points, &build);
    if (status != O3L_OK || grow_trees(call, &build, count) != O3L_OK)
        return O3L_FAILED;
    forest->has_piles = build.has_piles;
    return O3L_OK;
}
