#ifndef METRIC_H
#define METRIC_H

#include <open3dlike/op.h>

/* L2 is squared. */
O3L_CHOICES(metric, L1, L2, LINF);

/* Calls `function` with the metric as a constant last argument. */
#define WITH_METRIC(metric, function, ...)                                                         \
    ((metric) == L2   ? function(__VA_ARGS__, L2)                                                  \
     : (metric) == L1 ? function(__VA_ARGS__, L1)                                                  \
                      : function(__VA_ARGS__, LINF))

#endif
