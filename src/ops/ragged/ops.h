#define RAGGED_OPS(op) op(invert_neighbors_list) op(ragged_to_dense) op(reduce_subarrays_sum)
