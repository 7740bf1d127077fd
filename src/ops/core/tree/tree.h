/* A kd-tree in any dimension, one for each item of a batch. For *.simd.c files.
 *
 * The points are copied into columns and reordered so that each node holds a run of them. A node
 * is split at the middle of its widest axis, and has the tight box of its points. Splits are
 * stable, so indices ascend within a leaf, and the tree is the same for every CPU level and any
 * number of threads. Points with a NaN or infinite coordinate are left out: their indices follow
 * the run of their root. */
#ifndef TREE_H
#define TREE_H

#include <open3dlike/op.h>

#include "core/simd/simd.h"

enum { TREE_MAX_DEPTH = 96, TREE_MIN_LEAF_SIZE = MOST_LANES };

struct node {
    struct node *children; /* The first of two, or NULL in a leaf. */
    int32_t begin, count;  /* Positions in the columns. A root's count may be 0. */
    int32_t lowest_index;  /* Lets a search skip a node that can only tie. */
    union {
        int32_t split_axis;
        int32_t leaf_number; /* See blocks.h. */
    };
    real box[]; /* The low corner, the high corner, and a zero to fill a load. */
};

/* Positions in the columns. */
struct span {
    int32_t begin, count;
};

struct forest {
    int64_t dims, tree_count;
    int64_t stride;    /* From one column to the next. A vector may be read past any position. */
    real *columns;     /* One for each axis. */
    lane_int *indices; /* Where each point was in the input. */
    char *roots;
    const struct block_boxes *block_boxes; /* One for each leaf, or NULL. See blocks.h. */
    int64_t leaf_count;                    /* if the leaves are numbered */
    bool has_piles; /* Whether any node with children has all its points in one place. */
};

struct cloud {
    const real *points;    /* Row by row; fewer than 2^31. */
    const int64_t *splits; /* tree_count + 1 valid row splits, which nothing changes. */
    int64_t dims, tree_count;
};

/* Builds in scratch memory. Leaves have up to `leaf_size` points, at least TREE_MIN_LEAF_SIZE. */
int VARIANT(forest_build)(o3l_call *call, struct forest *forest, struct cloud cloud,
                          int64_t leaf_size);

/* The same with the columns in given memory, aligned to 64 bytes: dims + 1 times forest_stride. */
int VARIANT(forest_build_in)(o3l_call *call, struct forest *forest, struct cloud cloud,
                             int64_t leaf_size, real *columns);

/* An odd number of cache lines keeps the columns out of each other's cache sets. */
ALWAYS_INLINE int64_t forest_stride(int64_t point_count)
{
    int64_t line = 64 / REAL_BYTES;
    return ((point_count + MOST_LANES + line - 1) / line | 1) * line;
}

ALWAYS_INLINE int64_t node_bytes(int64_t dims)
{
    return ((int64_t)offsetof(struct node, box) + (2 * dims + 1) * REAL_BYTES + 7) / 8 * 8;
}

ALWAYS_INLINE struct node *second_child(const struct node *node, int64_t dims)
{
    return (struct node *)((char *)node->children + node_bytes(dims));
}

ALWAYS_INLINE struct node *forest_root(const struct forest *forest, int64_t tree)
{
    return (struct node *)(forest->roots + tree * node_bytes(forest->dims));
}

ALWAYS_INLINE bool is_single_place(const struct node *node, int64_t dims)
{
    for (int64_t axis = 0; axis < dims; axis++)
        if (node->box[axis] != node->box[dims + axis])
            return false;
    return true;
}

ALWAYS_INLINE real *forest_column(const struct forest *forest, int64_t axis)
{
    return forest->columns + axis * forest->stride;
}

#endif
