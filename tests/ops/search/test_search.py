"""The searches against Open3D's recorded answers and against plain NumPy."""

import numpy as np
import pytest
from support import CLOUD_KINDS, FLOATS, assert_same, golden, make_cloud, random_splits

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels

SEARCHES = ["knn_search", "radius_search", "fixed_radius_search"]


def distances_to(query, points, metric):
    with np.errstate(over="ignore", invalid="ignore"):
        d = np.abs(points - query)
        d = d * d if metric == "L2" else d
        return d.max(axis=1) if metric == "Linf" else d[:, 0] + d[:, 1] + d[:, 2]


def reference(
    op,
    points,
    queries,
    size,
    points_row_splits=None,
    queries_row_splits=None,
    index_dtype=np.int32,
    metric="L2",
    ignore_query_point=False,
    return_distances=False,
    normalize_distances=False,
):
    """`size` is k, the radii or the radius. Radius rows are in the order of their indices."""
    starts = [0, len(points)] if points_row_splits is None else points_row_splits
    query_starts = [0, len(queries)] if queries_row_splits is None else queries_row_splits
    indices, distances = [np.zeros(0, index_dtype)], [np.zeros(0, points.dtype)]
    for q, query in enumerate(queries):
        item = np.searchsorted(query_starts, q, side="right") - 1
        own = points[starts[item] : starts[item + 1]]
        d = distances_to(query, own, metric)
        if op == "knn_search":
            row = np.argsort(d, kind="stable")[: min(size, len(d))]
        else:
            limit = points.dtype.type(size[q] if op == "radius_search" else size)
            limit = limit * limit if metric == "L2" else limit
            near = d < limit if op == "radius_search" else d <= limit
            row = np.flatnonzero(near & np.isfinite(own).all(axis=1) & np.isfinite(query).all())
        if ignore_query_point:
            row = row[(own[row] != query).any(axis=1)]
        indices.append((row + starts[item]).astype(index_dtype))
        distances.append(d[row] / limit if normalize_distances else d[row])
    return (
        np.concatenate(indices),
        np.cumsum([len(row) for row in indices]),
        np.concatenate(distances if return_distances else distances[:1]),
    )


def by_index(index, splits, distance):
    order = np.lexsort([index, np.repeat(np.arange(len(splits) - 1), np.diff(splits))])
    return index[order], splits, distance[order] if len(distance) else distance


def check(op, points, queries, size, **options):
    options.setdefault("return_distances", True)
    got = getattr(ops, op)(points, queries, size, **options)
    wanted = reference(op, points, queries, size, **options)
    assert_same(got if op == "knn_search" else by_index(*got), wanted)
    return got


def size_for(op, queries, k, radius):
    return {"knn_search": k, "radius_search": np.full(len(queries), radius)}.get(op, radius)


def assert_close(got, wanted):
    assert_same(got[:2], wanted[:2])
    assert got[2].dtype == wanted[2].dtype
    np.testing.assert_allclose(got[2], wanted[2], rtol=1e-5 if got[2].dtype == "f4" else 1e-12)


def fields(wanted):
    return [wanted[name] for name in ops.return_types.knn_search._fields]


@golden("knn_search")
def test_knn_golden(given, wanted):
    assert_close(ops.knn_search(**given), fields(wanted))


@golden("radius_search")
def test_radius_golden(given, wanted):
    assert_close(by_index(*ops.radius_search(**given)), by_index(*fields(wanted)))


@golden("fixed_radius_search")
def test_fixed_radius_golden(given, wanted):
    table = ops.build_spatial_hash_table(
        given["points"], given["radius"], given["points_row_splits"], 1 / 64
    )
    got = ops.fixed_radius_search(**given, **table._asdict())
    assert_close(by_index(*got), by_index(*fields(wanted)))


@golden("build_spatial_hash_table")
def test_hash_table_golden(given, wanted):
    for name, array in ops.build_spatial_hash_table(**given)._asdict().items():
        assert (array.dtype, array.shape) == (wanted[name].dtype, wanted[name].shape)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", CLOUD_KINDS)
