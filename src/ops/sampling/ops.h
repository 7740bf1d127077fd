#define SAMPLING_OPS(op)                                                                           \
    op(ball_query) op(furthest_point_sampling) op(furthest_points) op(padded_furthest_points)      \
        op(three_interpolate) op(three_interpolate_grad) op(three_interpolate_weights_grad)        \
            op(three_nn) op(trilinear_devoxelize_backward) op(trilinear_devoxelize_forward)        \
                op(trilinear_devoxelize_grad) op(voxel_query)
