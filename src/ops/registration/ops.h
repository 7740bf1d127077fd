#define REGISTRATION_OPS(op)                                                                       \
    op(fit_transform) op(icp) op(icp_onto_kept) op(pose_confidence) op(pose_confidence_on_kept)    \
        op(poses_from_matches) op(refine_starts) op(thin_scans) op(voxel_map_count)                \
            op(voxel_map_create) op(voxel_map_insert) op(voxel_map_knn) op(voxel_map_points)       \
                op(voxel_map_remove_beyond)