@pytest.mark.parametrize("op", SEARCHES)
def test_random_calls(op, kind, dtype):
    rng = np.random.default_rng([SEARCHES.index(op), CLOUD_KINDS.index(kind)])
    for _ in range(12):
        points = make_cloud(rng, kind, rng.choice([1, 15, 33, 200, 1500]), dtype)
        queries = make_cloud(rng, kind, rng.choice([1, 7, 70]), dtype)
        queries[::3] = rng.choice(points, len(queries[::3]))
        options = {
            "metric": rng.choice(["L1", "L2", "Linf"][: 3 if op == "fixed_radius_search" else 2]),
            "index_dtype": rng.choice([np.int32, np.int64]),
            "ignore_query_point": rng.random() < 0.4,
            "return_distances": rng.random() < 0.7,
        }
        if rng.random() < 0.5:
            options["points_row_splits"] = random_splits(rng, len(points), 4)
            options["queries_row_splits"] = random_splits(rng, len(queries), 4)
        if len(points) <= 200 and rng.random() < 0.5:
            queries = points.copy()
            options["queries_row_splits"] = options.get("points_row_splits")
        size = size_for(op, queries, rng.choice([1, 3, 8, 20, 150]), rng.choice([0, 1, 2, 3.5, 30]))
        if op == "radius_search":
            size = size * rng.choice([0, 1, 1, 2], len(size))
            options["normalize_distances"] = rng.random() < 0.5
        check(op, points, queries, size, **options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["uniform", "lattice"])
def test_every_k(kind, dtype):
    rng = np.random.default_rng(1)
    points, queries = make_cloud(rng, kind, 1200, dtype), make_cloud(rng, kind, 19, dtype)
    for k in [*range(1, 35), 63, 64, 65, 127, 128, 129, 130, 400, 799, 1199, 1200, 1201, 2**62]:
        check("knn_search", points, queries, k)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", SEARCHES)
def test_every_small_count(op, dtype):
    rng = np.random.default_rng(2)
    for count in range(70):
        points = make_cloud(rng, "uniform", count, dtype)
        check(op, points, points, size_for(op, points, 9, 1.5))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", CLOUD_KINDS)
@pytest.mark.parametrize("op", SEARCHES)
def test_rows_of_a_large_search(op, kind, dtype):
    rng = np.random.default_rng(3)
    points = make_cloud(rng, kind, 20000, dtype)
    radius = 0.02 if kind == "clusters" else 2
    index, splits, distance = getattr(ops, op)(
        points, points, size_for(op, points, 16, radius), return_distances=True
    )
    picked = rng.choice(len(points), 25)
    rows = np.concatenate([np.arange(splits[q], splits[q + 1]) for q in picked])
    got = index[rows], np.cumsum([0, *np.diff(splits)[picked]]), distance[rows]
    size = size_for(op, picked, 16, radius)
    wanted = reference(op, points, points[picked], size, return_distances=True)
    assert_same(got if op == "knn_search" else by_index(*got), wanted)


@pytest.mark.parametrize("ignore", [False, True])
@pytest.mark.parametrize("op", SEARCHES)
def test_few_wide_queries_among_many_points(op, ignore):
    rng = np.random.default_rng(4)
    points = make_cloud(rng, "duplicates", 40000, np.float32)
    for queries in points[:1], points[:40], points[:3] + 500:
        check(op, points, queries, size_for(op, queries, 9000, 14), ignore_query_point=ignore)


@pytest.mark.parametrize("op", SEARCHES)
def test_many_tiny_items(op):
    rng = np.random.default_rng(5)
    points, splits = make_cloud(rng, "uniform", 900, np.float32), random_splits(rng, 900, 700)
    size = size_for(op, points, 2, 6)
    check(op, points, points, size, points_row_splits=splits, queries_row_splits=splits)


@pytest.mark.parametrize("op", SEARCHES)
def test_nothing_there(op):
    some, none = make_cloud(np.random.default_rng(6), "uniform", 30, "f4"), np.zeros((0, 3), "f4")
    for points, queries in (none, some), (some, none), (none, none):
        assert check(op, points, queries, size_for(op, queries, 3, 2))[0].shape == (0,)
    no_items = {"points_row_splits": [0], "queries_row_splits": [0]}
    check(op, none, none, size_for(op, none, 3, 2), **no_items)
    hole = {"points_row_splits": [0, 10, 10, 30], "queries_row_splits": [0, 10, 20, 30]}
    for ignore in False, True:
        found = check(op, some, some, size_for(op, some, 3, 9), ignore_query_point=ignore, **hole)
        lengths = np.diff(found.neighbors_row_splits)
        assert lengths[:10].all() and not lengths[10:20].any() and lengths[20:].all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("radius", [1.5, np.inf])
