/* Blocks: the finer order of a three-dimensional tree. Each leaf, of up to 128 points, is halved by
 * rank down to blocks of 8 close points, of which only the last may be short. A block has no node.
 * Its box lies in columns beside those of its leaf's other blocks, so one vector tests many.
 *
 * Indices then ascend within a block, and no longer within a leaf. */
#ifndef BLOCKS_H
#define BLOCKS_H

#include "core/integers.h"
#include "distance.h"

enum { BLOCK_POINTS = 8, LEAF_BLOCKS = 16, BLOCKED_LEAF_SIZE = LEAF_BLOCKS * BLOCK_POINTS };

/* Of one leaf. The rows are those of a node's box. */
struct block_boxes {
    real rows[2 * DIMS][LEAF_BLOCKS];
};

/* Sets the forest's leaf_count and the number of each leaf. */
void VARIANT(number_leaves)(struct forest *forest);

/* For numbered leaves of up to BLOCKED_LEAF_SIZE. The boxes go to scratch memory, and so do the
 * reordered columns, unless `in_place`. The nodes do not change. */
int VARIANT(arrange_blocks)(o3l_call *call, struct forest *forest, bool in_place);

ALWAYS_INLINE int blocks_of(const struct node *leaf)
{
    return (int)(((uint32_t)leaf->count + BLOCK_POINTS - 1) / BLOCK_POINTS);
}

ALWAYS_INLINE struct span block_of(const struct node *leaf, int block)
{
    int32_t skipped = block * BLOCK_POINTS;
    return (struct span){leaf->begin + skipped,
                         (int32_t)smaller(leaf->count - skipped, BLOCK_POINTS)};
}

/* To the nearest place in one of the boxes that lie in columns, `stride` apart. */
ALWAYS_INLINE vec distance_to_column(enum metric metric, struct vec3 p, const real *column,
                                     int64_t stride)
{
    real box[2 * DIMS];
    UNROLLED_FOR (int row = 0; row < 2 * DIMS; row++)
        box[row] = column[row * stride];
    return box_distance(metric, p, box);
}

/* A bit for each block of the leaf that some query reaches. */
ALWAYS_INLINE unsigned blocks_in_reach(const struct forest *forest, const struct node *leaf,
                                       const struct vec3 *queries, const vec *limits, int vectors,
                                       enum metric metric)
{
    const real *boxes = forest->block_boxes[leaf->leaf_number].rows[0];
    unsigned blocks = 0;
    for (int block = 0, count = blocks_of(leaf); block < count; block++) {
        lane_set near = 0;
        for (int v = 0; v < vectors; v++)
            near |= lanes_at_most(
                distance_to_column(metric, queries[v], boxes + block, LEAF_BLOCKS), limits[v]);
        blocks |= (unsigned)(near != 0) << block;
    }
    return blocks;
}

/* A block's x. Those of a short one are copied to `spare` and filled up with NaN, so that no point
 * past its end is near anything. */
ALWAYS_INLINE const real *block_x(const struct forest *forest, struct span block,
                                  real spare[MOST_LANES])
{
    static const lane_int beyond[BLOCK_POINTS + MOST_LANES] = {
        [BLOCK_POINTS] = -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    const real *choices[] = {spare, forest->columns + block.begin};
    UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i += LANES)
        store(spare + i, (vec)((ivec)load(choices[1] + i) |
                               (ivec)load(beyond + BLOCK_POINTS - block.count + i)));
    return choices[(uint32_t)block.count / BLOCK_POINTS];
}

ALWAYS_INLINE struct vec3 block_point(const struct forest *forest, struct span block, const real *x,
                                      int i)
{
    const real *y = forest->columns + forest->stride + block.begin;
    return (struct vec3){splat(x[i]), splat(y[i]), splat(y[forest->stride + i])};
}

#endif
