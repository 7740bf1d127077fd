/* The convex hull of points in a plane. */
#ifndef HULL_H
#define HULL_H

#include "core/simd/variants.h"

struct point2 {
    double x, y;
};

/* Room that a vector may read or write past the points. */
enum { HULL_PADDING = 32 };

struct hull {
    double *x, *y; /* The points, which are overwritten. */
    int64_t count;
    struct point2 first, last; /* Two of them that are extreme along one axis. */
    double tolerance; /* A point that is about this close to an edge may stay outside it. */

    struct point2 *vertices; /* Counter-clockwise, in scratch memory. */
    int64_t vertex_count;
    int64_t *work; /* for o3l_poll_after */
};

typedef int hull_kernel(o3l_call *call, struct hull *hull);
hull_kernel VARIANTS_OF(find_hull, f64);

#endif
