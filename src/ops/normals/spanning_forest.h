/* A minimum spanning forest of a graph whose edges say whether their ends differ in sign. */
#ifndef SPANNING_FOREST_H
#define SPANNING_FOREST_H

#include <open3dlike/op.h>
#include <stdatomic.h>

struct edge {
    uint32_t ends[2];
    uint32_t weight; /* The lowest bit is no part of it, but is set if the signs differ. */
    uint32_t tag;    /* the caller's */
};

struct edge_list {
    struct edge *edges;
    int64_t count;
};

#define NO_TAG UINT32_MAX

struct graph {
    int64_t vertex_count, list_count;
    struct edge_list *lists; /* One task takes each. They are used up. */

    /* Room for each vertex, for the results. A link is twice the root of the vertex's tree, plus 1
     * if their signs differ. The tags, if wanted, are those of the forest's edges, and NO_TAG. */
    _Atomic uint32_t *links;
    uint32_t *tags;
};

/* The result depends on the order of the edges only among equal weights. */
int find_spanning_forest(o3l_call *call, const struct graph *graph);

#endif
