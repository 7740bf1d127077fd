#define SCAN_OPS(op)                                                                               \
    op(dbscan) op(fit_plane) op(fit_transform) op(fpfh) op(height_above_ground) op(icp)            \
        op(orient_normals) op(radius_inliers) op(statistical_inliers)
