/* The top levels of large trees, where a single node is enough work for all threads. */
#ifndef TOP_H
#define TOP_H

#include "split.h"

struct subtrees {
    struct open_node *nodes;
    int64_t count;
};

/* Loads the items of more than `subtree_size` points, and splits them into nodes of about that size
 * at most, which it lists in scratch memory. */
int VARIANT(build_top)(o3l_call *call, struct forest *forest, struct cloud cloud,
                       int64_t subtree_size, struct subtrees *subtrees);

#endif
