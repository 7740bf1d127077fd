#ifndef METRIC_H
#define METRIC_H

/* In the order in which contracts list them. L2 is squared. */
enum metric { L1, L2, LINF };

#endif
