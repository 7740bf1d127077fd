import numpy as np

from open3dlike import ops
from support import make_cloud


def results(dtype):
    """By the ops themselves, since the tests that replace those do not reach an Index's own."""
    rng, internal = np.random.default_rng(0), ops._internal
    points = make_cloud(rng, "clusters", 6000, dtype)
    for cloud in points[:, :2], rng.normal(size=(2000, 7)).astype(dtype):
        index, queries = internal.index_build(cloud), cloud[:700]
        yield from internal.index_knn(index, queries, 9, max_distance=1.5)
        yield from internal.index_radius(index, queries, 0.9, return_distances=True)
        yield from internal.index_radius(index, queries, 1.5, max_neighbors=150, sort=True)
        yield internal.index_count(index, queries, 2)
        yield internal.index_pairs(index, 0.3)
        yield from internal.index_knn(index, queries, 5, metric="Linf")
        yield from internal.index_points(index)
    yield from ops.eigen_features(points, 12)
    yield from ops.eigen_features(points, radius=0.1)
