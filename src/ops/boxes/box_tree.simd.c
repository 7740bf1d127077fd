#if REAL_BYTES == 8
#include "box_tree.h"

#include "envelope.h"

enum { BOXES_PER_TASK = 1 << 12, LEAF_SIZE = 64 };

static int read_keys(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct box_tree *tree = context;
    for (int64_t i = begin; i < end; i++) {
        int64_t row = tree->task->members[i];
        tree->turns[i] = turn_at(tree->task->boxes, tree->task->layout, row);
        struct box box = turned_box_at(tree->task->boxes, tree->task->layout, row, tree->turns[i]);
        struct bounds bounds = bounds_of(&box);
        double *key = tree->keys + i * AXES;
        key[X_LOW] = bounds.x_low;
        key[Y_LOW] = bounds.y_low;
        key[X_HIGH] = bounds.x_high;
        key[Y_HIGH] = bounds.y_high;
        key[SIZE] = lesser(2 * sqrt(box.half_length) * sqrt(box.half_width), DBL_MAX);
        key[SLANT] = is_slender(&bounds, key[SIZE])
                         ? (box.half_length - box.half_width) * box.cos * box.sin
                         : 0;
        tree->places[row].position = NOT_IN_TREE;
    }
    return O3L_OK;
}

/* Reading the boxes again costs less than keeping them to be reordered. */
static int read_in_tree_order(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct box_tree *tree = context;
    const struct suppression *task = tree->task;
    int64_t group = o3l_row_of(task->group_splits, task->group_count, begin);
    for (int64_t i = begin; i < end; i++) {
        group += i == task->group_splits[group + 1];
        if (i - task->group_splits[group] >= forest_root(&tree->forest, group)->count)
            continue;
        int64_t member = tree->forest.indices[i], row = task->members[member];
        tree->boxes[i] = turned_box_at(task->boxes, task->layout, row, tree->turns[member]);
        tree->places[row] = (struct place){(int32_t)i, (int32_t)group};
    }
    return O3L_OK;
}

int VARIANT(build_box_trees)(o3l_call *call, struct box_tree *tree)
{
    _Static_assert(AXES * sizeof(double) <= sizeof(struct box), "the keys borrow the boxes' room");
    const struct suppression *task = tree->task;
    int64_t count = task->boxes->shape[0];
    if (!(tree->boxes = o3l_scratch(call, count, sizeof(struct box))) ||
        !(tree->turns = o3l_scratch(call, count, sizeof(struct turn))) ||
        !(tree->places = o3l_scratch(call, count, sizeof(struct place))))
        return O3L_FAILED;
    tree->keys = (double *)tree->boxes;
    struct cloud cloud = {.points = tree->keys,
                          .splits = task->group_splits,
                          .dims = AXES,
                          .tree_count = task->group_count};
    if (o3l_parallel_for(call, count, BOXES_PER_TASK, read_keys, tree) != O3L_OK ||
        VARIANT(forest_build)(call, &tree->forest, cloud, LEAF_SIZE) != O3L_OK)
        return O3L_FAILED;
    return o3l_parallel_for(call, count, BOXES_PER_TASK, read_in_tree_order, tree);
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than the tree. */
static int64_t count_nodes(const struct node *node)
{
    return node->children ? 1 + count_nodes(node->children) + count_nodes(second_child(node, AXES))
                          : 1;
}

static int make_envelope(o3l_call *call, struct box_tree *tree, struct node *node)
{
    node->lowest_index = tree->envelope_count++;
    struct box *envelope = &tree->envelopes[node->lowest_index];
    if (!node->children) {
        *envelope = lengthwise(tree->boxes[node->begin]);
        for (int64_t i = 1; i < node->count; i++)
            enclose(envelope, &tree->boxes[node->begin + i]);
        return o3l_poll_after(call, &tree->work, node->count);
    }
    struct node *first = node->children, *second = second_child(node, AXES);
    if (make_envelope(call, tree, first) != O3L_OK || make_envelope(call, tree, second) != O3L_OK)
        return O3L_FAILED;
    *envelope = tree->envelopes[first->lowest_index];
    enclose(envelope, &tree->envelopes[second->lowest_index]);
    return O3L_OK;
}
/* NOLINTEND(misc-no-recursion) */

int VARIANT(make_envelopes)(o3l_call *call, struct box_tree *tree)
{
    int64_t count = 0;
    for (int64_t group = 0; group < tree->task->group_count; group++)
        count += count_nodes(forest_root(&tree->forest, group));
    if (!(tree->envelopes = o3l_scratch(call, count, sizeof(struct box))))
        return O3L_FAILED;
    for (int64_t group = 0; group < tree->task->group_count; group++) {
        struct node *root = forest_root(&tree->forest, group);
        if (root->count && make_envelope(call, tree, root) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

#endif
