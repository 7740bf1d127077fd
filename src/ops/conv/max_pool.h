/* The maximum of 0 and the features of each row's sources, and its gradient. */
#ifndef MAX_POOL_H
#define MAX_POOL_H

#include "convolution.h"

struct max_pool {
    struct pairs pairs;
    int64_t channels;
    const void *features;
    void *pooled;

    /* For the gradient, whose pairs are inverted: its rows are the inputs. */
    const void *pooled_gradient;
    void *gradient;
};

/* Each takes a range of the pairs' work. */
typedef int pool_task(o3l_call *call, void *max_pool, int64_t begin, int64_t end);
DECLARE_VARIANTS(pool_task, pool_rows);
DECLARE_VARIANTS(pool_task, unpool_rows);

#endif
