/* A box is a point in a kd-tree, by its four bounds, its size and its slant, so a node bounds its
 * boxes whatever their sizes. In the order of the scores, each kept box walks that tree and removes
 * those that it suppresses. An IoU above t needs a shared area of t times that of either box, and
 * the walk skips each node and box that cannot give so much. */
#if REAL_BYTES == 8
#include "suppress.h"

#include "clip.h"
#include "core/tree/tree.h"
#include "envelope.h"

/* SIZE is the root of the area. SLANT parts slender boxes that mirror each other. */
enum { X_LOW, Y_LOW, X_HIGH, Y_HIGH, SIZE, SLANT, AXES };
enum { BOXES_PER_TASK = 1 << 12, LEAF_SIZE = 64, LOOK_AHEAD = 4 };
enum { REMOVED = -1 };     /* The size of a box that is kept or suppressed, or of a node of such. */
enum { NOT_IN_TREE = -1 }; /* The position of an empty box. */
enum { SLENDER = 4 };      /* The bounds of a slender box have over so many times its area. */

struct place {
    int32_t position, group;
};

struct box_tree {
    const struct suppression *task;
    struct box *boxes; /* in the order of the tree */
    double *keys;      /* the points of the tree, row by row, until it is built */
    struct forest forest;
    struct place *places; /* of each row */
    /* Of each node, once slender boxes have done enough work to repay them. A node's number here
     * takes the place of its lowest_index. */
    struct box *envelopes;
    int32_t envelope_count;
    int64_t slender_work, work;
    struct pairs pairs;
};

static int read_keys(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct box_tree *tree = context;
    for (int64_t i = begin; i < end; i++) {
        int64_t row = tree->task->members[i];
        struct box box = box_at(tree->task->boxes, tree->task->layout, row);
        struct bounds bounds = bounds_of(&box);
        double *key = tree->keys + i * AXES;
        key[X_LOW] = bounds.x_low;
        key[Y_LOW] = bounds.y_low;
        key[X_HIGH] = bounds.x_high;
        key[Y_HIGH] = bounds.y_high;
        key[SIZE] = lesser(2 * sqrt(box.half_length) * sqrt(box.half_width), DBL_MAX);
        key[SLANT] = (box.half_length - box.half_width) * box.cos * box.sin;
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
        int32_t row = task->members[tree->forest.indices[i]];
        tree->boxes[i] = box_at(task->boxes, task->layout, row);
        tree->places[row] = (struct place){(int32_t)i, (int32_t)group};
    }
    return O3L_OK;
}

