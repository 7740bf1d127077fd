/* The softmax of each segment, channel by channel, and its first two derivatives. */
#ifndef SOFTMAX_H
#define SOFTMAX_H

#include "core/segments/segments.h"
#include "core/simd/variants.h"

/* Each array has a row for each member. Sums run over a segment. */
struct softmax {
    struct segments segments;
    int64_t channels;
    const void *x, *y, *g, *h;
    void *out;
};

typedef int softmax_task(o3l_call *call, void *softmax, int64_t begin, int64_t end);

/* out = exp(x) / sum(exp(x)) */
DECLARE_VARIANTS(softmax_task, softmax_of_segments);

/* With y that softmax and g its gradient, out = y (g - sum(g y)). If h is not NULL, it is the
 * gradient of that, and out the gradient of y: h (g - sum(g y)) - g sum(h y). */
DECLARE_VARIANTS(softmax_task, softmax_gradient_of_segments);

#endif
