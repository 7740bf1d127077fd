/* A dual-tree walk, from the leaves up: a node's children are linked within themselves, and then
 * with each other. Two nodes that are each one component need one link at most, so a dense cloud
 * costs no more than a sparse one. Linking a node touches only its own positions, so nodes of which
 * neither holds the other are linked in parallel without locks. */
#include "components.h"

enum { SUBTREE_SIZE = 1 << 12, ROOTS_PER_TASK = 64 };

struct linker {
    o3l_call *call;
    struct components components;
    int64_t work;
};

ALWAYS_INLINE int32_t find_root(int32_t *parents, int32_t position)
{
    while (parents[position] != position) { /* Path halving. */
        parents[position] = parents[parents[position]];
        position = parents[position];
    }
    return position;
}

ALWAYS_INLINE void unite(const struct components *components, int32_t a, int32_t b)
{
    a = find_root(components->parents, a);
    b = find_root(components->parents, b);
    bool a_is_first = components->forest->indices[a] < components->forest->indices[b];
    components->parents[a_is_first ? b : a] = a_is_first ? a : b;
}

ALWAYS_INLINE bool are_united(const struct components *components, int32_t a, int32_t b)
{
    return a >= 0 && b >= 0 &&
           find_root(components->parents, a) == find_root(components->parents, b);
}

ALWAYS_INLINE real diagonal(const struct node *node, int64_t dims, enum metric metric)
{
    real sum = 0;
    for (int64_t axis = 0; axis < dims; axis++)
        sum = add_step(metric, sum, node->box[dims + axis] - node->box[axis]);
    return sum;
}

/* Flood fill on bits. Rows ascend within a leaf, so the first point of a part is its root. */
ALWAYS_INLINE int link_leaf(struct linker *linker, const struct node *leaf, int64_t dims,
                            enum metric metric)
{
    const struct components *components = &linker->components;
    int32_t begin = leaf->begin;
    leaf_set rest = 0;
    for (int i = 0; i < leaf->count; i++)
        rest |= (leaf_set)components->is_core[begin + i] << i;
    components->leaf_cores[begin] = rest;
    bool is_tight = diagonal(leaf, dims, metric) <= components->limit;
    while (rest) {
        int32_t root = begin + __builtin_ctz(rest);
        leaf_set part = is_tight ? rest : rest & -rest;
        rest &= ~part;
        for (leaf_set front = part; front && rest;) {
            leaf_set found =
                rest & near_point(components, leaf, begin + __builtin_ctz(front), dims, metric);
            front = (front & (front - 1)) | found;
            part |= found;
            rest &= ~found;
        }
        for (leaf_set members = part; members; members &= members - 1) {
            components->parents[begin + __builtin_ctz(members)] = root;
            components->parts[begin + __builtin_ctz(members)] = part;
        }
    }
    return o3l_poll_after(linker->call, &linker->work, leaf->count * (dims / DIMS));
}

/* `candidates` are the core points of `a` that are near the box of `b`. */
ALWAYS_INLINE void link_leaves(const struct components *components, const struct node *a,
                               const struct node *b, leaf_set candidates, int64_t dims,
                               enum metric metric)
{
    leaf_set cores = components->leaf_cores[b->begin];
    while (candidates) {
        leaf_set part = candidates & components->parts[a->begin + __builtin_ctz(candidates)];
        candidates &= ~part;
        for (leaf_set unlinked = cores; part && unlinked; part &= part - 1) {
            int32_t point = a->begin + __builtin_ctz(part);
            for (leaf_set near = near_point(components, b, point, dims, metric);
                 near &= unlinked;) {
                int32_t other = b->begin + __builtin_ctz(near);
                unite(components, point, other);
                unlinked &= ~components->parts[other];
            }
        }
    }
}

ALWAYS_INLINE int link_across(struct linker *linker, const struct node *first,
                              const struct node *second, int64_t dims, enum metric metric)
{
    const struct components *components = &linker->components;
    const struct node *stack[2 * TREE_MAX_DEPTH + 2][2];
    stack[0][0] = first;
    stack[0][1] = second;
    for (int height = nodes_are_near(components, first, second, dims, metric); height;) {
        height--;
        const struct node *a = stack[height][0], *b = stack[height][1];
        int32_t in_a = summary_of(components, a, dims), in_b = summary_of(components, b, dims);
        if (o3l_poll_after(linker->call, &linker->work, LEAF_SIZE * (dims / DIMS)) != O3L_OK)
            return O3L_FAILED;
        if (in_a == NO_CORES || in_b == NO_CORES || are_united(components, in_a, in_b))
            continue;
        /* `b` becomes the one to open: the wider, unless that is a leaf. */
        if (a->children &&
            (!b->children || diagonal(a, dims, metric) > diagonal(b, dims, metric))) {
            const struct node *wider = a;
            a = b;
            b = wider;
        }
        if (!a->children) {
            leaf_set candidates =
                components->leaf_cores[a->begin] & near_node(components, a, b, dims, metric);
            if (!b->children)
                link_leaves(components, a, b, candidates, dims, metric);
            if (!b->children || !candidates)
                continue;
        }
        bool is_before = b->begin < a->begin; /* The child next to `a` is likelier to link. */
        for (int side = 0; side < 2; side++) {
            stack[height][0] = a;
            stack[height][1] = side == is_before ? second_child(b, dims) : b->children;
            height += nodes_are_near(components, a, stack[height][1], dims, metric);
        }
    }
    return O3L_OK;
}

