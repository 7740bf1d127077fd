"""Clouds that lead the search in blocks down each of its paths."""

import numpy as np
import pytest
from support import FLOATS, assert_same

from open3dlike import Index, ops

pytestmark = pytest.mark.kernels


def sheet(rng, count):
    return rng.random((count, 3)) * [1, 1, 0.001]


def lattice(rng):
    return rng.permutation(np.indices((11, 11, 11)).reshape(3, -1).T) / 8


def with_piles(rng):
    return np.repeat(sheet(rng, 40), rng.choice([1, 9, 70, 200], 40, p=[0.5, 0.3, 0.1, 0.1]), 0)


def with_outliers(rng):
    return sheet(rng, 1300) * np.where(rng.random((1300, 1)) < 0.02, 1e4, 1)


#: Each gives the points, and the queries unless they are the points.
SCENES = {
    "sheet": lambda rng: (sheet(rng, 1300), None),
    "lattice": lambda rng: (lattice(rng), None),
    "almost a lattice": lambda rng: (lattice(rng) + rng.normal(0, 1e-6, (1331, 3)), None),
    "piles": lambda rng: (with_piles(rng), None),
    "beside a pile": lambda rng: (
        np.vstack([sheet(rng, 99), np.ones((2500, 3))]),
        sheet(rng, 400) + 1,
    ),
    "outliers": lambda rng: (with_outliers(rng), None),
    "density falls": lambda rng: (sheet(rng, 1300) ** 6, None),
    "other queries": lambda rng: (sheet(rng, 1500), sheet(rng, 500)),
    "sparse queries": lambda rng: (sheet(rng, 6000), sheet(rng, 150)),
    "distant queries": lambda rng: (sheet(rng, 3000), sheet(rng, 400) + np.array([0, 0, 3])),
    "squares beyond float32": lambda rng: (sheet(rng, 700) * 3e20, None),
    "squares below float32": lambda rng: (sheet(rng, 700) * 1e-22, None),
}


@pytest.fixture(
    params=[(name, dtype) for name in SCENES for dtype in FLOATS], ids=str, scope="module"
)
def scene(request):
    name, dtype = request.param
    points, queries = SCENES[name](np.random.default_rng(0))
    points = points.astype(dtype)
    queries = points if queries is None else queries.astype(dtype)
    with np.errstate(over="ignore", under="ignore"):
        x, y, z = ((queries[:, None, axis] - points[:, axis]) ** 2 for axis in range(3))
        return points, queries, x + y + z


def test_nearest(scene):
    points, queries, squares = scene
    order = np.argsort(squares, axis=1, kind="stable")
    index = Index(points)
    for k in 2, 8, 17, 33, 128:
        wanted = order[:, :k]
        distances = np.take_along_axis(squares, wanted, axis=1)
        found = ops.knn_search(points, queries, k, return_distances=True)
        np.testing.assert_array_equal(found.neighbors_index, wanted.ravel())
        np.testing.assert_array_equal(found.neighbors_distance, distances.ravel())
        limit = np.sort(np.sqrt(distances[:, k // 2]))[len(queries) // 2]
        limited = index.knn(queries, k, max_distance=limit).indices
        np.testing.assert_array_equal(limited, np.where(np.sqrt(distances) <= limit, wanted, -1))


@pytest.mark.parametrize("count", [1, 2, 4, 60])
def test_a_few_scattered_queries(scene, count):
    points, queries, squares = scene
    chosen = np.linspace(3, len(queries) - 1, count).astype(int)
    order = np.argsort(squares[chosen], axis=1, kind="stable")
    distances = np.sqrt(np.take_along_axis(squares[chosen], order, axis=1))
    index = Index(points)
    for k in 1, 2, 16, 50, 300:
        wanted = order[:, :k], distances[:, :k]
        assert_same(index.knn(queries[chosen], k), wanted)
        assert_same(ops.nearest_neighbors(points, queries[chosen], k), wanted)


@pytest.mark.parametrize("rank", [12, 300])
def test_within(scene, rank):
    points, queries, squares = scene
    distances = np.sqrt(squares)
    own = np.partition(distances, rank, axis=1)[:, rank]
    index = Index(points)
    for radius in np.sort(own)[len(own) // 2], own:
        inside = distances <= np.reshape(radius, (-1, 1))
        found = index.radius(queries, radius)
        rows = np.repeat(np.arange(len(queries)), np.diff(found.row_splits))
        np.testing.assert_array_equal(
            np.sort(rows * len(points) + found.indices), np.flatnonzero(inside)
        )
        measured = index.radius(queries, radius, return_distances=True)
        np.testing.assert_array_equal(measured.indices, found.indices)
        np.testing.assert_array_equal(measured.distances, distances[rows, found.indices])


def test_rows_are_filled_alike_once_the_kept_bits_have_used_up_their_memory():
    points = sheet(np.random.default_rng(0), 40_000).astype("f4")
    from_bits = ops.fixed_radius_search(points, points, 0.09)
    measured = ops.fixed_radius_search(points, points, 0.09, return_distances=True)
    assert np.array_equal(from_bits.neighbors_index, measured.neighbors_index)
