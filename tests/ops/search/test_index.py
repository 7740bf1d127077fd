import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import FLOATS, assert_same, run_python

from open3dlike import Index, OpError

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_dims = pytest.mark.parametrize("dims", [1, 2, 3, 4, 9, 40])


class Scene:
    """Three items, the middle one without points. Small integers make every distance exact."""

    def __init__(self, dims, dtype):
        self.rng = np.random.default_rng(dims)
        side = max(round(1500 ** (1 / dims)), 3)
        self.points = self.rng.integers(0, side, (1300, dims)).astype(dtype)
        self.queries = self.rng.integers(-1, side + 1, (90, dims)).astype(dtype)
        self.queries[:20] = self.points[:20]
        point_splits, self.splits = [0, 1290, 1290, 1300], [0, 83, 87, 90]
        self.index = Index(self.points, point_splits)
        distances = np.sqrt(((self.queries[:, None] - self.points) ** 2).sum(axis=2))
        query_items, point_items = (
            np.repeat([0, 1, 2], np.diff(splits)) for splits in (self.splits, point_splits)
        )
        distances[query_items[:, None] != point_items] = np.nan
        self.order = np.argsort(distances, axis=1, kind="stable")
        self.distances = np.take_along_axis(distances, self.order, axis=1)

    def radii(self):
        """Each is the distance of some point."""
        places = self.rng.choice([0, 3, 9, 60, 400, 1289], len(self.queries))
        return np.nan_to_num(self.distances[np.arange(len(places)), places], nan=np.inf)


@each_float
@each_dims
def test_knn(dims, dtype):
    scene = Scene(dims, dtype)
    for k in 1, 4, 7, 20, 128, 129, 700, 1300:
        for limit in np.inf, 0, *scene.distances[0, [5, 300]]:
            inside = scene.distances[:, :k] <= limit
            wanted = (
                np.where(inside, scene.order[:, :k], -1),
                np.where(inside, scene.distances[:, :k], dtype(np.inf)),
            )
            got = scene.index.knn(scene.queries, k, max_distance=limit, row_splits=scene.splits)
            assert_same(got, wanted)


@each_float
@each_dims
def test_radius_and_count(dims, dtype):
    scene = Scene(dims, dtype)
    for radius in 0, np.inf, scene.distances[0, 30], scene.radii():
        arguments, splits = (scene.queries, radius), {"row_splits": scene.splits}
        inside = scene.distances <= np.reshape(radius, (-1, 1))
        assert_same(scene.index.count(*arguments, **splits), inside.sum(axis=1))
        for most in None, 0, 5, 200, 2**62:
            kept = inside & (np.arange(1300) < (1300 if most is None else most))
            wanted = scene.order[kept], np.append(0, kept.sum(1).cumsum()), scene.distances[kept]
            options = {"max_neighbors": most, **splits}
            got = scene.index.radius(*arguments, sort=True, return_distances=True, **options)
            assert_same(got, wanted)
            free = scene.index.radius(*arguments, return_distances=True, **options)
            order = np.lexsort([free.indices, free.distances, np.nonzero(kept)[0]])
            assert_same((free.indices[order], free.row_splits, free.distances[order]), wanted)
            bare = scene.index.radius(*arguments, **options)
            assert_same(bare, (*free[:2], np.zeros(0, dtype)))


@each_float
@each_dims
def test_a_returned_distance_is_inside_its_own_radius(dims, dtype):
    rng = np.random.default_rng(0)
    points, queries = (rng.normal(size=(count, dims)).astype(dtype) for count in (3000, 300))
    index = Index(points)
    indices, distances = index.knn(queries, 10)
    wanted = np.linalg.norm(points[indices] - queries[:, None], axis=2)
    np.testing.assert_allclose(distances, wanted, rtol=1e-5)
    assert (index.count(queries, distances[:, -1]) >= 10).all()
    assert (index.count(queries, np.nextafter(distances[:, -1], dtype(0))) < 10).all()
    for row in range(0, 300, 50):
        assert_same(index.knn(queries[row], 10), (indices[[row]], distances[[row]]))


@pytest.mark.parametrize("dims", [2, 3, 8])
def test_duplicates_and_skewed_data(dims):
    index, queries = Index(np.ones((20000, dims))), np.ones((20000, dims))
    assert (index.knn(queries, 3).indices == [0, 1, 2]).all()
    assert (index.count(queries, 0) == 20000).all()
    assert (index.radius(queries, 1, max_neighbors=2).indices.reshape(-1, 2) == [0, 1]).all()
    points = np.outer(2.0 ** np.arange(101), np.ones(dims))
    assert_same(Index(points).knn(points[2:], 2).indices[:, 1], np.arange(1, 100))


