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


def test_a_missing_point_is_an_error_by_default():
    with pytest.raises(OpError, match="points"):
        ops.nearest_neighbors([[0, np.nan]], [[0, 0]], 1)
