#ifndef IOU_H
#define IOU_H

#include "box.h"

struct iou {
    const o3l_array *a, *b;
    enum layout layout;
    o3l_array *out; /* Not empty. A matrix, or a vector for the pairs of equal rows. */
};

typedef int iou_kernel(o3l_call *call, const struct iou *iou);
iou_kernel VARIANTS_OF(fill_iou, f64);

/* Reads `out` as the gradient of the IoUs, and sets those of the boxes. For the detectors' layouts.
 */
typedef int iou_gradient_kernel(o3l_call *call, const struct iou *iou, o3l_array *of_a,
                                o3l_array *of_b);
iou_gradient_kernel VARIANTS_OF(fill_iou_gradients, f64);

#endif
