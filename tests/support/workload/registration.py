import numpy as np

from open3dlike import ops
from support.scan_reference import apply, hills, motion


def results(dtype):
    rng, internal = np.random.default_rng(0), ops._internal
    pose = motion([0, 0, 0.002], [0.1, 0, 0])
    points = hills(rng, 18000, 60.0)[0].astype(dtype)
    moved = apply(pose, points).astype(dtype)
    yield from ops.fit_transform(points, np.concatenate([moved[:9000], moved[:8999:-1]]), 0.1)
    scan, ground = points[points[:, 0] < 8][::2], moved[points[:, 0] < 8][1::2]
    yield from map(np.asarray, ops.icp(scan, ground, 0.5, max_iterations=3))
    yield np.asarray(ops.pose_confidence(scan, ground, pose))
    thinned = internal.thin_scans(scan, ground, 0.3)
    yield from thinned
    up = np.tile(np.array([0, 0, 1], dtype), (300, 1))
    starts = internal.poses_from_matches(points[:300], moved[:300], up, up, 0.1)
    yield starts
    yield from map(np.asarray, internal.refine_starts(*thinned, 0.5, 1.0, None, starts))

    world = internal.voxel_map_create(0.2)
    internal.voxel_map_insert(world, ground)
    internal.voxel_map_remove_beyond(world, np.zeros(3), 55.0)
    yield np.asarray(internal.voxel_map_count(world))
    yield internal.voxel_map_points(world)
    yield from internal.voxel_map_knn(world, scan, 3)
    for kept in (internal.index_build(ground), None), (None, world):
        yield from map(np.asarray, internal.icp_onto_kept(scan, *kept, 0.5, max_iterations=3))
        yield np.asarray(internal.pose_confidence_on_kept(scan, *kept, pose))