def test_overflowing_distances_are_infinite_but_not_padding():
    index = Index(np.array([[3e38, 0], [-3e38, 0], [0, 0]], np.float32))
    indices, distances = index.knn(np.float32([0, 0]), 4)
    assert (indices.tolist(), distances.tolist()) == ([[2, 0, 1, -1]], [[0] + [np.inf] * 3])
    assert index.count(np.zeros((2, 2), "f4"), [1e30, np.inf]).tolist() == [1, 3]


@pytest.mark.parametrize("dims", [2, 3, 5])
def test_nothing_there(dims):
    none, some = np.zeros((0, dims)), np.zeros((2, dims))
    assert_same(Index(none).knn(some, 3), (np.full((2, 3), -1), np.full((2, 3), np.inf)))
    for index in Index(some), Index(none, [0]):
        splits = None if index.__getstate__()[1].size else [0]
        assert index.knn(none, 3, row_splits=splits).indices.shape == (0, 3)
        assert index.count(none, 1, row_splits=splits).shape == (0,)
        assert index.radius(none, 1, sort=True, row_splits=splits).row_splits.tolist() == [0]
    for sort in False, True:
        assert Index(none).radius(some, 1, sort=sort).row_splits.tolist() == [0, 0, 0]
        assert Index(some).radius(none, 1, sort=sort).row_splits.tolist() == [0]


def test_a_single_query_may_name_its_item():
    index = Index([[0, 0], [1, 0], [2, 0]], [0, 1, 3])
    assert index.knn([0, 0], 1, row_splits=[0, 0, 1]).indices.tolist() == [[1]]
    assert index.count([0, 0], [5], row_splits=[0, 0, 1]).tolist() == [2]
    for splits in None, [0, 0, 0], [0, 2, 1], [1, 1, 1], [0, 1]:
        with pytest.raises(OpError, match="row_splits"):
            index.knn([0, 0], 1, row_splits=splits)


def test_it_owns_its_points():
    points = np.array([[0.1, 0.2], [5, 5]], np.float32)
    index, query = Index(points), points[0].copy()
    points[:] = np.nan
    assert_same(index.knn(query, 1), (np.array([[0]]), np.zeros((1, 1), np.float32)))


def test_a_query_is_not_rounded():
    index = Index(np.float32([[5e6, 0]]))
    assert index.count([5e6 + 0.24, 0], 0.1).tolist() == [0]
    assert_same(index.knn([5e6 + 0.24, 0], 1).distances, np.float32([[0.24]]))
    assert index.count([5e6, 1 + 1e-9], 1).tolist() == [0]
    assert index.knn([0, 1e300], 1).distances.tolist() == [[np.inf]]


@each_dims
def test_mixed_precision_finds_what_a_float64_index_would(dims):
    rng = np.random.default_rng(dims)
    points = (rng.normal(size=(900, dims)) * 4 + 5e6).astype(np.float32)
    queries, radii = rng.normal(size=(70, dims)) * 4 + 5e6, rng.random(70) * 6 * dims**0.5
    narrow, wide = Index(points), Index(points.astype(float))
    for search in (
        lambda index, queries: index.knn(queries, 7, max_distance=4 * dims**0.5),
        lambda index, queries: index.knn(queries, 1000),
        lambda index, queries: index.radius(queries, radii, return_distances=True),
        lambda index, queries: index.radius(queries, radii, sort=True, return_distances=True),
    ):
        wanted = search(wide, queries)
        assert_same(search(narrow, queries), (*wanted[:-1], wanted[-1].astype(np.float32)))
        assert_same(search(wide, points[:70]), search(wide, points[:70].astype(float)))
    assert_same(narrow.count(queries, radii), wide.count(queries, radii))
    assert (narrow.count(queries, narrow.knn(queries, 9).distances[:, -1]) >= 9).all()


@each_float
@each_dims
def test_missing_rows_are_omitted(dims, dtype):
    rng = np.random.default_rng(dims)
    points = rng.integers(0, 9, (700, dims)).astype(dtype)
    bad = (rng.random(700) < 0.3) | (np.arange(700) >= 690)
    points[bad, rng.integers(0, dims, bad.sum())] = rng.choice([np.nan, np.inf, -np.inf], bad.sum())
    rows, splits = np.append(np.flatnonzero(~bad), -1), [0, 20, 690, 700]
    clean_splits = np.searchsorted(rows[:-1], splits)
    clean, built = Index(points[~bad], clean_splits), Index(points, splits, nan_policy="omit")
    for index in built, pickle.loads(pickle.dumps(built)):
        for k in 1, 18, 600:
            got = index.knn(points, k, row_splits=splits)
            wanted = clean.knn(points[~bad], k, row_splits=clean_splits)
            assert_same((got[0][~bad], got[1][~bad]), (rows[wanted[0]], wanted[1]))
            assert (got.indices[bad] == -1).all() and np.isnan(got.distances[bad]).all()
        for sort in False, True:
            got = index.radius(points, 2 * dims**0.5, sort=sort, row_splits=splits)
            wanted = clean.radius(points[~bad], 2 * dims**0.5, sort=sort, row_splits=clean_splits)
            assert_same(got.indices, rows[wanted.indices])
            assert_same(index.count(points, 2 * dims**0.5, row_splits=splits), np.diff(got[1]))
            assert not np.diff(got.row_splits)[bad].any()
    with pytest.raises(OpError, match="nan_policy"):
        Index(points)


