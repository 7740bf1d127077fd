"""Index and eigen_features. The input is a cloud."""

from functools import partial
from pathlib import Path

import numpy as np
from job import DATA, MILLIONS, Job, Peer, rng, scan

from open3dlike import Index, ops

SCANS = ["lidar", "indoor"]


def pykdtree_tree(points):
    from pykdtree.kdtree import KDTree

    return KDTree(points)


def flannrust_tree(points):
    from flannrust import KDTree

    return KDTree(points, threads=1)


def scipy_tree(points):
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False)


def check_distances(_, ours, theirs):
    """Ties may come in any order."""
    np.testing.assert_allclose(ours.distances.ravel(), np.ravel(theirs[0]), rtol=1e-5)


def check_squares(_, ours, theirs):
    np.testing.assert_allclose(ours.distances.ravel() ** 2, np.ravel(theirs[0]), rtol=1e-5)


def check_trees(points, ours, theirs):
    check_distances(points, ours.knn(points[::99], 8), theirs.query(points[::99], 8))


def build_job(name):
    def pykdtree_build(points):
        pykdtree_tree(points)  # Without the package, this says so before the timing.
        return partial(pykdtree_tree, points)

    peers = [Peer("pykdtree", pykdtree_build, check_trees)]
    label = f"Index, building, {name}"
    return Job(
        label,
        partial(scan, name),
        partial(partial, Index),
        4,
        peers,
        stress=name == "lidar",
        large=MILLIONS * (name == "lidar"),
    )


def knn_job(name, dims, target):
    def prepare(make_search, points):
        points = np.ascontiguousarray(points[:, :dims])
        return partial(make_search(points), points, 16)

    return Job(
        f"Index.knn k=16, {name} in {dims}-D",
        partial(scan, name),
        partial(prepare, lambda points: Index(points).knn),
        target,
        [
            Peer("pykdtree", partial(prepare, lambda p: pykdtree_tree(p).query), check_distances),
            Peer("flannrust", partial(prepare, lambda p: flannrust_tree(p).query), check_squares),
        ],
        stress=name == "lidar",
    )


def one_query(make_search, k, points):
    return partial(make_search(points), points[[len(points) // 3]], k)


def scikit_learn_tree(points):
    from sklearn.neighbors import KDTree

    return KDTree(points)


def one_query_job(label, make_input, k, target, trees):
    peers = [
        Peer(name, partial(one_query, lambda p, tree=tree: tree(p).query, k), check_distances)
        for name, tree in trees.items()
    ]
    ours = partial(one_query, lambda points: Index(points).knn, k)
    return Job(f"Index.knn, one query, {label}", make_input, ours, target, peers)


def million_points():
    return rng().choice(scan("lidar"), 10**6) + rng().normal(0, 0.05, (10**6, 3)).astype("f4")


def exhaustive_search(points):
    from sklearn.neighbors import NearestNeighbors

    return lambda: NearestNeighbors(algorithm="brute").fit(points).kneighbors(points, 20)


def check_exhaustive(_, ours, theirs):
    np.testing.assert_allclose(ours.distances, theirs[0], rtol=1e-5, atol=1e-4)


def pgeof_features(points):
    import pgeof

    def run():
        neighbors = pgeof.knn_search(points, points, 30)[0].ravel()
        splits = np.arange(0, len(neighbors) + 1, 30, dtype=np.uint32)
        return pgeof.compute_features(points, neighbors, splits)[:, 4:7]

    return run


def open3d_normals(points):
    import open3d

    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float)))

    def run():
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(30))
        return np.asarray(cloud.normals)

    return run


def small_gicp_normals(points):
    import small_gicp

    cloud = small_gicp.PointCloud(points.astype(float))

    def run():
        small_gicp.estimate_normals(cloud, num_neighbors=30)
        return cloud.normals()[:, :3]

    return run


def check_normals(_, ours, theirs):
    """Where points tie for the last place, the peers may take another."""
    cosines = abs((ours.normals * theirs).sum(axis=1))
    assert np.nanmedian(cosines) > 1 - 1e-6 and (cosines > 0.99).mean() > 0.99


