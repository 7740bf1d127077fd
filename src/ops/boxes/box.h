/* The one form of a box that all layouts are read into. It is in doubles whatever the input, so
 * thin and far-away float32 boxes lose nothing. */
#ifndef BOX_H
#define BOX_H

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

struct turn turn_at(const o3l_array *boxes, enum layout layout, int64_t row);
struct box turned_box_at(const o3l_array *boxes, enum layout layout, int64_t row, struct turn turn);

static inline struct box box_at(const o3l_array *boxes, enum layout layout, int64_t row)
{
    return turned_box_at(boxes, layout, row, turn_at(boxes, layout, row));
}

struct bounds bounds_of(const struct box *box);

#define DETECTOR_DOC                                                                               \
    "A box is x, y, z of its centre, length, width, height and yaw. The yaw is in radians, "       \
    "counter-clockwise about +z, and at 0 the length lies along x."

#endif
