/* The polygon clipper. For the f64 variants of *.simd.c files. */
#ifndef CLIP_H
#define CLIP_H

#include "box.h"
#include "core/simd/simd.h"

enum { PAIRS_AT_ONCE = 256, PAIR_ROOM = PAIRS_AT_ONCE + 2 * LANES };

/* Pairs of boxes, by their places in two arrays. */
struct pairs {
    const struct box *a, *b;
    bool with_height;
    int64_t count;
    int64_t in_a[PAIR_ROOM], in_b[PAIR_ROOM];
    double ious[PAIR_ROOM];
};

/* Adds the pairs of box `a` with the chosen ones from `first_b` on. True if it is time to clip. */
ALWAYS_INLINE bool add_pairs(struct pairs *pairs, int64_t a, int64_t first_b, lane_set chosen)
{
    store(pairs->in_a + pairs->count, (vec)splat_int((lane_int)a));
    store_packed(pairs->in_b + pairs->count, (vec)(lane_numbers() + (lane_int)first_b), chosen);
    return (pairs->count += lane_count(chosen)) >= PAIRS_AT_ONCE;
}

/* Sets the IoU of each pair. */
void VARIANT(clip_pairs)(struct pairs *pairs);

/* The same, and its derivatives by the box of `b`, in the order of the DETECTOR layout's columns.
 */
enum { SLOPE_COUNT = 7 };
void VARIANT(differentiate_pairs)(struct pairs *pairs, double slopes[SLOPE_COUNT][PAIR_ROOM]);

#endif
