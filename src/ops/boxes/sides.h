/* The direction of an object's visible sides (after Zhang and others, 2017). A car seen from a
 * corner is an L, whose rectangle of least area is as likely to lie along the diagonal. */
#ifndef SIDES_H
#define SIDES_H

#include "hull.h"

enum { MOST_SIDE_POINTS = 256 };

struct sides {
    const struct hull *hull;
    const struct point2 *sample; /* of the object's points */
    int sample_count;
    struct point2 center, direction; /* of the rectangle of least area */
    double length;                   /* the same */
};

/* Turns `direction` along the sides, or leaves it if there are none. Only f32 variants are defined.
 */
typedef int sides_kernel(o3l_call *call, struct sides *sides);
sides_kernel VARIANTS_OF(follow_sides, f32);

#endif
