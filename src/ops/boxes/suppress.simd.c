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
    struct box *boxes;  /* in the order of the tree */
    double ratio;       /* a little under the root of the threshold */
    double *keys;       /* the points of the tree, row by row, until it is built */
    struct turn *turns; /* of each member */
    struct forest forest;
    struct place *places; /* of each row */
    /* Of each node, once slender boxes have done enough work to repay them. A node's number here
     * takes the place of its lowest_index. */
    struct box *envelopes;
    int32_t envelope_count;
    int64_t slender_work, work;
    struct pairs pairs;
};

static bool is_slender(const struct bounds *bounds, double size)
{
    return (bounds->x_high - bounds->x_low) * (bounds->y_high - bounds->y_low) >
           SLENDER * size * size;
}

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

static int build_trees(o3l_call *call, struct box_tree *tree)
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
    struct bounds core; /* Their bounds must reach this far in. It may be inside out. */
    double size, least_size, most_size;
    int32_t position;
    bool is_slender;
};

ALWAYS_INLINE struct kept kept_at(const struct box_tree *tree, int32_t position)
{
    const double *key = tree->forest.columns + position;
    int64_t stride = tree->forest.stride;
    struct bounds own = {key[X_LOW * stride], key[Y_LOW * stride], key[X_HIGH * stride],
                         key[Y_HIGH * stride]};
    double size = key[SIZE * stride], least = tree->ratio * size;
    double x = least * (least / (own.y_high - own.y_low));
    double y = least * (least / (own.x_high - own.x_low));
    return (struct kept){.bounds = own,
                         .core = {own.x_low + x, own.y_low + y, own.x_high - x, own.y_high - y},
                         .size = size,
                         .least_size = least,
                         .most_size = size / tree->ratio,
                         .position = position,
                         .is_slender = is_slender(&own, size)};
}

ALWAYS_INLINE bool may_suppress(const struct kept *kept, const struct node *node)
{
    const double *low = node->box, *high = node->box + AXES;
    return (low[X_LOW] <= kept->core.x_high) & (high[X_HIGH] >= kept->core.x_low) &
           (low[Y_LOW] <= kept->core.y_high) & (high[Y_HIGH] >= kept->core.y_low) &
           (low[SIZE] <= kept->most_size) & (high[SIZE] >= kept->least_size);
}

ALWAYS_INLINE void scan_leaf(struct box_tree *tree, struct kept kept, struct node *leaf)
{
    const double *keys = tree->forest.columns;
    int64_t stride = tree->forest.stride;
    vec ratio = splat(tree->ratio);
    lane_set remaining = 0;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end; i += LANES) {
        vec x = minimum(splat(kept.bounds.x_high), load(keys + X_HIGH * stride + i)) -
                maximum(splat(kept.bounds.x_low), load(keys + X_LOW * stride + i));
        vec y = minimum(splat(kept.bounds.y_high), load(keys + Y_HIGH * stride + i)) -
                maximum(splat(kept.bounds.y_low), load(keys + Y_LOW * stride + i));
        vec sizes = load(keys + SIZE * stride + i);
        vec needed = ratio * maximum(splat(kept.size), sizes);
        lane_set lanes = lanes_below(end - i) & lanes_at_most(splat(0), sizes);
        remaining |= lanes;
        lanes &= lanes_at_most(splat(0), minimum(x, y)) &
                 lanes_at_most(needed * needed, x * y + DBL_MIN) &
                 lanes_at_most(needed, minimum(splat(kept.size), sizes));
        if (add_pairs(&tree->pairs, kept.position, i, lanes))
            remove_overlapping(tree);
    }
    if (!remaining)
        leaf->box[AXES + SIZE] = REMOVED;
}

static int keep(o3l_call *call, struct box_tree *tree, struct place place)
{
    const struct forest *forest = &tree->forest;
    struct kept kept = kept_at(tree, place.position);
    forest_column(forest, SIZE)[place.position] = REMOVED;
    if (kept.is_slender && !tree->envelopes &&
        tree->slender_work > 4 * tree->task->boxes->shape[0] &&
        make_envelopes(call, tree) != O3L_OK)
        return O3L_FAILED;
    const struct box *box = &tree->boxes[place.position];
    bool by_envelopes = kept.is_slender && tree->envelopes;
    struct box own = by_envelopes ? lengthwise(*box) : (struct box){0};
    double needed_area = kept.least_size * kept.least_size;

    struct node *stack[TREE_MAX_DEPTH + 2], **top = stack;
    *top++ = forest_root(forest, place.group);
    while (top > stack) {
        struct node *node = *--top;
        if (by_envelopes && !may_share(&own, &tree->envelopes[node->lowest_index], needed_area))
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
        scan_leaf(tree, kept, node);
        tree->slender_work += kept.is_slender ? node->count : 0;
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
    struct box_tree tree = {.task = task, .ratio = 0.9999 * sqrt(task->threshold)};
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
