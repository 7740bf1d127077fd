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

/* Neighbours that the caller has found: `k` rows of the points for each of `count` queries. */
struct listed_neighbors {
    const void *points;
    int64_t point_count;
    const int32_t *rows;
    int64_t count, k;
};

typedef void listed_kernel(const struct listed_neighbors *listed,
                           const struct eigen_features *results);
DECLARE_VARIANTS(listed_kernel, describe_neighbors);

#endif
