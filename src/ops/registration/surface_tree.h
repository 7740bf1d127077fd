/* What a surface needs of the k-d tree, in the dtype of its points. */
#ifndef SURFACE_TREE_H
#define SURFACE_TREE_H

#include "surface.h"

/* Sets the forest, the count and the order, and fills the normals if there is room for them. */
typedef int surface_builder(o3l_call *call, struct surface *surface, const o3l_array *points,
                            bool in_blocks);
DECLARE_VARIANTS(surface_builder, build_surface);

typedef int64_t forest_counter(const void *forest);
DECLARE_VARIANTS(forest_counter, count_in_forest);

typedef int closest_kernel(o3l_call *call, const struct surface *surface, const struct xyz *queries,
                           int64_t count, double radius, int32_t *rows);
DECLARE_VARIANTS(closest_kernel, closest_in_tree);

typedef int nearest_rows_kernel(o3l_call *call, const struct surface *surface,
                                const struct xyz *queries, int64_t count, int64_t k, int32_t *rows);
DECLARE_VARIANTS(nearest_rows_kernel, nearest_rows_in_tree);

#endif
