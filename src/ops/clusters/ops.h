#define CLUSTER_OPS(op) op(dbscan) op(dbscan_with_cores) op(radius_inliers) op(statistical_inliers)