def eigen_job(name):
    return Job(
        f"eigen_features k=30, {name}",
        partial(scan, name),
        lambda points: partial(ops.eigen_features, points, 30),
        8,
        [
            Peer("small_gicp", small_gicp_normals, check_normals),
            Peer("pgeof", pgeof_features, check_normals),
            Peer("Open3D estimate_normals", open3d_normals, check_normals),
        ],
        large=MILLIONS * (name == "lidar"),
        stress=name == "lidar",
    )


def two_sweeps(dtype, count=None):
    """A sweep and the next. Without the real scans, the first is moved instead."""
    first = scan("lidar")
    second = (
        np.load(Path(DATA) / "lidar_sweep_next.npy")[:, :3]
        if DATA
        else first + np.array([0.7, 0, 0])
    )
    pair = (rng().permutation(each)[:count] if count else each for each in (first, second))
    return tuple(np.ascontiguousarray(each, dtype) for each in pair)


def small_gicp_nearest(pair):
    import small_gicp

    tree = small_gicp.KdTree(small_gicp.PointCloud(pair[0].astype(float)))
    return partial(tree.batch_nearest_neighbor_search, pair[1].astype(float))


def check_nearest(_, ours, theirs):
    np.testing.assert_allclose(ours.distances.ravel() ** 2, theirs[1], rtol=1e-5)


def nearest_job(label, dtype, target, count=None):
    return Job(
        f"Index.knn k=1, next sweep in lidar, {label}",
        partial(two_sweeps, dtype, count),
        lambda pair: partial(Index(pair[0]).knn, pair[1], 1),
        target,
        [
            Peer("small_gicp", small_gicp_nearest, check_nearest),
            Peer(
                "flannrust",
                lambda pair: partial(flannrust_tree(pair[0]).query, pair[1]),
                check_squares,
            ),
        ],
        repeat=20 if count else 1,
    )


def faiss_search(k, pair):
    import faiss

    faiss.omp_set_num_threads(1)
    # By default so small a search does not take the matrix product, and is many times slower.
    faiss.cvar.distance_compute_blas_threshold = 1

    def run():
        index = faiss.IndexFlatL2(pair[0].shape[1])
        index.add(pair[0])
        return index.search(pair[1], k)

    return run


def check_faiss(_, ours, theirs):
    np.testing.assert_allclose(ours.distances**2, theirs[0], rtol=1e-4, atol=1e-4)


def features_job(dims, k):
    return Job(
        f"Index, building and knn k={k}, 2,000 in 20,000 points in {dims}-D",
        lambda: tuple(np.split(rng().standard_normal((22000, dims), "f4"), [20000])),
        lambda pair: lambda: Index(pair[0]).knn(pair[1], k),
        1.1,
        [Peer("faiss", partial(faiss_search, k), check_faiss)],
    )


def two_groups():
    """The rows with no offset, and then with a random half of them 1,000 deviations away."""
    rows = rng().standard_normal((8000, 64), "f4")
    return rows, rows + 1000 * rng().integers(0, 2, (len(rows), 1)).astype("f4")


def among_themselves(rows):
    return partial(ops.nearest_neighbors, rows, rows, 16)


JOBS = [
    nearest_job("f32", "f4", 5),
    nearest_job("f64", "f8", 3.5),
    nearest_job("1,000 points in f64", "f8", 1.5, 1000),
    *(features_job(dims, k) for dims in (8, 16, 32, 64, 128, 256) for k in (1, 16)),
    Job(
        "nearest_neighbors k=16, 8,000 shuffled points in two distant groups in 64-D",
        two_groups,
        lambda both: among_themselves(both[1]),
        0.5,
        [Peer("ourselves with no offset", lambda both: among_themselves(both[0]), None)],
    ),
    *map(build_job, SCANS),
    *(knn_job(name, dims, target) for dims, target in [(3, 4), (2, 3)] for name in SCANS),
    one_query_job(
        "k=65,536 in a million points",
        million_points,
        65536,
        2,
        {"SciPy": scipy_tree, "scikit-learn": scikit_learn_tree},
    ),
    Job(
        "Index, building and knn k=20, 20,000 points in 64-D",
        lambda: rng().normal(size=(20000, 64)).astype("f4"),
        lambda points: lambda: Index(points).knn(points, 20),
        1,
        [Peer("scikit-learn, exhaustive", exhaustive_search, check_exhaustive)],
    ),
    *map(eigen_job, SCANS),
]
