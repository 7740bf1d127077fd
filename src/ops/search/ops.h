#define SEARCH_OPS(op)                                                                             \
    op(build_spatial_hash_table) op(fixed_radius_search) op(knn_search) op(radius_search)
