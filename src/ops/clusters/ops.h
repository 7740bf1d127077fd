#define CLUSTER_OPS(op) op(dbscan) op(radius_inliers) op(statistical_inliers)
