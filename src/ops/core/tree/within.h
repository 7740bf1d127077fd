/* Finds the parts of a three-dimensional tree that a group of queries must look at in a radius
 * search. Any queries will do, but close ones share their work. */
#ifndef WITHIN_H
#define WITHIN_H

#include "distance.h"

enum { GROUP_SIZE = 32, GROUP_VECTORS = GROUP_SIZE / LANES };

struct group {
    enum metric metric;
    bool ignore_coincident;
    int count; /* Lanes past it must be set too, with a negative limit. */
    struct vec3 queries[GROUP_VECTORS];
    vec limits[GROUP_VECTORS]; /* The greatest distance that counts; negative for none. */
    real widest_limit;
    const real *box; /* of the queries */
};

struct walk {
    const struct node *stack[TREE_MAX_DEPTH + 2];
    int height;
    int64_t points_seen;
    /* If not NULL, a node that a query takes whole may be added to its count here, and skipped. */
    int64_t *counts;
    bool has_counted;
};

ALWAYS_INLINE void walk_start(struct walk *walk, const struct node *root, int64_t *counts)
{
    walk->stack[0] = root;
    walk->height = 1;
    walk->points_seen = 0;
    walk->counts = counts;
    walk->has_counted = false;
}

/* Gives the next spans in the order of the tree, at most `room`, after a bounded amount of work.
 * Call it until the walk's height is 0. */
int VARIANT(walk_next)(struct walk *walk, const struct group *group, struct span *spans, int room);

#endif
