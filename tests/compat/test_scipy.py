"""Our k-d trees beside SciPy's own."""

import copy
import inspect
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from support import run_python
from support.stand_ins import run_installed

from open3dlike._open3dlike import rows_as_lists
from open3dlike.compat.scipy import spatial as ours

theirs = pytest.importorskip("scipy.spatial")
each_class = pytest.mark.parametrize("name", ["KDTree", "cKDTree"])
SQUARE = np.array([[0, 0], [1, 0], [0, 2.5], [3, 3.25]])
NAMES = {"X": SQUARE, "NONE": np.empty((0, 2)), "np": np, "inf": np.inf, "nan": np.nan}


class Labelled(ours.KDTree):
    def __init__(self, data, label):
        super().__init__(data)
        self.label = label


def assert_alike(got, wanted):
    assert type(got) is type(wanted)
    if isinstance(wanted, tuple):
        for pair in zip(got, wanted, strict=True):
            assert_alike(*pair)
    elif hasattr(wanted, "nnz"):
        assert got.nnz == wanted.nnz
        assert_alike(got.toarray(), wanted.toarray())
    elif isinstance(wanted, np.ndarray):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.names:
            for field in wanted.dtype.names:
                assert_alike(np.sort(got)[field], np.sort(wanted)[field])
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-14)
        else:
            assert got.tolist() == wanted.tolist()
    elif isinstance(wanted, dict | float):
        assert got == pytest.approx(wanted, rel=1e-14)
    else:
        assert got == wanted


def searches(tree, other, queries, r, p):
    radii = r * np.linspace(0, 1.5, queries[..., 0].size).reshape(queries.shape[:-1])
    for x in queries, queries[0], queries[0, 0], queries[0, 0].tolist():
        for k in 1, 3, [1], [4, 2, 900], np.int32(2), 400:
            yield tree.query(x, k, p=p)
            yield tree.query(x, k, p=p, distance_upper_bound=r, workers=2)
        yield tree.query_ball_point(x, r, p, return_sorted=True)
        yield tree.query_ball_point(x, r, p, workers=-1, return_length=True)
    yield tree.query_ball_point(queries, radii, p)
    yield tree.query_ball_point(queries, radii[0], p, return_length=True)
    yield tree.query_ball_tree(other, r, p)
    yield tree.query_pairs(r, p)
    pairs = tree.query_pairs(r, p, output_type="ndarray")
    yield pairs[np.lexsort(pairs.T)]
    for edges in r, [r, 0, 9 * r, r], np.linspace(0, 3 * r, 7), np.linspace(0, 2 * r, 99):
        yield tree.count_neighbors(other, edges, p)
        yield other.count_neighbors(tree, np.sort(edges, axis=None), p, cumulative=False)
    for output_type in "dok_matrix", "coo_matrix", "dict", "ndarray":
        yield tree.sparse_distance_matrix(other, r, p, output_type)


@each_class
@pytest.mark.parametrize("p", [1, 2, np.inf, 3])
@pytest.mark.parametrize(("count", "dims"), [(20, 1), (300, 2), (300, 3), (150, 7), (70, 50)])
def test_every_search(count, dims, p, name):
    rng = np.random.default_rng(dims)
    points, queries = rng.random((count, dims)), rng.random((3, 11, dims))
    others = np.vstack([points[:5], queries[0]])
    r = np.quantile(np.linalg.norm(points - queries[0, 0], p, axis=1), 0.11)
    trees = [
        [getattr(module, name)(each) for each in (points, others)] for module in (ours, theirs)
    ]
    for pair in zip(*(searches(*each, queries, r, p) for each in trees), strict=True):
        assert_alike(*pair)
    assert ("_original" in vars(trees[0][0])) == (p == 3)


@pytest.mark.parametrize("r", [0.1, 0.2, np.sqrt(0.02), np.sqrt(0.03), 0.3])
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_boundaries_round_as_there(p, r):
    grid = np.indices((6, 6, 6)).reshape(3, -1).T * 0.1
    got, wanted = ours.KDTree(grid), theirs.KDTree(grid, leafsize=999)
    assert got.query_pairs(r, p) == wanted.query_pairs(r, p)
    assert_alike(got.query_ball_point(grid, r, p), wanted.query_ball_point(grid, r, p))
    assert_alike(*(tree.query(grid, 40, 0, p, r)[0] for tree in (got, wanted)))


def test_eps_keeps_what_rounding_puts_beyond_the_radius():
    tree = ours.KDTree(np.arange(30)[:, None] * 0.1)
    assert len(tree.query_pairs(0.1)) < len(tree.query_pairs(0.1, eps=5)) == 29
    rows = tree.query_ball_point(tree.data, 0.1, eps=5).tolist()
    assert rows == tree.query_ball_tree(tree, 0.1, eps=5) == tree.query_ball_tree(tree, 0.15)


