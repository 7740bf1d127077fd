#define VOXEL_OPS(op)
