#define RAGGED_OPS(op)                                                                             \
    op(check) op(invert_neighbors_list) op(ragged_to_dense) op(reduce_subarrays_sum)               \
        op(reduce_subarrays_sum_grad) op(scatter_reduce) op(scatter_reduce_grad)                   \
            op(scatter_softmax) op(scatter_softmax_grad) op(scatter_softmax_grad_grad)             \
                op(segment_reduce) op(segment_reduce_grad)