CORNERS = """
    T([1, 2]); T([[nan, 0]]); T([[inf, 0]]); T(X, leafsize=0); T(X, leafsize="a"); T([["a"]])
    T(X, 2.5).leafsize; t.leafsize; t.n; t.m; t.maxes; t.mins; t.size; t.indices; t.boxsize
    t.data is X; T(X, copy_data=True).data is X; T(X.T).data; T(X.astype("f4")).data; T(NONE).maxes
    T(X.astype(">f8")).query(X); T(np.broadcast_to(X[1], (1, 2))).query(X[::-2, ::-1])
    t.tree.children; T(X, leafsize=1).tree.split; setattr(t, "n", 1); T(X, boxsize=2)
    T(X, boxsize=4).boxsize; T(X, boxsize=4).query([3.9, 0], 2); T(X, boxsize=4).query_pairs(1.3)
    T(X, boxsize=4).query_ball_tree(T(X, boxsize=4), 1.3); t.query_ball_tree(T(X, boxsize=4), 1.3)
    t.query([0, 0], 0); t.query([0, 0], []); t.query([0, 0], 2.0); t.query([0, 0], 1.0)
    t.query([0, 0], [[1]]); t.query([0, 0, 0]); t.query([]); t.query(0); t.query(NONE, 2)
    t.query(NONE); T([[1], [2]]).query(0); T([[1], [2]]).query([0, 1]); t.query([nan, 0])
    t.query([0, 0], p=0.5); t.query(X, 2, 0, 2, 1); t.query(X, 2, 0, 2, 0); t.query(X, 2, 0, 2, nan)
    t.query(X, workers=0); t.query(X, workers=1.5); t.query(X, workers=None); t.query(X, 1, 0.5)
    T(NONE).query([0, 0]); T(NONE).query(X, 2); t.query(X, range(2, 4)); t.query(X, np.array([1]))
    t.query_ball_point([0, 0], [1, 2]); t.query_ball_point(X, [1]); t.query_ball_point(X, [1, 2])
    t.query_ball_point(X, -1); t.query_ball_point(X, [1, nan, 0, inf]); t.query_ball_point(NONE, 1)
    t.query_ball_point([nan, 0], 1); T(NONE).query_ball_point(X, 1); t.query_ball_point([0], 1)
    t.query_ball_point([0, 0], np.float32(1)); T([[1], [2]]).query_ball_point(0, 1)
    t.query_ball_tree(X, 1); t.query_ball_tree(T([[1]]), 1); t.query_ball_tree(t, [1])
    t.query_ball_tree(T(NONE), 1); T(NONE).query_ball_tree(t, 1); t.query_pairs(inf)
    t.query_pairs(0.1, output_type="ndarray"); t.query_pairs(1, output_type="x")
    T(NONE).query_pairs(1); t.count_neighbors(t, np.array(1)); t.count_neighbors(t, [])
    t.count_neighbors(t, [2, 1], cumulative=False); t.count_neighbors(t, [-inf, 0, inf])
    t.count_neighbors(t, [1, 1, 3, 3], cumulative=False); t.count_neighbors(t, [[1]])
    t.count_neighbors(t, 1, weights=X[:, 0]); t.count_neighbors(T(X), 1, weights=X[:, 0])
    T(NONE).count_neighbors(t, [1, 2]); t.sparse_distance_matrix(T(NONE), 1)
    t.sparse_distance_matrix(T(X + 9), 1, output_type="ndarray")
    t.sparse_distance_matrix(t, 1, output_type="x")
"""


@each_class
def test_corners(name):
    for case in CORNERS.strip().replace("\n", ";").split(";"):
        got, wanted = (
            {**NAMES, "T": tree, "t": tree(SQUARE)}
            for tree in (getattr(ours, name), getattr(theirs, name))
        )
        try:
            result = eval(case, wanted)
        except (ValueError, TypeError, AttributeError) as error:
            with pytest.raises(type(error)):
                eval(case, got)
        else:
            assert_alike(eval(case, got), result)


def test_what_only_kdtree_has():
    assert isinstance(ours.KDTree(SQUARE, 1).tree, ours.KDTree.innernode)
    with pytest.raises(TypeError, match="complex"):
        ours.KDTree(SQUARE).query([1j, 0])
    for name, method in inspect.getmembers(theirs.KDTree, inspect.isfunction):
        wanted, got = (
            [(each.name, each.default) for each in inspect.signature(function).parameters.values()]
            for function in (method, getattr(ours.KDTree, name))
        )
        assert got == wanted


