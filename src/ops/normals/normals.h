/* The kernels that take points with normals. A point whose normal is zero or not finite is left
 * out. */
#ifndef NORMALS_H
#define NORMALS_H

#include "core/neighbors/search.h"

/* For a search of the points among themselves, with `k` set. Writes a row for each point. */
typedef int normals_kernel(o3l_call *call, const struct search *search, const void *normals,
                           void *results);
DECLARE_VARIANTS(normals_kernel, find_histograms);
DECLARE_VARIANTS(normals_kernel, find_orientations);

struct trees;

/* Builds the trees of the points that have a normal, and gives the normals with a length of 1. */
typedef int normal_trees_kernel(o3l_call *call, struct trees *trees, const struct search *search,
                                const void *normals, const void **unit_normals);
DECLARE_VARIANTS(normal_trees_kernel, trees_with_normals);

enum { FPFH_BINS = 11, FPFH_WIDTH = 3 * FPFH_BINS };

#endif
