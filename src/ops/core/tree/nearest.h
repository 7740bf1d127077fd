/* The k nearest points in a tree of three or more dimensions, by distance and then by index. */
#ifndef NEAREST_H
#define NEAREST_H

#include "wide.h"

/* Above this, keeping sorted lists costs more than selecting from a heap of candidates. */
enum { MOST_K_IN_LANES = 128 };

struct nearest {
    vec limits; /* No point is needed that is further from a lane's query. */
    vec *axes;  /* In more than three dimensions, these are the queries. */
    o3l_call *call;
    const struct forest *forest;
    const struct node *root;
    enum metric metric; /* L1 or L2 */
    int64_t k;          /* From 1 to the root's count. */
    int64_t work;       /* for o3l_poll_after; starts at 0 */
};

ALWAYS_INLINE struct wide_queries wide_queries_of(const struct nearest *nearest)
{
    return (struct wide_queries){nearest->axes, nearest->forest->dims, nearest->metric};
}

/* For one query in each of the given lanes, with k up to MOST_K_IN_LANES. Any queries will do,
 * but close ones share their work. Writes k vectors of each kind, nearest first. What is
 * past a lane's limit there means nothing. */
int VARIANT(nearest_in_lanes)(struct nearest *nearest, struct vec3 queries, lane_set lanes,
                              vec *distances, ivec *indices);

/* Room for the candidates of one query with any k. It serves one query after another. */
struct candidates {
    int64_t count, capacity;
    real *distances;
    lane_int *indices;
    struct neighbor *sorted, *spare;
    int32_t *buckets;
};

int VARIANT(candidates_allocate)(o3l_call *call, struct candidates *candidates, int64_t k);
/* Keeps the k nearest of one or more candidates, in order. */
int VARIANT(keep_nearest)(struct nearest *nearest, struct candidates *candidates);
/* For one query, given in all lanes. Leaves the k nearest within its limit in `candidates`, nearest
 * first. */
int VARIANT(nearest_of_one)(struct nearest *nearest, struct vec3 query,
                            struct candidates *candidates);

#endif