def test_one_of_scipys_trees_may_be_the_other():
    got, wanted = ours.KDTree(SQUARE), theirs.KDTree(SQUARE)
    for p in 2, 3:
        assert got.query_ball_tree(wanted, 3, p) == wanted.query_ball_tree(wanted, 3, p)


def test_pickles_and_copies():
    tree = Labelled(SQUARE, "corners")
    assert tree.size == 1
    for again in pickle.loads(pickle.dumps(tree)), copy.deepcopy(tree), copy.copy(tree):
        assert (type(again), again.label, again.query([3, 3])) == (Labelled, "corners", (0.25, 3))
    periodic = pickle.loads(pickle.dumps(ours.cKDTree(SQUARE, boxsize=4)))
    assert periodic.query([3.5, 0]) == (0.5, 0)
    with pytest.raises(ValueError, match="upgrade open3dlike"):
        tree.__setstate__((2,))


def test_the_originals_pickles_load_after_install(tmp_path):
    start = f"""
        import pickle, pathlib
        from scipy.spatial import KDTree, cKDTree
        class Mine(cKDTree): pass
        path = pathlib.Path({str(tmp_path / "trees")!r})
    """
    run_python(
        f"""{start}
        trees = [kind([[0], [3]], boxsize=4) for kind in (KDTree, cKDTree, Mine)]
        path.write_bytes(pickle.dumps(trees))
        """
    )
    run_installed(
        f"""{start}
        trees = pickle.loads(path.read_bytes())
        assert [isinstance(tree, KDTree) for tree in trees] == [True, False, False]
        assert [isinstance(tree, Mine) for tree in trees] == [False, False, True]
        for tree in trees + pickle.loads(pickle.dumps(trees)):
            assert isinstance(tree, cKDTree) and tree.query([3.75]) == (0.25, 0)
        """,
        "scipy",
    )


@pytest.mark.parametrize("first", ["", "import scipy.spatial", "import open3dlike.compat.scipy"])
def test_install_replaces_only_the_named_classes(first):
    run_python(
        f"""
        import sys, open3dlike.compat
        open3dlike.compat.install()
        {first}
        if "scipy.spatial" in sys.modules:
            assert scipy.spatial.KDTree.__module__.startswith("scipy")
        open3dlike.compat.install("scipy")
        open3dlike.compat.install("scipy")
        import scipy.spatial
        members = vars(scipy.spatial).items()
        homes = {{name: getattr(each, "__module__", "") for name, each in members}}
        assert {{name for name in homes if "open3dlike" in homes[name]}} == {{"KDTree", "cKDTree"}}
        assert scipy.spatial.KDTree([[0], [2]]).query([3], p=3) == (1, 1)
        assert not {{"torch", "sklearn"}} & set(sys.modules)
        """
    )


def test_it_needs_no_scipy():
    run_python(
        """
        import sys, pytest
        sys.modules["scipy"] = None
        from open3dlike.compat.scipy.spatial import KDTree
        tree = KDTree([[0], [1], [5]])
        assert tree.query([4]) == (1, 2) and tree.query_pairs(1, p=1) == {(0, 1)}
        assert tree.count_neighbors(tree, 1) == len(tree.sparse_distance_matrix(tree, 1, 2, "dict"))
        with pytest.raises(ImportError, match="pip install scipy"):
            tree.query([4], p=3)
        """
    )


def test_workers_are_threads_of_that_call_alone():
    tree = ours.KDTree(SQUARE)
    with (
        mock.patch("os.cpu_count", return_value=6),
        mock.patch("open3dlike.compat.scipy._arguments.on_threads", wraps=ours.on_threads) as spy,
    ):
        for workers in 1, 3, -1, 99:
            tree.query(SQUARE, workers=workers)
    assert [call.args for call in spy.call_args_list] == [(3,), (6,), (6,)]


def test_pairs_take_the_memory_of_the_result():
    tree = ours.KDTree(np.random.default_rng(0).random((3000, 3)))
    tracemalloc.start()
    pairs = tree.query_pairs(0.3, output_type="ndarray")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1e6 < pairs.nbytes <= peak < 1.05 * pairs.nbytes


def test_rows_as_lists():
    assert rows_as_lists([3, -1, 2, 2, 2**40], [0, 3, 3, 5], True) == [[-1, 2, 3], [], [2, 2**40]]
    assert rows_as_lists([1, 0, 1], [0, 2, 3], False) == [[1, 0], [1]]
    for splits in [0, 4], [2, 1], [-1, 1]:
        with pytest.raises(ValueError, match="row_splits"):
            rows_as_lists([1, 0, 1], splits, False)