static int build_trees(o3l_call *call, struct box_tree *tree)
{
    _Static_assert(AXES * sizeof(double) <= sizeof(struct box), "the keys borrow the boxes' room");
    const struct suppression *task = tree->task;
    int64_t count = task->boxes->shape[0];
    if (!(tree->boxes = o3l_scratch(call, count, sizeof(struct box))) ||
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

static int make_envelopes(o3l_call *call, struct box_tree *tree)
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

static void remove_overlapping(struct box_tree *tree)
{
    struct pairs *pairs = &tree->pairs;
    double *sizes = forest_column(&tree->forest, SIZE);
    bool as_f32 = tree->task->boxes->dtype == O3L_F32; /* to agree with the IoU that users see */
    VARIANT(clip_pairs)(pairs);
    for (int64_t i = 0; i < pairs->count; i++)
        if ((as_f32 ? (float)pairs->ious[i] : pairs->ious[i]) > tree->task->threshold)
            sizes[pairs->in_b[i]] = REMOVED;
    pairs->count = 0;
}

/* A kept box, and what it asks of those that it might suppress. */
struct kept {
    struct bounds bounds;
    int32_t position;
    double size;
    double ratio; /* a little under the root of the threshold */
};

ALWAYS_INLINE bool may_suppress(const struct kept *kept, const struct node *node)
{
    const double *low = node->box, *high = node->box + AXES;
    double x = lesser(kept->bounds.x_high, high[X_HIGH]) - greater(kept->bounds.x_low, low[X_LOW]);
    double y = lesser(kept->bounds.y_high, high[Y_HIGH]) - greater(kept->bounds.y_low, low[Y_LOW]);
    double needed = kept->ratio * greater(kept->size, low[SIZE]);
    return (lesser(x, y) >= 0) & (x * y + DBL_MIN >= needed * needed) &
           (lesser(kept->size, high[SIZE]) >= needed);
}

ALWAYS_INLINE void scan_leaf(struct box_tree *tree, const struct kept *kept, struct node *leaf)
{
    const struct forest *forest = &tree->forest;
    lane_set remaining = 0;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end; i += LANES) {
        vec x = minimum(splat(kept->bounds.x_high), load(forest_column(forest, X_HIGH) + i)) -
                maximum(splat(kept->bounds.x_low), load(forest_column(forest, X_LOW) + i));
        vec y = minimum(splat(kept->bounds.y_high), load(forest_column(forest, Y_HIGH) + i)) -
                maximum(splat(kept->bounds.y_low), load(forest_column(forest, Y_LOW) + i));
        vec sizes = load(forest_column(forest, SIZE) + i);
        vec needed = kept->ratio * maximum(splat(kept->size), sizes);
        ivec near = (minimum(x, y) >= 0) & (x * y + DBL_MIN >= needed * needed) &
                    (minimum(splat(kept->size), sizes) >= needed);
        remaining |= lanes_at_most(splat(0), sizes) & lanes_below(end - i);
        if (add_pairs(&tree->pairs, kept->position, i, lanes_of(near) & lanes_below(end - i)))
            remove_overlapping(tree);
    }
    if (!remaining)
        leaf->box[AXES + SIZE] = REMOVED;
}

static int keep(o3l_call *call, struct box_tree *tree, struct place place)
{
    const struct forest *forest = &tree->forest;
    double *key = forest->columns + place.position;
    struct kept kept = {{key[X_LOW * forest->stride], key[Y_LOW * forest->stride],
                         key[X_HIGH * forest->stride], key[Y_HIGH * forest->stride]},
                        place.position,
                        key[SIZE * forest->stride],
                        0.9999 * sqrt(tree->task->threshold)};
    key[SIZE * forest->stride] = REMOVED;
    bool is_slender = (kept.bounds.x_high - kept.bounds.x_low) / kept.size *
                          ((kept.bounds.y_high - kept.bounds.y_low) / kept.size) >
                      SLENDER;
    if (is_slender && !tree->envelopes && tree->slender_work > 4 * tree->task->boxes->shape[0] &&
        make_envelopes(call, tree) != O3L_OK)
        return O3L_FAILED;
    struct box box = lengthwise(tree->boxes[place.position]);
    double needed_area = kept.ratio * kept.size * (kept.ratio * kept.size);

    struct node *stack[TREE_MAX_DEPTH + 2], **top = stack;
    *top++ = forest_root(forest, place.group);
    while (top > stack) {
        struct node *node = *--top;
        if (is_slender && tree->envelopes &&
            !may_share(&box, &tree->envelopes[node->lowest_index], needed_area))
            continue;
        if (node->children) {
            struct node *first = node->children, *second = second_child(node, AXES);
            node->box[AXES + SIZE] = greater(first->box[AXES + SIZE], second->box[AXES + SIZE]);
            *top = first;
            top += may_suppress(&kept, first);
            *top = second;
            top += may_suppress(&kept, second);
            continue;
        }
        scan_leaf(tree, &kept, node);
        tree->slender_work += is_slender ? node->count : 0;
        if (o3l_poll_after(call, &tree->work, node->count) != O3L_OK)
            return O3L_FAILED;
    }
    remove_overlapping(tree);
    return O3L_OK;
}

/* The order of the scores jumps all over the tree. */
ALWAYS_INLINE void prefetch_box(const struct box_tree *tree, int32_t row)
{
    int32_t position = tree->places[row].position;
    if (position == NOT_IN_TREE)
        return;
    __builtin_prefetch(&tree->boxes[position]);
    UNROLLED_FOR (int axis = 0; axis <= SIZE; axis++)
        __builtin_prefetch(forest_column(&tree->forest, axis) + position);
}

int VARIANT(suppress)(o3l_call *call, const struct suppression *task, int64_t *kept_count)
{
    struct box_tree tree = {.task = task};
    if (build_trees(call, &tree) != O3L_OK)
        return O3L_FAILED;
    tree.pairs.a = tree.pairs.b = tree.boxes;
    const double *sizes = forest_column(&tree.forest, SIZE);
    int64_t count = task->boxes->shape[0], kept = 0;
    for (int64_t rank = 0; rank < count && kept < task->most_kept; rank++) {
        if ((rank + 1) % BOXES_PER_TASK == 0 && o3l_progress(call, rank, count) != O3L_OK)
            return O3L_FAILED;
        if (rank + LOOK_AHEAD < count)
            prefetch_box(&tree, task->ranking[rank + LOOK_AHEAD]);
        struct place place = tree.places[task->ranking[rank]];
        if (place.position != NOT_IN_TREE && sizes[place.position] == REMOVED)
            continue;
        task->kept[kept++] = task->ranking[rank];
        if (place.position != NOT_IN_TREE && keep(call, &tree, place) != O3L_OK)
            return O3L_FAILED;
    }
    *kept_count = kept;
    return O3L_OK;
}
#endif
