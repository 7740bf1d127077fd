"""The exhaustive search, which must give what differences give, bit for bit."""

from itertools import pairwise

import numpy as np
import pytest
from support import FLOATS, assert_same
from support.polls import count_polls

from open3dlike import Index, ops

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)


def nearest_by_differences(points, queries, k):
    squares = np.zeros((len(queries), len(points)), points.dtype)
    with np.errstate(all="ignore"):
        for axis in range(points.shape[1]):
            squares += (queries[:, axis, None] - points[:, axis]) ** 2
    order = np.argsort(squares, axis=1, kind="stable")[:, :k]
    return order, np.sqrt(np.take_along_axis(squares, order, axis=1))


def make_features(kind, dims, dtype):
    rng = np.random.default_rng(dims)
    points, info = rng.normal(size=(800, dims)), np.finfo(dtype)
    if kind == "far":
        points += 0.1 / info.eps
    elif kind == "groups":
        points += rng.integers(0, 3, (800, 1)) * 0.001 / info.eps
    elif kind == "binary":
        points = points > 0
    elif kind == "pile":
        points[::3] = 0
    elif kind == "twins":
        # Far closer to each other than the error of a product.
        points[::2] = points[:20].repeat(20, axis=0) + points[1::2] * 30 * info.eps
    elif kind == "sphere":
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        points[:30] *= info.eps
    elif kind == "strays":
        points[[0, 7, 500]] *= [[1e6], [np.sqrt(info.max)], [info.max / 8]]
    elif kind == "tiny":
        points *= np.sqrt(info.tiny) / 1000
    return points.astype(dtype)


@each_float
@pytest.mark.parametrize("dims", [12, 37])
@pytest.mark.parametrize(
    "kind", ["plain", "far", "groups", "binary", "pile", "twins", "sphere", "strays", "tiny"]
)
def test_agrees_with_differences(kind, dims, dtype):
    features = make_features(kind, dims, dtype)
    points, queries = features[30:], features[:83]
    index, (indices, distances) = Index(points), nearest_by_differences(points, queries, 120)
    for k in 1, 2, 6, 16, 21, 120:
        assert_same(index.knn(queries, k), (indices[:, :k], distances[:, :k]))
        # So few queries, without an index, scan the rows.
        assert_same(
            ops.nearest_neighbors(points, queries[:7], k), (indices[:7, :k], distances[:7, :k])
        )
    limit = distances[40, 4]
    inside = distances[:, :9] <= limit
    wanted = np.where(inside, indices[:, :9], -1), np.where(inside, distances[:, :9], dtype(np.inf))
    assert_same(index.knn(queries, 9, max_distance=limit), wanted)


@pytest.mark.parametrize("dims", [8, 16, 17, 300])
def test_items_of_a_graph(dims):
    points = np.random.default_rng(0).normal(size=(400, dims)).astype(np.float32)
    splits = [0, 5, 5, 270, 400]
    wanted = [
        nearest_by_differences(points[a:b], points[a:b], 11)[0][:, 1:].ravel() + a
        for a, b in pairwise(splits)
    ]
    assert_same(ops.neighbor_graph(points, 10, row_splits=splits)[0], np.concatenate(wanted))


def test_distant_groups_with_missing_queries_in_a_batch():
    points = make_features("groups", 20, np.float32)
    queries, splits = points.copy(), [0, 500, 500, 800]
    queries[3::4, 5] = np.nan
    found = ops.nearest_neighbors(
        points, queries, 5, row_splits=splits, queries_row_splits=splits, nan_policy="omit"
    )
    for a, b in (0, 500), (500, 800):
        indices, distances = nearest_by_differences(points[a:b], queries[a:b], 5)
        wanted = np.where(np.isnan(distances), -1, indices + a), distances
        assert_same((found.indices[a:b], found.distances[a:b]), wanted)


def test_distant_groups_need_no_second_pass():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 64)).astype(np.float32)
    apart = points + rng.integers(0, 2, (3000, 1)).astype(np.float32) * 1000
    polls = [count_polls(ops.nearest_neighbors, each, each, 8).in_loops for each in (points, apart)]
    assert polls[1] < 1.5 * polls[0]


def test_the_data_chooses_the_method():
    """A tree of many points takes a parallel loop for each of its top levels."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(64, 64)))[0]
    full, thin = (rng.normal(size=(9000, dims)) @ turn[:dims] for dims in (64, 2))
    loops = [len(count_polls(ops._internal.index_build, each).loops) for each in (full, thin)]
    assert loops[0] + 2 < loops[1]
