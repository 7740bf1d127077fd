#ifndef SHAPES_H
#define SHAPES_H

#include "core/neighbors/search.h"

/* The results of eigen_features. */
struct shapes {
    void *normals, *eigenvalues, *features;
    int64_t *counts;
};

/* Takes the k nearest within the radius, or all within it if k is 0. */
typedef int shapes_kernel(o3l_call *call, const struct search *search, const struct shapes *shapes);
DECLARE_VARIANTS(shapes_kernel, find_shapes);

#endif
