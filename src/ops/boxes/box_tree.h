/* A box is a point in a kd-tree, by its four bounds, its size and its slant, so a node bounds its
 * boxes whatever their sizes. For the f64 variants of *.simd.c files. */
#ifndef BOX_TREE_H
#define BOX_TREE_H

#include "core/tree/tree.h"
#include "suppress.h"

/* SIZE is the root of the area. SLANT parts slender boxes that mirror each other. */
enum { X_LOW, Y_LOW, X_HIGH, Y_HIGH, SIZE, SLANT, AXES };
enum { NOT_IN_TREE = -1 }; /* The position of an empty box. */
enum { SLENDER = 4 };      /* The bounds of a slender box have over so many times its area. */

struct place {
    int32_t position, group;
};

struct box_tree {
    const struct suppression *task;
    struct box *boxes;  /* in the order of the tree */
    double *keys;       /* the points of the tree, row by row, until it is built */
    struct turn *turns; /* of each member */
    struct forest forest;
    struct place *places; /* of each row */
    /* Of each node, or NULL. A node's number here takes the place of its lowest_index. */
    struct box *envelopes;
    int32_t envelope_count;
    int64_t work;
};

static inline bool is_slender(const struct bounds *bounds, double size)
{
    return (bounds->x_high - bounds->x_low) * (bounds->y_high - bounds->y_low) >
           SLENDER * size * size;
}

/* One tree for each group of the task. */
int VARIANT(build_box_trees)(o3l_call *call, struct box_tree *tree);
int VARIANT(make_envelopes)(o3l_call *call, struct box_tree *tree);

#endif
