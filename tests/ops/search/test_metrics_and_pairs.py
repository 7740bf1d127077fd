import numpy as np
import pytest
from support import FLOATS, assert_same, distance_table

from open3dlike import Index, OpError, ops

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_dims = pytest.mark.parametrize("dims", [1, 3, 4, 21])


def lattice(count, dims, dtype, seed=0):
    """Small integers make every distance exact, and many equal."""
    side = max(round(3000 ** (1 / dims)), 7)
    return np.random.default_rng(seed).integers(0, side, (count, dims)).astype(dtype)


@each_float
@each_dims
@pytest.mark.parametrize("metric", ["L1", "Linf"])
@pytest.mark.parametrize("query_count", [1, 40, 2100])
def test_searches_by_metric(query_count, metric, dims, dtype):
    points, queries = lattice(400, dims, dtype), lattice(query_count, dims, dtype, 1)
    table = distance_table(queries, points, metric)
    order = np.argsort(table, axis=1, kind="stable")
    ranked, index = np.take_along_axis(table, order, axis=1), Index(points)
    for k in 1, 9, 140:
        wanted = order[:, :k], ranked[:, :k]
        assert_same(index.knn(queries, k, metric=metric), wanted)
        assert_same(ops.nearest_neighbors(points, queries, k, metric=metric), wanted)
    radius = ranked[0, 12]
    inside = ranked <= radius
    found = index.knn(queries, 20, max_distance=radius, metric=metric)
    assert_same(found.indices, np.where(inside, order, -1)[:, :20])
    assert_same(index.count(queries, radius, metric=metric), inside.sum(axis=1))
    for given in queries, queries.astype(float):
        found = index.radius(given, radius, sort=True, return_distances=True, metric=metric)
        assert_same((found.indices, found.distances), (order[inside], ranked[inside]))
        assert_same(index.radius(given, radius, sort=True, metric=metric).indices, order[inside])


@each_float
@each_dims
@pytest.mark.parametrize("metric", ["euclidean", "L1", "Linf"])
def test_pairs(metric, dims, dtype):
    points, splits = lattice(1200, dims, dtype), [0, 3, 3, 1100, 1200]
    points[200:350] = points[200]
    points[[0, 1, 77], 0] = np.nan
    table = distance_table(points, points, metric)
    items = np.repeat(np.arange(4), np.diff(splits))
    index = Index(points, splits, nan_policy="omit")
    for radius in 0, np.sort(table[500])[25], np.inf:
        wanted = np.argwhere(np.tril((table <= radius) & (items == items[:, None]), -1))[:, ::-1]
        got = index.pairs(radius, metric=metric)
        assert_same(got[:, 1], wanted[:, 1])
        assert_same(got[np.lexsort(got.T)], wanted)


@pytest.mark.parametrize("points", [np.zeros((0, 3)), [[1, 2]], [[0], [5]]])
def test_no_pairs(points):
    assert_same(Index(points).pairs(1), np.zeros((0, 2), np.int64))


@pytest.mark.parametrize("dims", [3, 9])
def test_linf_does_not_pass_over_a_missing_coordinate(dims):
    points = np.ones((40, dims))
    points[np.arange(dims), np.arange(dims)] = np.nan
    found = ops.nearest_neighbors(points, points[-1:], 1, metric="Linf", nan_policy="omit")
    assert found.indices.item() == dims


def test_bad_arguments_are_named():
    index = Index([[0], [1]])
    with pytest.raises(OpError, match=r"Index\.knn: metric .*'L1'"):
        index.knn([0], 1, metric="manhattan")
    with pytest.raises(OpError, match=r"Index\.pairs: radius"):
        index.pairs(-1)


def test_pairs_beyond_memory_are_refused():
    with pytest.raises(MemoryError):
        Index(np.zeros((2_000_000, 1), np.float32)).pairs(1)
