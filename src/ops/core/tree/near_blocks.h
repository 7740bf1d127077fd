/* The blocks of a three-dimensional tree that lie near some queries. The tree is walked once for a
 * whole leaf of queries, into a flat list. Each group of them, a block or two, then filters that
 * list by vectors, with no branch to mispredict. */
#ifndef NEAR_BLOCKS_H
#define NEAR_BLOCKS_H

#include "blocks.h"

/* A group is a block, or as many as fill a vector with 32 bits for each query. */
enum {
    GROUP_SIZE = VEC_BYTES / 4 < BLOCK_POINTS ? BLOCK_POINTS : VEC_BYTES / 4,
    GROUP_VECTORS = GROUP_SIZE / LANES
};

/* Close queries, one in each lane. */
struct group {
    struct vec3 queries[GROUP_VECTORS];
    vec limits[GROUP_VECTORS]; /* The greatest distance that counts; negative in an idle lane. */
    real box[2 * DIMS + 1];    /* of the other lanes, as a node has it */
    real widest_limit;
};

/* For a group whose limits are set, with some lane that is not idle. */
ALWAYS_INLINE void load_group(struct group *group, const struct forest *queries, int64_t first,
                              lane_set lanes)
{
    vec low[DIMS], high[DIMS], widest = splat(-1);
    UNROLLED_FOR (int64_t v = 0; v < GROUP_VECTORS; v++) {
        ivec is_used = mask_of(lanes >> v * LANES & ALL_LANES);
        group->queries[v] = load_positions(queries, first + v * LANES);
        group->limits[v] = choose(is_used, group->limits[v], splat(-1));
        widest = maximum(group->limits[v], widest);
        UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
            const real *column = forest_column(queries, axis) + first;
            vec values =
                choose(is_used, load(column + v * LANES), splat(column[__builtin_ctz(lanes)]));
            low[axis] = v ? minimum(low[axis], values) : values;
            high[axis] = v ? maximum(high[axis], values) : values;
        }
    }
    UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
        group->box[axis] = lowest(low[axis]);
        group->box[DIMS + axis] = highest(high[axis]);
    }
    group->box[DIMS + DIMS] = 0;
    group->widest_limit = highest(widest);
}

enum { LISTED_BLOCKS = 512, LIST_ROOM = LISTED_BLOCKS + LEAF_BLOCKS + MOST_LANES };

/* In the order of the tree. A leaf without blocks is cut into some that all have its box. */
struct block_list {
    _Alignas(64) real boxes[2 * DIMS][LIST_ROOM];
    lane_int begins[LIST_ROOM], sizes[LIST_ROOM];
    int count;
};

/* How far a box lies past each of a vector of others, and how far short of it, along each axis. */
struct box_gaps {
    struct vec3 past, short_of;
};

ALWAYS_INLINE struct box_gaps gaps_to_columns(const real *box, const real *columns, int64_t stride)
{
    const real *highs = columns + DIMS * stride;
    return (struct box_gaps){
        {box[0] - load(highs), box[1] - load(highs + stride), box[2] - load(highs + 2 * stride)},
        {load(columns) - box[3], load(columns + stride) - box[4],
         load(columns + 2 * stride) - box[5]}};
}

/* Between the nearest places. */
ALWAYS_INLINE vec least_distances(enum metric metric, struct box_gaps g)
{
    return length(metric, maximum(maximum(g.past.x, g.short_of.x), splat(0)),
                  maximum(maximum(g.past.y, g.short_of.y), splat(0)),
                  maximum(maximum(g.past.z, g.short_of.z), splat(0)));
}

/* Between the furthest corners. */
ALWAYS_INLINE vec greatest_distances(enum metric metric, struct box_gaps g)
{
    return length(metric, minimum(g.past.x, g.short_of.x), minimum(g.past.y, g.short_of.y),
                  minimum(g.past.z, g.short_of.z));
}

struct block_walk {
    const struct forest *forest;
    enum metric metric;
    const real *box; /* Blocks within the limit of this box are listed. */
    real limit;

    /* If given, each query has its say too. That pays where the box is mostly empty. */
    const struct group *group;
    bool drop_coincident;
    /* With a group: a node that a query takes whole may be added to its count here, and skipped. */
    int64_t *counts;

    int height;
    int32_t listed_points; /* of the top node, if it is a leaf without blocks */
    const struct node *stack[TREE_MAX_DEPTH + 2];
};

ALWAYS_INLINE void start_walk(struct block_walk *walk, const struct node *root, const real *box,
                              real limit, const struct group *group)
{
    walk->box = box;
    walk->limit = limit;
    walk->group = group;
    walk->stack[0] = root;
    walk->height = 1;
    walk->listed_points = 0;
}

/* Replaces the list by the next blocks, about `most` at most, after a bounded amount of work. The
 * walk has ended when its height is 0. */
void VARIANT(list_blocks)(struct block_walk *walk, struct block_list *list, int most);

/* A list that the groups of one leaf of queries share. */
struct shared_list {
    struct block_list list;
    struct block_walk walk;
    const struct node *root, *query_leaf;
    real limit;        /* It has all blocks so near the leaf. Negative if it has none of them. */
    real failed_limit; /* From here on they are too many. */
};

ALWAYS_INLINE void start_leaf(struct shared_list *shared, const struct node *query_leaf)
{
    shared->query_leaf = query_leaf;
    shared->limit = -1;
    shared->failed_limit = NAN;
}

/* Makes it hold all blocks within `needed` of the leaf, and tells whether that worked. If the tree
 * must be walked, it takes those within `wanted`, which is no less. */
ALWAYS_INLINE bool share_blocks(struct shared_list *shared, real needed, real wanted, int most)
{
    if (needed <= shared->limit)
        return true;
    shared->limit = -1;
    if (wanted >= shared->failed_limit)
        return false;
    start_walk(&shared->walk, shared->root, shared->query_leaf->box, wanted, NULL);
    VARIANT(list_blocks)(&shared->walk, &shared->list, most);
    *(shared->walk.height ? &shared->failed_limit : &shared->limit) = wanted;
    return !shared->walk.height;
}

/* The leaf that holds a position. */
ALWAYS_INLINE const struct node *leaf_at(const struct node *node, int64_t position)
{
    while (node->children) {
        const struct node *second = second_child(node, DIMS);
        node = position < second->begin ? node->children : second;
    }
    return node;
}

#endif
