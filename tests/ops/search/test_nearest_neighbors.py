import numpy as np
import pytest

from open3dlike import Index, OpError, ops

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("dims", [1, 2, 3, 5, 40])
@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f4", "f8"), ("f8", "f4"), ("f8", "f8")])
@pytest.mark.parametrize(("k", "max_distance"), [(1, np.inf), (7, np.inf), (300, 1.5)])
def test_it_is_an_index_in_one_call(dims, dtypes, k, max_distance):
    rng = np.random.default_rng(dims)
    points = rng.normal(size=(700, dims)).astype(dtypes[0])
    queries = rng.normal(size=(90, dims)).astype(dtypes[1])
    points[5], queries[7] = np.nan, np.inf
    splits, query_splits = [0, 500, 500, 700], [0, 50, 60, 90]
    index = Index(points, splits, nan_policy="omit")
    expected = index.knn(queries, k, max_distance=max_distance, row_splits=query_splits)
    found = ops.nearest_neighbors(
        points,
        queries,
        k,
        max_distance=max_distance,
        row_splits=splits,
        queries_row_splits=query_splits,
        nan_policy="omit",
    )
    np.testing.assert_array_equal(found.indices, expected.indices, strict=True)
    np.testing.assert_array_equal(found.distances, expected.distances, strict=True)


def test_it_agrees_with_all_distances():
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(400, 3)), rng.normal(size=(50, 3))
    distances = np.linalg.norm(queries[:, None] - points, axis=2)
    found = ops.nearest_neighbors(points, queries, 9)
    np.testing.assert_array_equal(found.indices, distances.argsort(axis=1)[:, :9])
    np.testing.assert_allclose(found.distances, np.sort(distances, axis=1)[:, :9], rtol=1e-14)


@pytest.mark.parametrize("dims", [3, 11])
def test_a_scan_of_the_rows_leaves_out_what_is_missing(dims):
    points = np.arange(40.0)[:, None] * np.eye(dims)[0]
    points[[1, 9], 1], points[20, 2] = [np.inf, np.nan], 1e200
    queries = np.zeros((3, dims))
    queries[1, 0] = np.nan
    splits = {"row_splits": [0, 0, 40], "queries_row_splits": [0, 1, 3]}
    indices, distances = ops.nearest_neighbors(points, queries, 39, nan_policy="omit", **splits)
    finite = [i for i in range(40) if i not in (1, 9, 20)]
    assert indices.tolist() == [[-1] * 39, [-1] * 39, [*finite, 20, -1]]
    wanted = [[np.inf] * 39, [np.nan] * 39, [*finite, np.inf, np.inf]]
    np.testing.assert_array_equal(distances, wanted)


def test_a_missing_point_is_an_error_by_default():
    with pytest.raises(OpError, match="points"):
        ops.nearest_neighbors([[0, np.nan]], [[0, 0]], 1)
