"""Neighbour search. The input is a cloud, or (points, queries, splits)."""

from functools import partial
from itertools import pairwise

import numpy as np
from job import MILLIONS, Job, Peer, one_item, open3d_op, rng, scan, whole_scan

from open3dlike import ops

RADII = {"lidar": 0.5, "indoor": 0.02}


def unpack(given):
    points, queries, splits = given if isinstance(given, tuple) else (given, given, None)
    if splits is None:
        return points, queries, one_item(points), one_item(queries)
    return points, queries, splits, splits


def our_knn(k, given):
    points, queries, *splits = unpack(given)
    return partial(ops.knn_search, points, queries, k, *splits, return_distances=True)


def item_by_item(search, given):
    points, queries, point_splits, query_splits = unpack(given)
    items = list(zip(pairwise(point_splits), pairwise(query_splits), strict=True))
    return lambda: [search(points[slice(*p)], queries[slice(*q)]) for p, q in items]


def pykdtree_knn(k, given):
    from pykdtree.kdtree import KDTree

    return item_by_item(lambda p, q: KDTree(p).query(q, k, sqr_dists=True), given)


def flannrust_knn(k, given):
    from flannrust import KDTree

    return item_by_item(lambda p, q: KDTree(p, threads=1).query(q, k), given)


def napf_knn(k, given):
    from napf import KDT

    return item_by_item(lambda p, q: KDT(p).knn_search(q, k), given)


def scipy_knn(k, given):
    from scipy.spatial import KDTree

    return item_by_item(lambda p, q: KDTree(p, balanced_tree=False).query(q, k), given)


def open3d_knn(k, given):
    points, queries, *splits = unpack(given)
    return open3d_op("knn_search", points, queries, k, *splits, return_distances=True)


def check_knn(squared_distances_of, given, ours, theirs):
    """Ties may come in any order, so compare distances, and that our indices have them."""
    points, queries, *_ = unpack(given)
    offsets = points[ours.neighbors_index].reshape(len(queries), -1, 3) - queries[:, None]
    np.testing.assert_allclose((offsets**2).sum(axis=2).ravel(), ours[2], rtol=1e-5)
    np.testing.assert_allclose(ours[2], np.ravel(squared_distances_of(theirs)), rtol=1e-5)


def joined(items):
    return np.concatenate([distances for distances, _ in items])


def knn_job(label, make_input, k=16, target=2, stress=False):
    peers = [
        Peer("pykdtree", partial(pykdtree_knn, k), partial(check_knn, joined)),
        Peer("flannrust", partial(flannrust_knn, k), partial(check_knn, joined)),
        Peer("napf", partial(napf_knn, k), partial(check_knn, joined)),
        Peer("SciPy", partial(scipy_knn, k), partial(check_knn, lambda items: joined(items) ** 2)),
    ]
    if target > 2:
        check = partial(check_knn, lambda found: found[2].numpy())
        peers.append(Peer("Open3D", partial(open3d_knn, k), check))
    name = f"knn_search k={k}, {label}"
    return Job(
        name, make_input, partial(our_knn, k), target, peers, stress=stress, large=MILLIONS * stress
    )


def another_cloud(name):
    """The scan as a sensor would see it a moment later: turned by 2 degrees, and moved."""
    points, (cos, sin) = scan(name), (np.cos(0.035), np.sin(0.035))
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    centre = points.mean(axis=0)
    return points, ((points - centre) @ turn + centre + RADII[name] / 2).astype(points.dtype), None


def batch_of_small_clouds(name):
    points = rng().permutation(scan(name))[: 32 * 1024]
    return points, points, np.arange(33) * 1024


def radii_for(points, radius):
    return np.full(len(points), radius, points.dtype)


def our_radius(op, radius, points):
    return partial(
        op, points, points, radii_for(points, radius) if op is ops.radius_search else radius
    )


def open3d_radius(radius, points):
    whole = one_item(points)
    return open3d_op("radius_search", points, points, radii_for(points, radius), whole, whole)


def open3d_fixed_radius(radius, points):
    whole = one_item(points)
    build = open3d_op("build_spatial_hash_table", points, radius, whole, 1 / 64)
    search = open3d_op("fixed_radius_search", points, points, radius, whole, whole)
    return lambda: search((table := build())[2], table[0], table[1])


def flannrust_radius(radius, points):
    from flannrust import KDTree

    return lambda: KDTree(points, threads=1).query_radius(points, radius**2, sorted=False)[0]


def check_rows(radius, points, ours, rows):
    splits = np.cumsum([0, *map(len, rows)])
    check_radius(radius, points, ours, (np.concatenate(rows), splits))


def check_radius(radius, points, ours, theirs):
    """Rows agree in length and in a checksum, but for points that rounding puts either side."""
    both = [(np.asarray(found[0]), np.asarray(found[1])) for found in (ours, theirs)]
    noise = rng().integers(0, 2**40, len(points))
    sums = [np.diff(np.append(0, np.cumsum(noise[index]))[splits]) for index, splits in both]
    for query in np.flatnonzero(sums[0] != sums[1]):
        disputed = np.setxor1d(
            *(index[splits[query] : splits[query + 1]] for index, splits in both)
        )
        assert len(disputed)
        distances = np.linalg.norm(points[disputed] - points[query], axis=1)
        np.testing.assert_allclose(distances, radius, rtol=1e-5)


def radius_job(op, name, radius, target=5):
    check = partial(check_radius, radius)
    peers = [
        Peer("Open3D radius_search", partial(open3d_radius, radius), check),
        Peer("flannrust", partial(flannrust_radius, radius), partial(check_rows, radius), 5),
    ]
    if op is ops.fixed_radius_search:
        peers.append(
            Peer("Open3D fixed_radius_search", partial(open3d_fixed_radius, radius), check)
        )
    label = f"{op.__name__} r={radius}, {name}"
    ours, is_indoor = partial(our_radius, op, radius), name == "indoor"
    options = {"stress": is_indoor, "grows_with_a_pile": True, "large": MILLIONS * is_indoor}
    return Job(label, partial(scan, name), ours, target, peers, **options)


JOBS = [
    *(knn_job(name, partial(scan, name), target=9.5, stress=name == "lidar") for name in RADII),
    *(
        knn_job(f"{name} shuffled", lambda name=name: rng().permutation(scan(name)))
        for name in RADII
    ),
    knn_job("lidar as the view scan[:, :3]", lambda: whole_scan("lidar")[:, :3]),
    knn_job("aerial in f64", partial(scan, "aerial"), target=5.5),
    *(knn_job(name, partial(scan, name), k) for k in (1, 8, 32, 64) for name in RADII),
    *(knn_job(f"{name} from another cloud", partial(another_cloud, name)) for name in RADII),
    *(knn_job(f"{name} as 32 x 1,024", partial(batch_of_small_clouds, name)) for name in RADII),
    *(
        radius_job(op, name, radius)
        for op in (ops.fixed_radius_search, ops.radius_search)
        for name, radius in RADII.items()
    ),
    radius_job(ops.fixed_radius_search, "lidar", 0.45, 14),
]
