#define CONV_OPS(op)                                                                               \
    op(continuous_conv) op(continuous_conv_backprop_filter) op(continuous_conv_backprop_geometry)  \
        op(continuous_conv_backprop_importance) op(continuous_conv_backprop_input)                 \
            op(continuous_conv_transpose) op(continuous_conv_transpose_backprop_filter)            \
                op(continuous_conv_transpose_backprop_geometry)                                    \
                    op(continuous_conv_transpose_backprop_importance) op(                          \
                        continuous_conv_transpose_backprop_input) op(grid_pairs) op(group_sites)   \
                        op(site_pairs) op(max_pool) op(max_pool_grad) op(pointwise_conv)           \
                            op(pointwise_conv_backprop_filter) op(pointwise_conv_backprop_input)   \
                                op(sparse_conv) op(sparse_conv_backprop_filter)                    \
                                    op(sparse_conv_backprop_importance)                            \
                                        op(sparse_conv_backprop_input) op(sparse_conv_neighbors)   \
                                            op(sparse_conv_transpose)                              \
                                                op(sparse_conv_transpose_backprop_filter)          \
                                                    op(sparse_conv_transpose_backprop_importance)  \
                                                        op(sparse_conv_transpose_backprop_input)
