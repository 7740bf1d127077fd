#ifndef CLUSTERS_H
#define CLUSTERS_H

#include "core/neighbors/search.h"

struct clustering {
    struct search search;
    int64_t min_points, *labels;
    bool *is_core; /* for each row, or NULL */
    int sizes_result;
};

typedef int clusters_kernel(o3l_call *call, const struct clustering *clustering);
DECLARE_VARIANTS(clusters_kernel, find_clusters);

#endif
