/* Work on a tree's own points, leaf by leaf, in any dimension from three. For *.simd.c files.
 * All distances are squared, and summed axis by axis, so a box bounds its points exactly. */
#ifndef LEAVES_H
#define LEAVES_H

#include "core/neighbors/trees.h"

typedef uint32_t leaf_set; /* one bit for each point of a leaf */
_Static_assert(LEAF_SIZE <= 32, "a leaf_set has a bit for each point");

/* Calls `function` with the number of axes as its last argument, a constant if that is three. */
#define WITH_DIMS(forest, function, ...)                                                           \
    ((forest)->dims == DIMS ? function(__VA_ARGS__, DIMS) : function(__VA_ARGS__, (forest)->dims))

/* The nodes from the root, at 0, down to a leaf. */
struct path {
    const struct node *nodes[TREE_MAX_DEPTH + 1];
    int depth;
    int64_t end; /* of the leaf */
};

ALWAYS_INLINE const struct node *sibling_at(const struct path *path, int depth, int64_t dims)
{
    const struct node *parent = path->nodes[depth - 1];
    return path->nodes[depth] == parent->children ? second_child(parent, dims) : parent->children;
}

/* Moves a path, which starts as the root alone, to the next leaf that begins in the run, and
 * returns it, or NULL after the last. */
ALWAYS_INLINE const struct node *next_leaf(struct path *path, struct run run, int64_t dims)
{
    for (int64_t position = larger(path->end, run.begin); position < run.end;
         position = path->end) {
        const struct node *node = path->nodes[path->depth];
        while (path->depth && position >= node->begin + node->count)
            node = path->nodes[--path->depth];
        while (node->children) {
            const struct node *second = second_child(node, dims);
            node = path->nodes[++path->depth] = position < second->begin ? node->children : second;
        }
        path->end = node->begin + node->count;
        if (node->begin == position)
            return node;
    }
    return NULL;
}

ALWAYS_INLINE leaf_set whole_leaf(const struct node *leaf)
{
    return (leaf_set)(((uint64_t)1 << leaf->count) - 1);
}

/* From the points at `first` and after, one in each lane, to the point at `position`. */
ALWAYS_INLINE vec lanes_to_point(const struct forest *forest, int64_t first, int64_t position,
                                 int64_t dims)
{
    vec apart = load(forest->columns + first) - forest->columns[position], sum = apart * apart;
    for (int64_t axis = 1; axis < dims; axis++) {
        apart = load(forest_column(forest, axis) + first) - forest_column(forest, axis)[position];
        sum += apart * apart;
    }
    return sum;
}

ALWAYS_INLINE vec lanes_to_box(const struct forest *forest, int64_t first, const real *box,
                               int64_t dims)
{
    vec apart = gap(load(forest->columns + first), box[0], box[dims]), sum = apart * apart;
    for (int64_t axis = 1; axis < dims; axis++) {
        apart = gap(load(forest_column(forest, axis) + first), box[axis], box[dims + axis]);
        sum += apart * apart;
    }
    return sum;
}

ALWAYS_INLINE vec lanes_to_far_corner(const struct forest *forest, int64_t first, const real *box,
                                      int64_t dims)
{
    vec sum = splat(0);
    for (int64_t axis = 0; axis < dims; axis++) {
        vec at = load(forest_column(forest, axis) + first);
        vec apart = maximum(at - box[axis], box[dims + axis] - at);
        sum += apart * apart;
    }
    return sum;
}

#endif
