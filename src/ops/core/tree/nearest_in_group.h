/* The k nearest points of a group of close queries, among the blocks of a tree. */
#ifndef NEAREST_IN_GROUP_H
#define NEAREST_IN_GROUP_H

#include "near_blocks.h"
#include "nearest.h"

/* It serves one group after another, and each learns from the last how far it must look. */
struct group_search {
    struct shared_list shared; /* The caller starts each leaf of queries. */
    real guess;
    struct rough_lists *lists;
};

/* The forest has blocks. It takes scratch memory. */
int VARIANT(start_group_search)(struct group_search *search, const struct nearest *nearest);

/* Writes what nearest_in_packet does. Gives the lanes that it has left undone because too many
 * blocks lie near them. Their limits may have become tighter. */
lane_set VARIANT(nearest_in_group)(struct group_search *search, const struct nearest *nearest,
                                   struct group *group, vec *distances, ivec *indices);

#endif
