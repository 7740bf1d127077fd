"""The stand-ins for SciPy and scikit-learn, in float64. Each side runs the same lines."""

from functools import partial
from importlib import import_module

import numpy as np
from index_jobs import two_sweeps
from job import Job, Peer, rng

OURS = "open3dlike.compat."
sweeps = partial(two_sweeps, np.float64)


def random_clouds(count, dims):
    return tuple(rng().random((2, count, dims)))


def check_equal(_, ours, theirs):
    if isinstance(theirs, np.ndarray) and theirs.dtype != object:
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    elif isinstance(theirs, np.ndarray):
        assert all(
            np.array_equal(np.sort(a), np.sort(b)) for a, b in zip(ours, theirs, strict=True)
        )
    else:
        assert ours == theirs


def check_pairs(_, ours, theirs):
    np.testing.assert_array_equal(*(np.sort(pairs @ [1 << 32, 1]) for pairs in (ours, theirs)))


def check_matrix(_, ours, theirs):
    assert ours.nnz == theirs.nnz
    assert abs(ours - theirs).max() < 1e-9


def job(name, module, make_input, prepare, target=1, check=check_equal, repeat=1):
    """`prepare` takes the module and the clouds, and returns the call to time."""

    def on(prefix):
        return lambda clouds: prepare(import_module(prefix + module), *clouds)

    peer = Peer("SciPy" if module == "scipy.spatial" else "scikit-learn", on(""), check)
    return Job(name, make_input, on(OURS), target, [peer], threaded=False, repeat=repeat)


def tree_job(name, make_input, search, *rest, **options):
    """Building the tree is part of it."""

    def prepare(module, points, queries):
        return lambda: search(module.cKDTree(points), queries)

    return job(f"cKDTree.{name}", "scipy.spatial", make_input, prepare, *rest, **options)


def one_at_a_time(module, points, queries):
    tree, some = module.cKDTree(points), list(queries[::100])
    return lambda: np.array([tree.query(query)[0] for query in some])


def neighbors_job(name, make_input, search, target=1, metric="euclidean"):
    def prepare(module, points, queries):
        return lambda: search(module.NearestNeighbors(metric=metric).fit(points), queries)

    name = f"NearestNeighbors.{name}"
    return job(name, "sklearn.neighbors", make_input, prepare, target)


def dbscan_job(name, make_input, radius, target=1, metric="euclidean"):
    def prepare(module, points, _):
        return partial(module.DBSCAN(radius, min_samples=10, metric=metric).fit_predict, points)

    return job(f"DBSCAN, {name}", "sklearn.cluster", make_input, prepare, target)


def no_slower(name, count, dims, radius, repeat):
    """Where a tree gains least."""
    clouds, edges = partial(random_clouds, count, dims), np.linspace(0, radius, 20)
    searches = {
        "query": (lambda t, x: t.query(x, 5)[0], check_equal),
        "query_ball_point": (lambda t, x: t.query_ball_point(x, radius), check_equal),
        "query_ball_tree": (lambda t, _: t.query_ball_tree(t, radius), check_equal),
        "query_pairs": (lambda t, _: t.query_pairs(radius), check_equal),
        "count_neighbors": (lambda t, _: t.count_neighbors(t, edges), check_equal),
        "sparse_distance_matrix": (
            lambda t, _: t.sparse_distance_matrix(t, radius, output_type="coo_matrix"),
            check_matrix,
        ),
    }
    return [
        *(
            tree_job(f"{method}, {name}", clouds, search, check=check, repeat=repeat)
            for method, (search, check) in searches.items()
        ),
        neighbors_job(f"kneighbors, {name}", clouds, lambda m, x: m.kneighbors(x)[0]),
    ]


def within_jobs(name, count, dims, radius, metric):
    clouds, name = partial(random_clouds, count, dims), f"{metric}, {name}"

    def search(model, queries):
        return model.radius_neighbors(queries, radius)[1]

    return [
        neighbors_job(f"radius_neighbors, {name}", clouds, search, metric=metric),
        dbscan_job(name, clouds, radius, metric=metric),
    ]


def above_the_ground():
    points, _ = sweeps()
    return points[points[:, 2] > -1.4], None


JOBS = [
    tree_job("query, k=16, lidar", sweeps, lambda t, x: t.query(x, 16)[0], 4.5),
    tree_job("query, k=1, lidar", sweeps, lambda t, x: t.query(x)[0], 4),
    job("cKDTree.query, one at a time, lidar", "scipy.spatial", sweeps, one_at_a_time, 5),
    tree_job("query_ball_point, 0.3, lidar", sweeps, lambda t, x: t.query_ball_point(x, 0.3), 2),
    tree_job(
        "query_ball_point as lengths, 0.3, lidar",
        sweeps,
        lambda t, x: t.query_ball_point(x, 0.3, return_length=True),
        10,
    ),
    tree_job(
        "query_pairs as an array, 0.3, lidar",
        sweeps,
        lambda t, _: t.query_pairs(0.3, output_type="ndarray"),
        3,
        check_pairs,
    ),
    neighbors_job("kneighbors, k=16, lidar", sweeps, lambda m, x: m.kneighbors(x, 16)[0], 6),
    dbscan_job("lidar above the ground", above_the_ground, 0.5, 40),
    *no_slower("20 points", 20, 3, 0.3, 20),
    *within_jobs("20 points", 20, 3, 0.3, "euclidean"),
    *no_slower("3,000 points in 50 dimensions", 3000, 50, 2.3, 1),
    # Euclidean radii in so many dimensions are left to scikit-learn.
    *within_jobs("3,000 points in 50 dimensions", 3000, 50, 12.5, "manhattan"),
]
