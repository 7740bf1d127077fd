#define VOXEL_OPS(op)                                                                              \
    op(generate_voxels) op(subsample) op(subsample_batch) op(subsample_grad) op(voxel_pooling)     \
        op(voxel_pooling_grad) op(voxel_pooling_positions_grad) op(voxel_sample) op(voxelize)