def test_points_on_a_line_and_no_queries():
    for points in [0, 5, 2], np.array([0, 5, 2]), range(0, 6, 2):
        assert Index(points).count([0, 9, 1], 1.5).tolist() == [1, 0, 2]
    index = Index(np.zeros((4, 3), np.float32))
    assert_same(index.knn([], 2), (np.zeros((0, 2), np.int64), np.zeros((0, 2), np.float32)))
    assert index.radius([], 1).row_splits.tolist() == [0]
    assert index.count([], []).shape == (0,)


class Labelled(Index):
    __slots__ = ("unit",)


def test_copies_and_pickles_keep_attributes():
    index = Labelled([[0, 0], [3, 4]])
    index.unit, index.labels, index.itself = "m", ["car", "tree"], index
    for other in copy.copy(index), copy.deepcopy(index), pickle.loads(pickle.dumps(index)):
        assert (type(other), other.unit, other.labels) == (Labelled, "m", ["car", "tree"])
        assert other.knn([3, 3], 1).indices.tolist() == [[1]]
    assert other.itself is other


@each_float
@each_dims
def test_pickles_hold_a_format_number_the_points_and_the_splits(dims, dtype):
    scene = Scene(dims, dtype)
    number, *arrays, attributes, slots = scene.index.__getstate__()
    assert (number, attributes, slots) == (2, {}, {})
    assert_same(arrays, [scene.points, np.array([0, 1290, 1290, 1300])])
    for index in pickle.loads(pickle.dumps(scene.index)), copy.deepcopy(scene.index):
        assert_same(
            index.knn(scene.queries, 9, row_splits=scene.splits),
            scene.index.knn(scene.queries, 9, row_splits=scene.splits),
        )


def test_a_stored_pickle_loads_and_a_newer_one_is_refused():
    stored = b"copen3dlike\nIndex\n)\x81(I%d\n((I0\nI0\nl(I3\nI4\nll(I0\nI2\nltb."
    assert b"_index" not in pickle.dumps(Index([[0.0]]))
    assert pickle.loads(stored % 1).knn([0, 0], 2).distances.tolist() == [[0, 5]]
    with pytest.raises(ValueError, match=r"format 3.*upgrade"):
        pickle.loads(stored % 3)


def test_threads_may_share_it():
    points = np.random.default_rng(0).random((2000, 3))
    index = Index(points)
    wanted = index.knn(points, 5)
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(index.knn, [points] * 8, [5] * 8):
            assert_same(got, wanted)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_it_survives_a_fork():
    run_python("""
        import os, numpy as np, open3dlike
        points = np.random.default_rng(0).random((20000, 2))
        index = open3dlike.Index(points)
        before = index.knn(points, 5).indices
        if not os.fork():
            os._exit(int((index.knn(points, 5).indices != before).any()))
        assert os.wait()[1] == 0
    """)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Index([[0, np.nan]]), "points.*finite"),
        (lambda _: Index(np.zeros((2, 2, 3))), "points.*invalid shape"),
        (lambda _: Index(np.zeros((3, 0))), "D >= 1"),
        (lambda _: Index([[0]], [0, 2]), "row_splits"),
        (lambda _: Index([[0], [1]], [0, 1, 2]).knn([[0]], 1), "row_splits"),
        (lambda index: index.knn([0, 0, 0], 1), "queries.*invalid shape"),
        (lambda index: index.knn([0, np.inf], 1), "queries.*finite"),
        (lambda index: index.knn([0, 0], 0), "k"),
        (lambda index: index.knn([0, 0], 1, max_distance=np.nan), "max_distance"),
        (lambda index: index.radius([0, 0], -1), "radius"),
        (lambda index: index.radius([[0, 0]], [1, 2]), "radius.*invalid shape"),
        (lambda index: index.count([0, 0], []), "radius.*invalid shape"),
        (lambda index: index.count([0, 0], [1, 2]), "radius.*invalid shape"),
        (lambda index: index.radius([0, 0], 1, max_neighbors=-1), "max_neighbors"),
        (lambda index: index.count([0, 0], 1, row_splits=[0, 2]), "row_splits"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(OpError, match=rf"^Index(\.knn|\.radius|\.count)?: .*{message}"):
        call(Index(np.zeros((4, 2), np.float32)))


def test_a_result_too_large_is_refused():
    with pytest.raises(MemoryError, match=r"^Index\.knn"):
        Index([[0.0]]).knn([[0], [1]], 2**62)