def test_missing_returns(bad, radius):
    points = make_cloud(np.random.default_rng(7), "uniform", 40, np.float32)
    points[3, 0] = points[27, 2] = bad
    for op in SEARCHES[1:]:
        found = check(op, points, points, size_for(op, points, None, radius))
        assert not np.isin([3, 27], found.neighbors_index).any()
        check(op, np.full((5, 3), bad, "f4"), points, size_for(op, points, None, radius))
    with pytest.raises(OpError, match=rf"points must be finite, got {bad} at \[3, 0\]"):
        ops.knn_search(points, points[:1], 1)
    with pytest.raises(OpError, match="queries must be finite"):
        ops.knn_search(points[:1], points, 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_overflowing_and_subnormal_distances(dtype):
    rng = np.random.default_rng(8)
    for scale in np.finfo(dtype).max, np.sqrt(np.finfo(dtype).tiny), np.finfo(dtype).tiny / 8:
        points = (rng.uniform(-1, 1, (300, 3)) * scale).astype(dtype)
        for metric in "L1", "L2":
            for k in 2, 20, 150:
                check("knn_search", points, points[:20], k, metric=metric, ignore_query_point=True)
            for op in SEARCHES[1:]:
                for radius in 0, np.inf:
                    size = size_for(op, points[:20], None, radius)
                    check(op, points, points[:20], size, metric=metric, ignore_query_point=True)


@pytest.mark.parametrize("metric", ["L1", "L2", "Linf"])
@pytest.mark.parametrize(("dtype", "index_dtype"), [("f4", "i8"), ("f8", "i4")])
def test_sorted_rows(metric, dtype, index_dtype):
    points = make_cloud(np.random.default_rng(0), "lattice", 900, dtype)
    arguments = points, points[:99] * 2, 3
    options = {"metric": metric, "ignore_query_point": True, "index_dtype": index_dtype}
    index, splits, distances = ops.fixed_radius_search(*arguments, return_distances=True, **options)
    order = np.lexsort([index, distances, np.repeat(np.arange(99), np.diff(splits))])
    for wanted in True, False:
        got = ops.fixed_radius_search(*arguments, return_distances=wanted, sort=True, **options)
        assert_same(got, (index[order], splits, distances[order if wanted else order[:0]]))


def test_negative_zero_is_the_query_position():
    found = ops.fixed_radius_search(
        [[0.0, -0.0, 0], [1, 0, 0]], [[-0.0, 0, 0]], 2, ignore_query_point=True
    )
    assert found.neighbors_index.tolist() == [1]


def test_a_capped_search_gives_the_nearest():
    rng = np.random.default_rng(9)
    angle, reach = rng.uniform(0, 2 * np.pi, 400), np.sqrt(rng.random(400))
    disc = np.stack([reach * np.cos(angle), reach * np.sin(angle), 0 * reach], axis=1)
    assert ops.knn_search(disc, [[0, 0, 0]], 50)[0].tolist() == np.argsort(reach)[:50].tolist()


# In quadratic time, none of the next three would finish.


@pytest.mark.parametrize("k", [3, 16])
def test_a_pile_of_duplicates(k):
    points = np.ones((400_000, 3), np.float32)
    assert (ops.knn_search(points, points, k)[0].reshape(-1, k) == np.arange(k)).all()
    assert (ops.knn_search(points, points[:20000] + 1, 130)[0].reshape(-1, 130) == range(130)).all()
    assert ops.fixed_radius_search(points, points, k, ignore_query_point=True)[0].size == 0


@pytest.mark.parametrize(("dtype", "top"), [(np.float32, 100), (np.float64, 1000)])
def test_powers_of_two(dtype, top):
    rng = np.random.default_rng(10)
    points = (2.0 ** rng.integers(0, top + 1, (200_000, 3))).astype(dtype)
    points[::2, 1:] = 0
    found = ops.knn_search(points, points, 5, metric="L1")[0].reshape(-1, 5)
    assert_same(found[:10].ravel(), reference("knn_search", points, points[:10], 5, metric="L1")[0])


def test_an_exploding_result():
    points = np.random.default_rng(11).random((2_000_000, 3), np.float32)
    with pytest.raises(MemoryError):
        ops.fixed_radius_search(points, points, 2)
    with pytest.raises(MemoryError, match=r"neighbors_index, of shape \[4000000000000\]"):
        ops.knn_search(points, points, 2**32 + 1 << 8)
    assert ops.knn_search(points, points[7:8], 1)[0].tolist() == [7]


def test_dtypes_widen_and_settings_do_not():
    points = np.array([[0, 0, 0], [1, 2, 2]])
    for of_points, of_queries, result in [
        ("f4", "f4", "f4"),
        ("f4", "f8", "f8"),
        ("f2", "f2", "f4"),
        ("u1", "f4", "f8"),
        ("i8", "i8", "f8"),
    ]:
        found = ops.radius_search(
            points.astype(of_points), points.astype(of_queries), [4.0, 3.0], return_distances=True
        )
        assert_same(by_index(*found)[2], np.array([0, 9, 0], result))
    tenth = np.array([[0, 0, 0], [0.1, 0, 0]], np.float32)
    assert len(ops.fixed_radius_search(tenth, tenth[:1], 0.1, metric="L1")[0]) == 2


POINTS = np.zeros((4, 3), np.float32)


@pytest.mark.parametrize(
    ("op", "change", "message"),
    [
        ("knn_search", {"k": 0}, "k must be >= 1, got 0"),
        ("knn_search", {"metric": "Linf"}, "metric must be one of 'L1', 'L2', got 'Linf'"),
        ("knn_search", {"index_dtype": "f4"}, "index_dtype must be int32 or int64, got float32"),
        ("knn_search", {"points": np.zeros((4, 4))}, r"points has invalid shape \[4, 4\]"),
        (
            "knn_search",
            {"queries": [1, 2, 3]},
            r"queries has invalid shape \[3\]; expected \[Q, 3\]",
        ),
        ("knn_search", {"points": POINTS * 1j}, "points must have a dtype .* got complex64"),
        ("knn_search", {"points_row_splits": [0, 3]}, "points_row_splits must end at N, got 3"),
        ("knn_search", {"points_row_splits": [1, 4]}, "points_row_splits must start at 0"),
        ("knn_search", {"points_row_splits": [0.0, 4.0]}, "must have an integer dtype"),
        ("knn_search", {"points_row_splits": []}, "points_row_splits has invalid shape"),
        ("knn_search", {"points_row_splits": [0, 2, 4]}, "queries_row_splits is None"),
        ("knn_search", {"queries_row_splits": [0, 2, 4]}, "queries_row_splits has invalid shape"),
        ("knn_search", {"points": np.broadcast_to(POINTS[0], (2**31, 3))}, "N < 2147483648"),
        ("radius_search", {"radii": [1, 1, -1, 1]}, r"radii must be >= 0, got -1 at \[2\]"),
        ("radius_search", {"radii": [1, 1, np.nan, 1]}, "radii must be >= 0, got nan"),
        ("radius_search", {"radii": [1, 1]}, r"radii has invalid shape .* Q = 4 \(from queries\)"),
        ("fixed_radius_search", {"radius": -1e-60}, "radius must be >= 0"),
        ("fixed_radius_search", {"radius": np.nan}, "radius must be >= 0, got nan"),
    ],
)
def test_errors(op, change, message):
    size = {"knn_search": {"k": 1}, "radius_search": {"radii": [1] * 4}}.get(op, {"radius": 1})
    with pytest.raises(OpError, match=f"^{op}: .*{message}"):
        getattr(ops, op)(**{"points": POINTS, "queries": POINTS, **size, **change})


def test_hash_table_sizes_and_errors():
    points = np.zeros((300, 3))
    table = ops.build_spatial_hash_table(points, 1, [0, 0, 59, 300], 0.1, 20)
    assert table.hash_table_splits.tolist() == [0, 1, 6, 26]
    assert [len(array) for array in table] == [300, 27, 4]
    for arguments, name in [
        ((-1, None, 1), "radius"),
        ((1, None, -1), "hash_table_size_factor"),
        ((1, None, np.inf), "hash_table_size_factor"),
        ((1, None, 1, 0), "max_hash_table_size"),
        ((1, None, 1e300, 2**31), r"fewer than 2\^31 cells"),
    ]:
        with pytest.raises(OpError, match=name):
            ops.build_spatial_hash_table(points, *arguments)


def test_a_damaged_table_changes_nothing():
    points = make_cloud(np.random.default_rng(12), "uniform", 99, np.float32)
    junk = np.array([-5, 2**31 - 1], np.int32)
    got = ops.fixed_radius_search(points, points, 1, None, None, junk, junk, junk)
    assert_same(got, ops.fixed_radius_search(points, points, 1))