static int link_children(struct linker *linker, const struct node *node)
{
    const struct components *components = &linker->components;
    int64_t dims = components->forest->dims;
    const struct node *first = node->children, *second = second_child(node, dims);
    if (WITH_SPACE(components->forest, components->metric, link_across, linker, first, second) !=
        O3L_OK)
        return O3L_FAILED;
    int32_t a = summary_of(components, first, dims), b = summary_of(components, second, dims);
    components->summaries[second->begin] = a == NO_CORES ? b
                                           : b == NO_CORES || are_united(components, a, b)
                                               ? a
                                               : SEVERAL_COMPONENTS;
    return O3L_OK;
}

static int link_subtree(struct linker *linker, const struct node *node)
{
    const struct forest *forest = linker->components.forest;
    if (!node->children)
        return WITH_SPACE(forest, linker->components.metric, link_leaf, linker, node);
    return link_subtree(linker, node->children) ||
           link_subtree(linker, second_child(node, forest->dims)) || link_children(linker, node);
}

struct node_list {
    const struct components *components;
    const struct node **nodes;
    int64_t count;
};

static int link_listed_nodes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct node_list *list = context;
    struct linker linker = {call, *list->components, 0};
    for (int64_t i = begin; i < end; i++) {
        const struct node *node = list->nodes[i];
        if (node->count > SUBTREE_SIZE ? link_children(&linker, node) : link_subtree(&linker, node))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static void add_node(struct node_list *small, struct node_list *large, const struct node *node)
{
    struct node_list *list = node->count > SUBTREE_SIZE ? large : small;
    if (node->count)
        list->nodes[list->count++] = node;
}

/* The small subtrees first, and then the nodes above them, depth by depth. */
static int link_forest(o3l_call *call, const struct components *components, int64_t count)
{
    const struct forest *forest = components->forest;
    int64_t most_large = count / SUBTREE_SIZE * TREE_MAX_DEPTH, starts[TREE_MAX_DEPTH + 2] = {0};
    struct node_list large = {
        components, (const struct node **)o3l_scratch(call, most_large, sizeof(void *)), 0};
    struct node_list small = {
        components,
        (const struct node **)o3l_scratch(call, most_large + forest->tree_count, sizeof(void *)),
        0};
    if (!large.nodes || !small.nodes)
        return O3L_FAILED;
    for (int64_t tree = 0; tree < forest->tree_count; tree++) {
        add_node(&small, &large, forest_root(forest, tree));
        if (o3l_poll_step(call, tree) != O3L_OK)
            return O3L_FAILED;
    }
    int depth = 0;
    for (; starts[depth] < large.count; depth++) {
        starts[depth + 1] = large.count;
        for (int64_t i = starts[depth]; i < starts[depth + 1]; i++) {
            add_node(&small, &large, large.nodes[i]->children);
            add_node(&small, &large, second_child(large.nodes[i], forest->dims));
        }
    }
    int64_t grain = smaller(small.count * (SUBTREE_SIZE / 4) / count + 1, ROOTS_PER_TASK);
    if (o3l_parallel_for(call, small.count, grain, link_listed_nodes, &small) != O3L_OK)
        return O3L_FAILED;
    while (depth--) {
        struct node_list level = {components, large.nodes + starts[depth],
                                  starts[depth + 1] - starts[depth]};
        if (o3l_parallel_for(call, level.count, 1, link_listed_nodes, &level) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(link_cores)(o3l_call *call, struct components *components)
{
    int64_t count = components->forest->stride;
    components->parents = o3l_scratch(call, count, sizeof(int32_t));
    components->parts = o3l_scratch(call, count, sizeof(leaf_set));
    components->leaf_cores = o3l_scratch(call, count, sizeof(leaf_set));
    components->summaries = o3l_scratch(call, count, sizeof(int32_t));
    return !components->parents || !components->parts || !components->leaf_cores ||
           !components->summaries || link_forest(call, components, count);
}
