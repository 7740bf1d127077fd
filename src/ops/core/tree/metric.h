#ifndef METRIC_H
#define METRIC_H

#include <open3dlike/op.h>

/* L2 is squared. */
O3L_CHOICES(metric, L1, L2, LINF);

#endif
