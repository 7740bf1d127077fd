/* First the top levels of the large trees, and then each subtree, or small tree, on one thread. */
#include <stdatomic.h>

#include "core/integers.h"
#include "load.h"
#include "top.h"

enum { SUBTREES = 128, LEAST_SUBTREE_SIZE = 1 << 12, MOST_LEAF_SIZE = 1 << 16, POOL_PAIRS = 128 };

/* Each worker takes nodes from a block of its own. */
struct node_pool {
    _Alignas(64) char *next;
    int64_t pairs;
};

struct build {
    const struct forest *forest;
    struct cloud cloud;
    int64_t leaf_size, subtree_size;
    struct node_pool *pools;
    struct subtrees subtrees;
    atomic_bool has_piles;
};

static struct node *take_pair(o3l_call *call, const struct build *build)
{
    struct node_pool *pool = &build->pools[call->worker];
    int64_t pair_bytes = 2 * node_bytes(build->cloud.dims);
    if (!pool->pairs) {
        if (!(pool->next = o3l_scratch(call, POOL_PAIRS, pair_bytes)))
            return NULL;
        pool->pairs = POOL_PAIRS;
    }
    pool->pairs--;
    pool->next += pair_bytes;
    return (struct node *)(pool->next - pair_bytes);
}

static int split_node(o3l_call *call, struct build *build, struct open_node open)
{
    const struct forest *forest = build->forest;
    struct node *node = open.node;
    struct cut cut = forest->dims == 3 ? choose_cut(open, 3) : choose_cut(open, forest->dims);
    if (cut.is_pile && !build->has_piles)
        build->has_piles = true;
    if (cut.rule == AT_MEDIAN) {
        real samples[MEDIAN_SAMPLES];
        for (int i = 0; i < MEDIAN_SAMPLES; i++)
            samples[i] = forest_column(forest, cut.axis)[node->begin + sample_place(node, i)];
        set_pivot(&cut, node, forest->dims, VARIANT(median_of)(samples));
    }
    int64_t left_count = node->count / 2;
    if (!(node->children = take_pair(call, build)) ||
        (cut.rule != IN_HALVES &&
         VARIANT(partition_span)(call, forest, (struct span){node->begin, node->count}, cut,
                                 &left_count)))
        return O3L_FAILED;
    struct node *left = node->children, *right = second_child(node, forest->dims);
    node->split_axis = (int32_t)cut.axis;
    left->children = right->children = NULL;
    left->begin = node->begin;
    left->count = (int32_t)left_count;
    right->begin = left->begin + left->count;
    right->count = node->count - left->count;
    return VARIANT(node_fit)(call, forest, left) || VARIANT(node_fit)(call, forest, right);
}

static int build_subtree(o3l_call *call, struct build *build, struct open_node top)
{
    struct open_node stack[TREE_MAX_DEPTH + 2];
    int64_t dims = build->cloud.dims, work = 0;
    stack[0] = top;
    for (int height = top.node->count > build->leaf_size; height > 0;) {
        struct open_node open = stack[--height];
        if (split_node(call, build, open) ||
            o3l_poll_after(call, &work, open.node->count * (dims / 4 + 1)))
            return O3L_FAILED;
        for (int side = 1; side >= 0; side--) {
            stack[height] =
                open_child(open, side ? second_child(open.node, dims) : open.node->children);
            height += stack[height].node->count > build->leaf_size;
        }
    }
    return O3L_OK;
}

static int build_listed_subtree(o3l_call *call, void *context, int64_t number, int64_t end)
{
    (void)end;
    struct build *build = context;
    return build_subtree(call, build, build->subtrees.nodes[number]);
}

static int build_small_trees(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct build *build = context;
    const int64_t *splits = build->cloud.splits;
    for (int64_t tree = begin; tree < end; tree++) {
        struct span span = {(int32_t)splits[tree], (int32_t)(splits[tree + 1] - splits[tree])};
        if (span.count > build->subtree_size)
            continue;
        struct node *root = forest_root(build->forest, tree);
        *root = (struct node){.begin = span.begin};
        if (VARIANT(load_span)(call, build->forest, build->cloud.points, span, &root->count) ||
            (root->count && VARIANT(node_fit)(call, build->forest, root)) ||
            build_subtree(call, build, (struct open_node){.node = root}))
            return O3L_FAILED;
    }
    return O3L_OK;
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
    int64_t count = cloud.splits[cloud.tree_count], trees = cloud.tree_count;
    *forest = (struct forest){
        .dims = cloud.dims,
        .tree_count = trees,
        .stride = forest_stride(count),
        .columns = columns,
        .roots = o3l_scratch(call, trees, node_bytes(cloud.dims)),
    };
    struct build build = {
        .forest = forest,
        .cloud = cloud,
        .leaf_size = clamped(leaf_size, TREE_MIN_LEAF_SIZE, MOST_LEAF_SIZE),
        .pools = o3l_scratch(call, call->worker_count, sizeof(struct node_pool)),
    };
    if (!forest->roots || !build.pools)
        return O3L_FAILED;
    build.subtree_size = larger(larger(count / SUBTREES, LEAST_SUBTREE_SIZE), build.leaf_size);
    forest->indices = (lane_int *)forest_column(forest, cloud.dims);
    memset(build.pools, 0, (size_t)call->worker_count * sizeof(struct node_pool));
    int64_t trees_per_task = trees * LEAST_SUBTREE_SIZE / (count + trees + 1) + 1;
    if (VARIANT(build_top)(call, forest, cloud, build.subtree_size, &build.subtrees) ||
        (build.subtrees.count &&
         o3l_parallel_for(call, build.subtrees.count, 1, build_listed_subtree, &build)) ||
        o3l_parallel_for(call, trees, trees_per_task, build_small_trees, &build))
        return O3L_FAILED;
    /* This comes last, so that it is not the first touch of every column's pages. */
    for (int64_t column = 0; column <= cloud.dims; column++)
        memset(forest_column(forest, column) + count, 0, MOST_LANES * sizeof(real));
    forest->has_piles |= build.has_piles;
    return O3L_OK;
}
