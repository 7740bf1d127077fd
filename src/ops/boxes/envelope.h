/* Turned rectangles around groups of boxes, for slender boxes, whose axis-aligned bounds say
 * little. Only the plane of a struct box is used. */
#ifndef ENVELOPE_H
#define ENVELOPE_H

#include <float.h>
#include <math.h>

#include "box.h"

/* Box b in the frame of a: its centre, and the half sizes of its bounds there. */
struct projection {
    double x, y, half_x, half_y, sin;
};

static inline struct projection project(const struct box *a, const struct box *b)
{
    double dx = b->x - a->x, dy = b->y - a->y;
    double c = fabs(a->cos * b->cos + a->sin * b->sin), s = fabs(a->cos * b->sin - a->sin * b->cos);
    double slack = 16 * DBL_EPSILON *
                   (fabs(a->x) + fabs(a->y) + fabs(dx) + fabs(dy) + a->half_length + a->half_width +
                    b->half_length + b->half_width);
    return (struct projection){dx * a->cos + dy * a->sin, dy * a->cos - dx * a->sin,
                               b->half_length * c + b->half_width * s + slack,
                               b->half_length * s + b->half_width * c + slack, s};
}

static inline double lesser(double a, double b)
{
    return a < b ? a : b;
}

static inline double greater(double a, double b)
{
    return a > b ? a : b;
}

/* The same box with its length as the longer side. */
static inline struct box lengthwise(struct box box)
{
    if (box.half_length >= box.half_width)
        return box;
    return (struct box){box.x, box.y, box.half_width, box.half_length, -box.sin, box.cos, 0, 0, 0};
}

/* Grows `envelope`, without turning it, until it holds `box`. */
static inline void enclose(struct box *envelope, const struct box *box)
{
    struct projection p = project(envelope, box);
    double back = lesser(-envelope->half_length, p.x - p.half_x);
    double front = greater(envelope->half_length, p.x + p.half_x);
    double right = lesser(-envelope->half_width, p.y - p.half_y);
    double left = greater(envelope->half_width, p.y + p.half_y);
    double x = (back + front) / 2, y = (right + left) / 2;
    double slack =
        8 * DBL_EPSILON * (fabs(envelope->x) + fabs(envelope->y) + (front - back) + (left - right));
    envelope->x += x * envelope->cos - y * envelope->sin;
    envelope->y += x * envelope->sin + y * envelope->cos;
    envelope->half_length = (front - back) / 2 + slack;
    envelope->half_width = (left - right) / 2 + slack;
}

/* False only if the two share less than `area`, or nothing. An overflow gives true. */
static inline bool may_share(const struct box *a, const struct box *b, double area)
{
    struct projection p = project(a, b), q = project(b, a);
    if (fabs(p.x) > a->half_length + p.half_x || fabs(p.y) > a->half_width + p.half_y ||
        fabs(q.y) > b->half_width + q.half_y)
        return false;
    /* Two strips that cross share the product of their widths over the sine. */
    return !(4 * a->half_width * b->half_width + DBL_MIN <
             lesser(area, DBL_MAX) * (p.sin - 4 * DBL_EPSILON));
}

#endif
