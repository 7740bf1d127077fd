/* The work on one node of a tree. */
#ifndef SPLIT_H
#define SPLIT_H

#include "tree.h"

enum split_rule {
    AT_MIDDLE, /* of the widest axis: cheap, and gives well-shaped boxes */
    AT_MEDIAN, /* of a sample along that axis, for skewed data */
    IN_HALVES  /* by position: bounds the depth whatever the data */
};

/* Sets the box and the lowest index of a node whose run is set and not empty. */
void VARIANT(node_fit)(const struct forest *forest, struct node *node);

/* Shares the points of a node, more than TREE_MIN_LEAF_SIZE, between its two blank children. */
int VARIANT(node_split)(o3l_call *call, const struct forest *forest, struct node *node,
                        enum split_rule rule);

#endif
