#include <open3dlike/op.h>

extern const o3l_op build_spatial_hash_table_op, fixed_radius_search_op, knn_search_op,
    radius_search_op, reduce_subarrays_sum_op;

O3L_LIBRARY(&build_spatial_hash_table_op, &fixed_radius_search_op, &knn_search_op,
            &radius_search_op, &reduce_subarrays_sum_op)
