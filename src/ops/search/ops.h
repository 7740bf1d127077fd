#define SEARCH_OPS(op)                                                                             \
    op(build_spatial_hash_table) op(eigen_features) op(index_build) op(index_count) op(index_knn)  \
        op(index_pairs) op(index_points) op(index_radius) op(fixed_radius_search) op(knn_search)   \
            op(nearest_neighbors) op(neighbor_graph) op(radius_search) op(search_edges)            \
                op(search_padded) op(search_shell) op(neighbor_distances) op(distances_grad)       \
                    op(distances_tangent) op(distances_grad_tangent) op(distances_second_tangent)  \
                        op(radii_grad)
