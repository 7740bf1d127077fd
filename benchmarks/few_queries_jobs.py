"""Searches with a few queries a call, from a Python loop. Every call has queries of its own, from
all over the scan, so that the tree is as cold as in a real program."""

from functools import partial
from importlib import import_module

import numpy as np
from job import Job, Peer, rng, scan

from open3dlike import Index, ops

RADIUS = 0.45


def scan_and_batches(size, calls):
    """A batch of one query has the shape (3,)."""
    points = scan("lidar")
    queries = rng().choice(points, (calls, size), replace=False)
    queries += rng().normal(0, 0.05, queries.shape).astype(points.dtype)
    return points, list(queries.squeeze())


def loop(search, batches, *arguments):
    return lambda: [search(batch, *arguments) for batch in batches]


def our_knn(k, given):
    return loop(Index(given[0]).knn, given[1], k)


def flannrust_knn(k, given):
    return loop(import_module("flannrust").KDTree(given[0], threads=1).query, given[1], k)


def napf_knn(k, given):
    search = import_module("napf").KDT(given[0]).core_tree.knn_search
    return loop(
        search,
        list(map(np.atleast_2d, given[1])),
        k,
        1,
    )


def small_gicp_knn(k, given):
    gicp = import_module("small_gicp")
    tree = gicp.KdTree(gicp.PointCloud(given[0].astype(float)))
    batches = [batch.astype(float) for batch in given[1]]
    return loop(tree.knn_search if batches[0].ndim == 1 else tree.batch_knn_search, batches, k)


def scipy_knn(k, given):
    tree = import_module("scipy.spatial").KDTree(given[0], balanced_tree=False)
    return loop(tree.query, given[1], k)


def check_squares(squares_of, _, ours, theirs):
    """Ties may come in any order."""
    found = np.ravel([each.distances for each in ours]) ** 2
    np.testing.assert_allclose(found, np.ravel(list(map(squares_of, theirs))), rtol=1e-4)


def per_call(given, seconds):
    return f"we take {seconds / len(given[1]) * 1e6:.3g} µs a call"


def knn_job(size, k, calls, target):
    peers = [
        Peer(name, partial(prepare, k), partial(check_squares, squares_of))
        for name, prepare, squares_of in [
            ("flannrust", flannrust_knn, lambda found: found[0]),
            ("napf", napf_knn, lambda found: found[0]),
            ("small_gicp", small_gicp_knn, lambda found: found[1]),
            ("SciPy", scipy_knn, lambda found: found[0] ** 2),
        ]
    ]
    name = f"Index.knn k={k}, {calls:,} calls of {size} {'queries' if size > 1 else 'query'}, lidar"
    make_input = partial(scan_and_batches, size, calls)
    return Job(name, make_input, partial(our_knn, k), target, peers, remark=per_call)


def flannrust_radius(given):
    search = import_module("flannrust").KDTree(given[0], threads=1).query_radius
    return loop(search, given[1], RADIUS**2, False)


def scipy_radius(given):
    tree = import_module("scipy.spatial").KDTree(given[0], balanced_tree=False)
    return loop(tree.query_ball_point, given[1], RADIUS)


def check_balls(row_of, _, ours, theirs):
    """Rounding may put a point on either side."""
    pairs = zip(ours, theirs, strict=True)
    assert sum(len(np.setxor1d(found.indices, row_of(other))) for found, other in pairs) < 5


def our_scan(k, given):
    return loop(partial(ops.nearest_neighbors, given[0]), list(map(np.atleast_2d, given[1])), k)


def faiss_scan(k, given):
    faiss = import_module("faiss")
    faiss.omp_set_num_threads(1)
    faiss.cvar.distance_compute_blas_threshold = 2**30  # One query is no matrix product.
    return loop(faiss.knn, list(map(np.atleast_2d, given[1])), given[0], k)


def scan_job(k):
    return Job(
        f"nearest_neighbors k={k}, 20 calls of 1 query and no index, lidar",
        partial(scan_and_batches, 1, 20),
        partial(our_scan, k),
        1,
        [Peer("faiss", partial(faiss_scan, k), partial(check_squares, lambda found: found[0]))],
        remark=per_call,
    )


JOBS = [
    knn_job(1, 1, 1000, 1),
    knn_job(1, 16, 1000, 1),
    Job(
        f"Index.radius r={RADIUS}, 1,000 calls of 1 query, lidar",
        partial(scan_and_batches, 1, 1000),
        lambda given: loop(Index(given[0]).radius, given[1], RADIUS),
        1,
        [
            Peer("flannrust", flannrust_radius, partial(check_balls, lambda found: found[0][0])),
            Peer("SciPy", scipy_radius, partial(check_balls, np.array)),
        ],
        remark=per_call,
    ),
    knn_job(10, 16, 200, 1.2),
    knn_job(100, 1, 50, 1.5),
    scan_job(1),
    scan_job(16),
]
