#ifndef INLIERS_H
#define INLIERS_H

#include "core/neighbors/search.h"

/* Both take a search of the points among themselves, and set a flag for each point. */
typedef int statistical_kernel(o3l_call *call, const struct search *search, double std_ratio,
                               bool *inliers);
DECLARE_VARIANTS(statistical_kernel, find_statistical_inliers);

typedef int radius_kernel(o3l_call *call, const struct search *search, int64_t min_points,
                          bool *inliers);
DECLARE_VARIANTS(radius_kernel, find_radius_inliers);

#endif
