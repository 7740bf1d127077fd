/* Normals and local shape, from the covariance of each query's neighbours in three dimensions. */
#ifndef EIGEN_FEATURES_H
#define EIGEN_FEATURES_H

#include "search.h"

struct trees;

/* Rows of 3, 3, 4 and 1 for each query, as the op eigen_features returns them. Any may be NULL. */
struct eigen_features {
    void *normals, *eigenvalues, *features;
    int64_t *counts;
};

/* For a search by L2. */
typedef int eigen_kernel(o3l_call *call, const struct trees *trees,
                         const struct eigen_features *results);
DECLARE_VARIANTS(eigen_kernel, find_eigen_features);

/* The same for a caller that has no other use for the trees. */
typedef int eigen_search_kernel(o3l_call *call, const struct search *search,
                                const struct eigen_features *results);
DECLARE_VARIANTS(eigen_search_kernel, search_eigen_features);

#endif
