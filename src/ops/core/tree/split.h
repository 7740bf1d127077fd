/* The work on one node of a tree, or on a part of one. */
#ifndef SPLIT_H
#define SPLIT_H

#include "tree.h"

enum split_rule {
    AT_MIDDLE, /* of the widest axis: cheap, and gives well-shaped boxes */
    AT_MEDIAN, /* of a sample along that axis, for skewed data */
    IN_HALVES  /* by position: bounds the depth whatever the data */
};

enum { MEDIAN_SAMPLES = 15, HALVING_DEPTH = TREE_MAX_DEPTH - 32 };

/* A node that is yet to be split. */
struct open_node {
    struct node *node;
    int depth;
    int unbalanced; /* How many splits in a row cut off under a sixteenth. */
};

/* Points at or below the pivot go left. */
struct cut {
    enum split_rule rule;
    int64_t axis;
    real pivot;
    bool is_pile;
};

/* The place in a node of one of the MEDIAN_SAMPLES. */
ALWAYS_INLINE int64_t sample_place(const struct node *node, int64_t sample)
{
    return (2 * sample + 1) * node->count / (2 * (int64_t)MEDIAN_SAMPLES);
}

/* Neither side is ever empty. */
ALWAYS_INLINE void set_pivot(struct cut *cut, const struct node *node, int64_t dims, real pivot)
{
    real low = node->box[cut->axis], high = node->box[dims + cut->axis];
    cut->pivot = pivot >= high ? next_real(high, low) : pivot < low ? low : pivot;
}

/* For AT_MEDIAN, the caller then sets the pivot to the median of its samples. */
ALWAYS_INLINE struct cut choose_cut(struct open_node open, int64_t dims)
{
    const real *low = open.node->box, *high = low + dims;
    struct cut cut = {0};
    real widest = high[0] - low[0];
    for (int64_t axis = 1; axis < dims; axis++) {
        real width = high[axis] - low[axis];
        cut.axis = width > widest ? axis : cut.axis;
        widest = width > widest ? width : widest;
    }
    cut.is_pile = !(widest > 0);
    cut.rule = cut.is_pile || open.depth >= HALVING_DEPTH ? IN_HALVES
               : open.unbalanced >= 3                     ? AT_MEDIAN
                                                          : AT_MIDDLE;
    if (cut.rule == AT_MIDDLE)
        set_pivot(&cut, open.node, dims, low[cut.axis] / 2 + high[cut.axis] / 2);
    return cut;
}

/* For a child whose count is set. After a median, one more unbalanced split takes it again. */
ALWAYS_INLINE struct open_node open_child(struct open_node parent, struct node *child)
{
    int32_t count = parent.node->count;
    int unbalanced = child->count >= count - count / 16 ? parent.unbalanced + 1
                     : parent.unbalanced >= 3           ? 2
                                                        : 0;
    return (struct open_node){child, parent.depth + 1, unbalanced};
}

real VARIANT(median_of)(real samples[MEDIAN_SAMPLES]);

/* Sets the box and the lowest index of a node whose run is set and not empty. */
int VARIANT(node_fit)(o3l_call *call, const struct forest *forest, struct node *node);

/* A stable partition in place, which gives the size of the left side. */
int VARIANT(partition_span)(o3l_call *call, const struct forest *forest, struct span span,
                            struct cut cut, int64_t *left_count);

#endif
