import numpy as np

from open3dlike import ops
from support import make_cloud


def results(dtype):
    rng = np.random.default_rng(0)
    for kind in "lattice", "clusters":
        points = make_cloud(rng, kind, 20000, dtype)
        queries = make_cloud(rng, "uniform", 3000, dtype)
        yield from ops.knn_search(points, points, 9, ignore_query_point=True, return_distances=True)
        yield from ops.knn_search(points, queries[:300], 200, metric="L1")
        yield from ops.radius_search(points, queries, rng.random(3000) * 3, return_distances=True)
        yield from ops.fixed_radius_search(points[::2], points[::2], 0.05, metric="Linf")
    features = rng.normal(size=(700, 24)).astype(dtype)
    yield ops.neighbor_graph(points[:5000], 6)
    yield ops.neighbor_graph(points[:5000, :2], radius=0.01)
    yield ops.neighbor_graph(features, 5, row_splits=[0, 300, 700])
    yield ops._internal.search_edges(points[:3000], queries[:500], 9, 2, keep="first")
    yield from ops._internal.search_padded(features, features[:50], 4, metric="L1")
    for seed in None, 7:
        yield from ops._internal.search_shell(queries, queries, 5, 1, 2, seed=seed)
    yield from ops.build_spatial_hash_table(points, 1, None, 30)
    yield ops.reduce_subarrays_sum(rng.random(10**6).astype(dtype), [0, 5, 900000, 10**6])
    yield from gradient_results(rng, points, queries)


def gradient_results(rng, points, queries):
    internal = ops._internal
    yield from (found := ops.nearest_neighbors(points, queries, 12))
    pairs = points, queries, found.indices
    tangents = [rng.normal(size=each.shape).astype(each.dtype) for each in (points, queries)]
    yield internal.neighbor_distances(*pairs)
    yield from internal.distances_grad(*pairs, found.distances)
    yield internal.distances_tangent(*pairs, *tangents)
    yield from internal.distances_grad_tangent(*pairs, found.distances, *tangents)
    yield internal.distances_second_tangent(*pairs, *tangents, *tangents)
    flat, splits = found.distances.ravel(), np.arange(len(queries) + 1) * 12
    yield internal.radii_grad(found.distances[:, -1], flat, flat, splits, normalize_distances=True)
    yield internal.check(np.isfinite(flat), "distances must be finite", [queries, found.indices])
