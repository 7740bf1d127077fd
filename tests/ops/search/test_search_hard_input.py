"""Piles, near ties, map coordinates and ordered queries, in all the searches."""

import numpy as np
import pytest
from support import FLOATS, assert_same
from support.polls import POLL_WORK, count_polls

from open3dlike import Index, ops

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)


@each_float
@pytest.mark.parametrize("dims", [3, 4])
def test_a_pile_of_queries_keeps_its_own_radii(dims, dtype):
    rng = np.random.default_rng(0)
    points = rng.integers(0, 9, (400, dims)).astype(dtype)
    queries = points[np.where(rng.random(600) < 0.6, 0, np.arange(600) % 400)]
    distances = np.sqrt(((queries[:, None] - points) ** 2).sum(axis=2))
    for radii in np.full(600, 3), rng.integers(0, 5, 600):
        inside = distances <= radii[:, None]
        found = Index(points).radius(queries, radii)
        rows = np.repeat(np.arange(600), np.diff(found.row_splits))
        assert_same(found.indices[np.lexsort([found.indices, rows])], np.nonzero(inside)[1])


@pytest.mark.parametrize("options", [{"k": 9}, {"k": 2**40, "radius": 2}, {"radius": 2}], ids=str)
def test_identical_queries_are_searched_once(options):
    sphere = np.random.default_rng(0).normal(size=(POLL_WORK, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    few, many = (
        count_polls(ops.eigen_features, sphere, queries=np.zeros((count, 3)), **options).total
        for count in (64, 4000)
    )
    assert many < few + 50


@each_float
@pytest.mark.parametrize("k", [5, 8, 16, 17, 20])
@pytest.mark.parametrize("close", [range(-1, 30), range(-4, 0), range(-1, 1)], ids=str)
def test_distances_that_differ_in_their_last_bits(close, k, dtype):
    """`close` are the ranks, counted from k, that nearly tie."""
    steps = np.random.default_rng(k).permutation(30)
    near_tie = k + close.start + 1 + steps * np.finfo(dtype).eps * 32
    points = np.zeros((30, 3), dtype)
    points[:, 0] = np.where(np.isin(steps - k, close), near_tie, steps + 1)
    index, query, wanted = Index(points), np.zeros(3, dtype), np.argsort(steps)[:k]
    assert_same(index.knn(query, k).indices[0], wanted)
    for last in k - 3, k - 1:
        found = index.knn(query, k, max_distance=points[wanted[last], 0]).indices[0]
        assert_same(found, np.where(np.arange(k) <= last, wanted, -1))


@each_float
@pytest.mark.parametrize("k", [5, 16, 66])
def test_more_candidates_than_short_ranks_can_name(k, dtype):
    """The points of a sphere around the query are all about as near, so no leaf is ruled out."""
    rng = np.random.default_rng(k)
    points = rng.normal(size=(3000, 3))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(dtype)
    x, y, z = (points * points).T
    wanted = np.argsort(x + y + z, kind="stable")[:k]
    assert_same(Index(points).knn(np.zeros(3, dtype), k).indices[0], wanted)


@each_float
def test_one_nearest_point_in_any_order(dtype):
    rng = np.random.default_rng(0)
    points = (np.cumsum(rng.integers(-1, 2, (3000, 3)), axis=0) + 2**20).astype(dtype)
    queries = points + rng.integers(-1, 2, points.shape).astype(dtype)
    queries[::101] = np.nan
    index = Index(points, [0, 1003, 1003, 3000], nan_policy="omit")
    for some in queries, rng.permutation(queries):
        options = {"max_distance": 1, "row_splits": [0, 1001, 1020, 3000]}
        assert_same(
            index.knn(some, 1, **options), [a[:, :1] for a in index.knn(some, 2, **options)]
        )


def test_map_coordinates_give_the_graph_of_the_origin():
    points = np.random.default_rng(0).integers(0, 8192, (900, 3)) / 1024
    for options in {"k": 16}, {"radius": 1}, {"k": 70, "radius": 2}:
        far = ops.neighbor_graph(points + np.array([636000, 5849000, 400]), **options)
        assert_same(far, ops.neighbor_graph(points, **options))


def test_a_tree_of_many_dimensions_polls():
    points = np.linspace(0, 1, 2000, dtype=np.float32)[:, None] * np.ones(2048, np.float32)
    assert count_polls(ops._internal.index_build, points).total > points.size // POLL_WORK
