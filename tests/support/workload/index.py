import numpy as np

from open3dlike import Index, ops
from support import make_cloud


def results(dtype):
    rng = np.random.default_rng(0)
    points = make_cloud(rng, "clusters", 6000, dtype)
    for cloud in points[:, :2], rng.normal(size=(2000, 7)).astype(dtype):
        index, queries = Index(cloud), cloud[:700]
        yield from index.knn(queries, 9, max_distance=1.5)
        yield from index.radius(queries, 0.9, return_distances=True)
        yield from index.radius(queries, 1.5, max_neighbors=150, sort=True)
        yield index.count(queries, 2)
        yield index.pairs(0.3)
        yield from index.knn(queries, 5, metric="Linf")
        yield from index.__getstate__()[1:3]
    yield from ops.eigen_features(points, 12)
    yield from ops.eigen_features(points, radius=0.1)
