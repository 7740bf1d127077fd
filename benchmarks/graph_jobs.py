"""The stand-ins for torch_cluster, beside the real one, and pointops. The input is a cloud."""

import importlib
from functools import partial

import numpy as np
from job import Job, Peer, rng, scan

from open3dlike import ops

SAMPLES = 4096
RADIUS = 0.25
BALL_RADIUS, BALL_SAMPLES = 0.2, 16
ITEMS, ITEM_POINTS, FEATURES, FEATURE_K = 32, 1024, 64, 20


def tensor(array):
    return importlib.import_module("torch").from_numpy(array)


def cluster_job(name, prepare, check, target, others=(), **options):
    """`prepare` gets either package, and the cloud."""

    def with_package(package, points):
        return prepare(importlib.import_module(package), tensor(points))

    return Job(
        f"torch_cluster {name}, lidar",
        partial(scan, "lidar"),
        partial(with_package, "open3dlike.compat.torch_cluster"),
        target,
        [Peer("torch_cluster", partial(with_package, "torch_cluster"), check), *others],
        **options,
    )


def edge_lengths(points, edges):
    return np.linalg.norm(points[edges[0].numpy()] - points[edges[1].numpy()], axis=1)


def check_nearest_edges(points, ours, theirs):
    """Ties may come in any order, so compare the centres and the lengths."""
    np.testing.assert_array_equal(ours[1], theirs[1])
    np.testing.assert_allclose(edge_lengths(points, ours), edge_lengths(points, theirs), rtol=1e-4)


def pykdtree_neighbors(points):
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(points).query(points, 17)


def check_nearest_rows(points, ours, theirs):
    np.testing.assert_allclose(edge_lengths(points, ours), theirs[0][:, 1:].ravel(), rtol=1e-4)


def check_balls(points, ours, theirs):
    """On a CPU the original keeps any 33 of a full ball, and then drops the centre if it is one."""
    our_counts, their_counts = (each[1].bincount(minlength=len(points)) for each in (ours, theirs))
    np.testing.assert_array_equal(our_counts, their_counts.clamp(max=32))
    assert edge_lengths(points, ours).max() <= RADIUS


def furthest(package, points):
    return partial(package.fps, points, ratio=(SAMPLES - 0.5) / len(points), random_start=False)


def check_picks(points, ours, theirs):
    """Rounding may swap two picks that are equally far, so compare the gaps that are left."""
    assert len(ours) == len(theirs)
    both = (points[each.numpy()] for each in (ours, theirs))
    left = [ops.knn_search(each, points, 1, return_distances=True)[2].max() for each in both]
    np.testing.assert_allclose(*left, rtol=1e-3)


def centres_of(points):
    return points[ops.furthest_points(np.asarray(points), SAMPLES).indices]


def check_centres(points, ours, theirs):
    gaps = (points - centres_of(points)[each.numpy()] for each in (ours, theirs))
    np.testing.assert_allclose(*(np.linalg.norm(each, axis=1) for each in gaps), rtol=1e-3)


def features():
    return rng().normal(size=(ITEMS * ITEM_POINTS, FEATURES)).astype(np.float32)


def feature_graph(given):
    knn_graph = importlib.import_module("open3dlike.compat.torch_cluster").knn_graph
    batch = tensor(np.arange(len(given)) // ITEM_POINTS)
    return partial(knn_graph, tensor(given), FEATURE_K, batch, loop=True)


def cdist_and_topk(given):
    cdist, items = importlib.import_module("torch").cdist, tensor(given).view(ITEMS, -1, FEATURES)
    return lambda: cdist(items, items).topk(FEATURE_K, largest=False)


def check_feature_graph(given, ours, theirs):
    """cdist's matrix product leaves a point about 0.005 from itself."""
    np.testing.assert_allclose(edge_lengths(given, ours), theirs.values.flatten(), atol=0.02)


def random_balls(points):
    pointops = importlib.import_module("open3dlike.compat.pointops")
    ends = tensor(np.array([len(points)]))
    return partial(pointops.random_ball_query, BALL_SAMPLES, BALL_RADIUS, 0, tensor(points), ends)


def first_of_balls(points):
    return partial(ops.ball_query, points[None], points[None], BALL_RADIUS, BALL_SAMPLES)


def check_random_balls(points, ours, theirs):
    """Both find as many points. The first pads a row with its first index, and ours with -1."""
    counts = 1 + (theirs[0] != theirs[0][:, :1]).sum(axis=1)
    np.testing.assert_array_equal((ours[0] >= 0).sum(axis=1), counts)
    assert ours[1][ours[0] >= 0].max() <= BALL_RADIUS


JOBS = [
    Job(
        f"pointops random_ball_query r={BALL_RADIUS}, {BALL_SAMPLES} samples, indoor",
        partial(scan, "indoor"),
        random_balls,
        0.2,
        [Peer("our ball_query", first_of_balls, check_random_balls)],
    ),
    cluster_job(
        "knn_graph k=16",
        lambda package, points: partial(package.knn_graph, points, 16),
        check_nearest_edges,
        10,
        [Peer("pykdtree", pykdtree_neighbors, check_nearest_rows, 1)],
    ),
    cluster_job(
        f"radius_graph r={RADIUS}, at most 32",
        lambda package, points: partial(package.radius_graph, points, RADIUS),
        check_balls,
        8,
    ),
    cluster_job(f"fps to {SAMPLES:,}", furthest, check_picks, 1000, threaded=False),
    cluster_job(
        f"nearest of {SAMPLES:,}",
        lambda package, points: partial(package.nearest, points, centres_of(points)),
        check_centres,
        80,
    ),
    Job(
        f"torch_cluster knn_graph k={FEATURE_K}, {ITEMS} x {ITEM_POINTS:,} points in {FEATURES}-D",
        features,
        feature_graph,
        4,
        [Peer("cdist and topk", cdist_and_topk, check_feature_graph)],
    ),
]
