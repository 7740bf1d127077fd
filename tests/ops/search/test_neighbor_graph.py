import sys

import numpy as np
import pytest
from support import FLOATS, assert_same

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_dims = pytest.mark.parametrize("dims", [1, 2, 3, 5, 33])
SPLITS = {"row_splits": [0, 290, 290, 297, 300], "queries_row_splits": [0, 60, 64, 70, 70]}


def make_points(dims, dtype):
    """Small integers, so that distances are exact and tie, with a pile and two missing rows."""
    side = max(round(300 ** (1 / dims)), 3)
    points = np.random.default_rng(dims).integers(0, side, (300, dims)).astype(dtype)
    points[20:100:2] = points[3]
    points[[7, 295], -1] = np.nan, np.inf
    return points


def distances_between(points, queries, splits, query_splits, power=2):
    with np.errstate(invalid="ignore"):
        distances = (abs(queries[:, None] - points) ** power).sum(axis=2)
    items, query_items = (np.repeat(np.arange(4), np.diff(each)) for each in (splits, query_splits))
    return np.where((query_items[:, None] == items) & np.isfinite(distances), distances, np.nan)


def edges_of(keys, k):
    """The k lowest keys of each row that are not NaN."""
    order = np.argsort(keys, axis=1, kind="stable")[:, :k]
    kept = ~np.isnan(np.take_along_axis(keys, order, axis=1))
    return np.stack([order[kept], np.nonzero(kept)[0]])


def by_index(edges):
    return edges[:, np.lexsort(edges)]


@each_float
@each_dims
@pytest.mark.parametrize("around", ["others", "loop", "queries"])
def test_agrees_with_numpy(around, dims, dtype):
    points = make_points(dims, dtype)
    if around == "queries":
        options = {"queries": points[:70], **SPLITS}
        distances = distances_between(points, points[:70], *SPLITS.values())
    else:
        options = {"loop": around == "loop", "row_splits": SPLITS["row_splits"]}
        distances = distances_between(points, points, *[SPLITS["row_splits"]] * 2)
    if around == "others":
        np.fill_diagonal(distances, np.nan)
    for radius in None, 0, 2, 6:
        keys = distances if radius is None else np.where(distances <= radius**2, distances, np.nan)
        for k in 1, 8, 16, 21, 70, 200, sys.maxsize:
            got = ops.neighbor_graph(points, k, radius, nan_policy="omit", **options)
            assert_same(got, edges_of(keys, k))
        if radius is not None:
            got = ops.neighbor_graph(points, radius=radius, nan_policy="omit", **options)
            assert (np.diff(got[1]) >= 0).all()
            assert_same(by_index(got), by_index(edges_of(keys, None)))


@each_float
@each_dims
@pytest.mark.parametrize(
    ("metric", "keep"), [("L1", "nearest"), ("L2", "nearest"), ("L2", "first")]
)
def test_the_rules_of_other_packages(metric, keep, dims, dtype):
    points, power = make_points(dims, dtype), int(metric[1])
    distances = distances_between(points, points[:70], *SPLITS.values(), power)
    options = {"metric": metric, "keep": keep, **SPLITS}
    for radius in (0, 2, 7, 25, np.inf) if keep == "first" else (None, 0, 2, 7, 25):
        keys = distances if keep == "nearest" else np.zeros_like(distances)
        keys = np.where(distances < (np.inf if radius is None else radius**power), keys, np.nan)
        others = np.where(np.eye(70, 300), np.nan, keys)
        for k in 0, 1, 9, 80, 400:
            arguments, wanted = (points, points[:70], k, radius), edges_of(keys, k)
            for same_index, edges in {
                "keep": wanted,
                "skip": edges_of(others, k),
                "drop": wanted[:, wanted[0] != wanted[1]],
            }.items():
                got = ops._internal.search_edges(*arguments, same_index=same_index, **options)
                assert_same(got, edges)
            got = ops._internal.search_edges(*arguments, query_first=True, **options)
            assert_same(got, wanted[::-1])
            indices, padded = np.full((70, k), -1), np.full((70, k), np.inf, dtype)
            found = np.arange(k) < np.bincount(wanted[1], minlength=70)[:, None]
            indices[found], padded[found] = wanted[0], distances[wanted[1], wanted[0]]
            assert_same(ops._internal.search_padded(*arguments, **options), (indices, padded))
        if radius is not None:
            got = ops._internal.search_edges(points, points[:70], None, radius, **options)
            assert_same(by_index(got), by_index(edges_of(keys, None)))


@each_float
@pytest.mark.parametrize("dims", [2, 3, 20])
def test_cosine_ranks_by_angle_at_any_length(dims, dtype):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(200, dims))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = (directions * 10.0 ** rng.integers(-30, 30, (200, 1))).astype(dtype)
    points[5], directions[5] = 0, np.nan
    got = ops._internal.search_edges(points, points[:20], 4, metric="cosine")
    assert_same(got, edges_of(-directions[:20] @ directions.T, 4))


def test_nothing_there():
    none, some = np.zeros((0, 4)), np.zeros((1, 4))
    for options in {"k": 3}, {"radius": 1}, {"k": 99, "radius": 1}:
        for points, queries in (none, None), (some, None), (none, some), (some, none):
            got = ops.neighbor_graph(points, queries=queries, **options)
            assert_same(got, np.zeros((2, 0), np.int64))


@pytest.mark.parametrize("options", [{"k": 10**6}, {"radius": 2}, {"k": 10**6, "radius": 2}])
def test_an_exploding_graph_is_refused(options):
    with pytest.raises(MemoryError):
        ops.neighbor_graph(np.random.default_rng(0).random((10**6, 2), np.float32), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "k.*radius"),
        ({"k": 0}, "k must"),
        ({"radius": -1}, "radius must"),
        ({"k": 1, "points": [[np.nan]]}, "points.*nan_policy"),
        ({"k": 1, "queries": [[0]]}, "queries.*invalid shape"),
        ({"k": 1, "queries_row_splits": [0, 4]}, "queries_row_splits"),
        ({"k": 1, "queries": [[0, 0]], "row_splits": [0, 2, 4]}, "queries_row_splits"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(OpError, match=message):
        ops.neighbor_graph(**{"points": np.zeros((4, 2)), **options})
