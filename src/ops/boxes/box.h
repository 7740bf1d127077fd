/* The one form of a box that all layouts are read into. It is in doubles whatever the input, so
 * thin and far-away float32 boxes lose nothing. */
#ifndef BOX_H
#define BOX_H

#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "core/arrays.h"
#include "core/simd/variants.h"

/* x and y span the box's plane, whichever axes of the input those are. */
struct box {
    double x, y, half_length, half_width;
    double cos, sin;        /* The direction of the length. */
    double z, below, above; /* It reaches from z - below to z + above. */
};

enum layout {
    CORNERS,       /* nms */
    CENTRE,        /* iou_bev_cpu */
    CAMERA,        /* iou_3d_cpu */
    CAMERA_HWL,    /* roi_pool */
    DETECTOR,      /* points_in_boxes and box_iou */
    DETECTOR_FLAT, /* the same without the height */
};

static inline bool has_height(enum layout layout)
{
    return layout == CAMERA || layout == CAMERA_HWL || layout == DETECTOR;
}

/* An axis-aligned rectangle that holds a box, with room for rounding. All NaN for an empty box. */
struct bounds {
    double x_low, y_low, x_high, y_high;
};

/* Of a row's angle. It takes most of the time of reading a box, so it can be kept. */
struct turn {
    double cos, sin;
};

static inline int64_t column_count(enum layout layout)
{
    return layout == CORNERS || layout == CENTRE ? 5 : 7;
}

static inline struct turn turn_at(const o3l_array *boxes, enum layout layout, int64_t row)
{
    double angle = real_at(boxes, (row + 1) * column_count(layout) - 1);
    return (struct turn){cos(angle), sin(angle)};
}

/* Inline, since a box returned through memory stalls the loads that follow. */
static inline struct box turned_box_at(const o3l_array *boxes, enum layout layout, int64_t row,
                                       struct turn turn)
{
    int64_t first = row * column_count(layout);
    double v[6] = {0};
    for (int i = 0; i < 4; i++)
        v[i] = real_at(boxes, first + i);
    for (int i = 4; column_count(layout) == 7 && i < 6; i++)
        v[i] = real_at(boxes, first + i);
    /* Open3D's layouts turn clockwise. */
    double c = turn.cos, s = turn.sin;
    switch (layout) {
    case CORNERS:
        for (int i = 0; i < 4; i++)
            v[i] /= 2;
        return (struct box){v[0] + v[2], v[1] + v[3], v[2] - v[0], v[3] - v[1], c, -s, 0, 1, 0};
    case CENTRE:
        return (struct box){v[0], v[1], v[2] / 2, v[3] / 2, c, -s, 0, 1, 0};
    case CAMERA:
        return (struct box){v[0], v[2], v[3] / 2, v[5] / 2, c, -s, v[1], v[4], 0};
    case CAMERA_HWL:
        return (struct box){v[0], v[2], v[5] / 2, v[4] / 2, c, -s, v[1], v[3], 0};
    case DETECTOR:
        return (struct box){v[0], v[1], v[3] / 2, v[4] / 2, c, s, v[2], v[5] / 2, v[5] / 2};
    default:
        return (struct box){v[0], v[1], v[3] / 2, v[4] / 2, c, s, 0, 1, 0};
    }
}

static inline struct box box_at(const o3l_array *boxes, enum layout layout, int64_t row)
{
    return turned_box_at(boxes, layout, row, turn_at(boxes, layout, row));
}

static inline double finite_part(double x)
{
    return x > DBL_MAX ? DBL_MAX : x < -DBL_MAX ? -DBL_MAX : x;
}

static inline struct bounds bounds_of(const struct box *box)
{
    if (!(box->half_length > 0 && box->half_width > 0 && box->below > 0))
        return (struct bounds){NAN, NAN, NAN, NAN};
    /* The margin covers points that are tested in float32. */
    double c = fabs(box->cos) + 8 * FLT_EPSILON, s = fabs(box->sin) + 8 * FLT_EPSILON;
    double x = c * box->half_length + s * box->half_width + 2 * DBL_EPSILON * fabs(box->x);
    double y = s * box->half_length + c * box->half_width + 2 * DBL_EPSILON * fabs(box->y);
    return (struct bounds){finite_part(box->x - x), finite_part(box->y - y),
                           finite_part(box->x + x), finite_part(box->y + y)};
}

#define DETECTOR_DOC                                                                               \
    "A box is x, y, z of its centre, length, width, height and yaw. The yaw is in radians, "       \
    "counter-clockwise about +z, and at 0 the length lies along x."

#endif
