/* Work on a plain tree's own points, leaf by leaf, in any dimension from three. For *.simd.c files.
 */
#ifndef LEAVES_H
#define LEAVES_H

#include "core/neighbors/trees.h"
#include "core/tree/wide.h"

typedef uint32_t leaf_set; /* one bit for each point of a leaf */
_Static_assert(LEAF_SIZE <= 32, "a leaf_set has a bit for each point");

/* Calls `function` with the number of axes and the metric as its last arguments. They are constants
 * in the common cases. */
#define WITH_SPACE(forest, metric, function, ...)                                                  \
    ((metric) != L2           ? function(__VA_ARGS__, (forest)->dims, metric)                      \
     : (forest)->dims == DIMS ? function(__VA_ARGS__, DIMS, L2)                                    \
                              : function(__VA_ARGS__, (forest)->dims, L2))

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

/* The points at `first` and after, one in each lane. */
ALWAYS_INLINE struct wide_queries lanes_from(const struct forest *forest, int64_t first,
                                             int64_t dims, enum metric metric)
{
    return (struct wide_queries){forest->columns + first, forest->stride, dims, metric};
}

#endif
