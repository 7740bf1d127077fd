/* The k nearest points in a tree of three or more dimensions, by distance and then by index. */
#ifndef NEAREST_H
#define NEAREST_H

#include "candidates.h"
#include "wide.h"

/* Above this, keeping sorted lists costs more than selecting from a heap of candidates. */
enum { MOST_K_IN_LANES = 128 };

/* A point beyond these in a lane, by distance and then index, is of no use to it. */
struct bounds {
    vec distances;
    ivec indices;
};

struct nearest {
    const vec *axes; /* In more than three dimensions, these are the queries. */
    o3l_call *call;
    const struct forest *forest;
    const struct node *root;
    enum metric metric;
    int64_t k; /* From 1 to the root's count. */

    /* Tallies, which start at 0. */
    int64_t work; /* for o3l_poll_after */
    int64_t leaves_seen;
};

ALWAYS_INLINE struct wide_queries wide_queries_of(const struct nearest *nearest)
{
    return queries_in_vectors(nearest->axes, nearest->forest->dims, nearest->metric);
}

/* A walk is mostly mispredicted branches, so narrow vectors share one. In more than three
 * dimensions a packet has only its first vector. */
enum {
    MOST_PACKET_VECTORS = 4,
    PACKET_VECTORS = MOST_LANES / LANES < MOST_PACKET_VECTORS ? MOST_LANES / LANES
                                                              : MOST_PACKET_VECTORS,
    PACKET_SIZE = PACKET_VECTORS * LANES
};

/* Any queries will do, but close ones share their work. */
struct packet {
    struct vec3 queries[PACKET_VECTORS];
    vec limits[PACKET_VECTORS]; /* No point is needed that is further from a lane's query. */
    lane_set lanes;             /* Those that hold a query, through all vectors. */
};

/* With k up to MOST_K_IN_LANES. For each vector of queries in turn, writes k vectors of each kind,
 * nearest first. Past a lane's limit, distances are greater, and indices mean nothing. */
int VARIANT(nearest_in_packet)(struct nearest *nearest, const struct packet *packet, vec *distances,
                               ivec *indices);

/* The part of it for three dimensions and k over 1. */
int VARIANT(several_in_packet)(struct nearest *nearest, const struct packet *packet, vec *distances,
                               ivec *indices);

/* For one query, given in all lanes. Leaves the nearest within its limit in `candidates`, in order.
 * The k is theirs. */
int VARIANT(nearest_of_one)(struct nearest *nearest, struct vec3 query, real limit,
                            struct candidates *candidates);

#endif
