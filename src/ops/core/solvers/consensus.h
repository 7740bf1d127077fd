/* RANSAC and least squares, for a plane through points or a motion between matched points. Both
 * come from three rows, and are refitted from the same sums. All arithmetic is in doubles, so the
 * kernels have only f64 variants. */
#ifndef CONSENSUS_H
#define CONSENSUS_H

#include <stdbool.h>

#include "core/simd/variants.h"
#include "geometry.h"

/* A plane is the first row of the motion: its residual is the x of a moved point. */
struct model {
    struct motion motion;
    struct xyz from, to; /* A place among its inliers, on each side. */
    /* Set if the inliers of a motion stretch so far along this axis of `to`, that their sums hardly
     * show the turn about it. Otherwise it is zero. */
    struct xyz long_axis;
};

struct consensus {
    const o3l_array *from, *to; /* `to` is NULL for a plane. */
    double threshold;           /* Infinity fits all finite rows. */
    int64_t iterations;
    uint64_t seed;
    struct xyz axis;   /* A plane's normal is admitted if its product with this is */
    double min_cosine; /* at least this, in size. */

    bool *inliers; /* These are the results. */
    struct model model;
    bool has_model;
};

/* Over the inliers of a model and relative to its places. For a plane, `to` repeats `from`. */
struct moments {
    double count;
    struct xyz from, to;
    struct matrix3 products; /* to times the transpose of from */
};

typedef int consensus_kernel(o3l_call *call, struct consensus *consensus);
consensus_kernel VARIANTS_OF(find_consensus, f64);

#endif
