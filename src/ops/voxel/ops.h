#define VOXEL_OPS(op)                                                                              \
    op(sparse_conv_neighbors) op(subsample) op(subsample_batch) op(voxel_pooling)                  \
        op(voxel_pooling_grad) op(voxel_sample) op(voxelize)
