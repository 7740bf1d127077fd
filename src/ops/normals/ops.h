#define NORMAL_OPS(op) op(fpfh) op(orient_normals)
