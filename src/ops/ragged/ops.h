#define RAGGED_OPS(op) op(reduce_subarrays_sum)
