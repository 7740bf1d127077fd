#ifndef SUPPRESS_H
#define SUPPRESS_H

#include "box.h"

struct suppression {
    const o3l_array *boxes;
    enum layout layout;
    double threshold; /* In [0, 1). */
    int64_t group_count;
    const int64_t *group_splits; /* of the members. Only boxes of one group suppress each other. */
    const int32_t *members;      /* Rows of `boxes`. */
    const int32_t *ranking;      /* The same from the best score down. */
    int64_t *kept, most_kept;
};

/* Fills `kept` and tells how many they are. */
typedef int suppress_kernel(o3l_call *call, const struct suppression *task, int64_t *kept_count);
suppress_kernel VARIANTS_OF(suppress, f64);

#endif
