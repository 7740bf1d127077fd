"""Our estimators beside scikit-learn's own."""

import pickle

import numpy as np
import pytest
from support import run_python
from support.stand_ins import COMMAND

pytest.importorskip("sklearn")
from scipy.sparse import csr_matrix
from sklearn import cluster, manifold, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from open3dlike.compat.sklearn.cluster import DBSCAN
from open3dlike.compat.sklearn.neighbors import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)

OUR_METRICS = [{"metric": "minkowski", "p": p} for p in (np.inf, 1, 2)]
OUR_METRICS += [{"metric": name} for name in ("euclidean", "cityblock", "chebyshev")]
OTHER_METRICS = [{"metric": "minkowski", "p": 3}, {"metric": "cosine"}]
each_metric = pytest.mark.parametrize("options", OUR_METRICS + OTHER_METRICS, ids=str)


def cloud(count, dims, dtype=float):
    return np.random.default_rng(count).random((count, dims)).astype(dtype)


def assert_alike(got, wanted):
    assert type(got) is type(wanted)
    if isinstance(wanted, tuple) or wanted.dtype == object:
        for pair in zip(got, wanted, strict=True):
            assert_alike(*pair)
    elif hasattr(wanted, "nnz"):
        assert_alike(np.diff(got.indptr), np.diff(wanted.indptr))
        assert_alike(got.toarray(), wanted.toarray())
    else:
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


def searches(model, queries):
    for x in queries, queries[:1].tolist(), None:
        yield model.kneighbors(x)
        yield model.kneighbors(x, 1, return_distance=False)
        yield model.radius_neighbors(x, sort_results=True)
        yield tuple(map(np.sort, model.radius_neighbors(x, return_distance=False)))
        for mode in "connectivity", "distance":
            yield model.kneighbors_graph(x, 3, mode)
            yield model.radius_neighbors_graph(x, mode=mode)


@each_metric
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "dims"), [(8, 2), (200, 3), (90, 20)])
def test_every_search(count, dims, dtype, options):
    points, queries = cloud(count, dims, dtype), cloud(17, dims, dtype)
    wanted = neighbors.NearestNeighbors(**options).fit(points)
    radius = float(wanted.kneighbors(queries)[0].mean())
    got = NearestNeighbors(radius=radius, **options).fit(points)
    wanted.set_params(radius=radius)
    for pair in zip(searches(got, queries), searches(wanted, queries), strict=True):
        assert_alike(*pair)
    assert ("_tree" in vars(got)) == (options in OTHER_METRICS)
    assert type(got._tree) is type(wanted._tree)
    for name in vars(wanted).keys() - {"_tree", "_fit_X"}:
        assert getattr(got, name) == getattr(wanted, name), name


def test_a_duplicate_is_a_neighbour_but_the_point_itself_is_not():
    model = NearestNeighbors(n_neighbors=2, radius=0).fit([[0], [0], [0], [0], [1], [1]])
    distances, indices = model.kneighbors()
    assert indices.tolist() == [[1, 2], [0, 2], [1, 0], [1, 2], [5, 0], [4, 0]]
    assert distances.tolist() == [[0, 0]] * 4 + [[0, 1]] * 2
    assert sorted(model.radius_neighbors()[1][2]) == [0, 1, 3]


@pytest.mark.parametrize("options", OUR_METRICS[1:] + OTHER_METRICS, ids=str)
@pytest.mark.parametrize(("dims", "dtype"), [(2, np.float32), (3, np.float64), (20, np.float64)])
def test_dbscan(dims, dtype, options):
    points = cloud(400, dims, dtype)
    eps = np.median(neighbors.NearestNeighbors(**options).fit(points).kneighbors()[0][:, 2])
    for least in 1, 5, 10**30:
        got = DBSCAN(eps, min_samples=least, **options).fit(points)
        wanted = cluster.DBSCAN(eps, min_samples=min(least, 999), **options).fit(points)
        for name in "labels_", "core_sample_indices_", "components_":
            assert_alike(getattr(got, name), getattr(wanted, name))


def test_dbscan_stores_no_neighbours():
    assert not DBSCAN(2).fit_predict(cloud(300_000, 3)).any()


def test_the_rest_goes_to_the_original():
    points = cloud(60, 3)
    sparse, weights = csr_matrix(points), np.arange(60) % 3
    got, wanted = DBSCAN(0.25), cluster.DBSCAN(0.25)
    assert_alike(got.fit_predict(sparse), wanted.fit_predict(sparse))
    assert_alike(*(each.fit_predict(points, sample_weight=weights) for each in (got, wanted)))
    got, wanted = NearestNeighbors(algorithm="brute"), neighbors.NearestNeighbors(algorithm="brute")
    for fitted, queries in (points, sparse), (sparse, points), (neighbors.KDTree(points), points):
        assert_alike(got.fit(fitted).kneighbors(queries), wanted.fit(fitted).kneighbors(queries))
    again = neighbors.NearestNeighbors().fit(NearestNeighbors().fit(points))
    assert_alike(again.kneighbors(), wanted.kneighbors())


@pytest.mark.parametrize(
    "case",
    [
        "N().kneighbors(X)",
        "N().fit(X).kneighbors(X, 0)",
        "N().fit(X).kneighbors(X, 2.0)",
        "N().fit(X).kneighbors(None, 9)",
        "N().fit(X).kneighbors(X[:, :1])",
        "N().fit(X).kneighbors(X * float('nan'))",
        "N().fit(X).kneighbors(X[:0])",
        "N().fit(X).radius_neighbors(X, 1, False, True)",
        "N(algorithm='x').fit(X)",
        "N(p=[2]).fit(X)",
        "N(n_neighbors=-1).fit(X)",
        "N(algorithm='kd_tree').fit(X).kneighbors(csr_matrix(X))",
        "D(0).fit(X)",
        "D(min_samples=1.5).fit(X)",
        "D().fit(X[0])",
        "D().fit(X + float('inf'))",
    ],
)
def test_errors_are_the_originals(case):
    given, errors = {"X": cloud(9, 2), "csr_matrix": csr_matrix}, []
    for search, clustering in (
        (NearestNeighbors, DBSCAN),
        (neighbors.NearestNeighbors, cluster.DBSCAN),
    ):
        with pytest.raises((ValueError, TypeError)) as caught:
            eval(case, {**given, "N": search, "D": clustering})
        errors.append((caught.type, str(caught.value)[:25]))
    assert errors[0] == errors[1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", [NearestNeighbors, KNeighborsTransformer, RadiusNeighborsTransformer, DBSCAN]
)
def test_check_estimator(kind):
    def failures(estimator):
        results = check_estimator(estimator, on_fail=None)
        assert len(results) > 30
        return {each["check_name"] for each in results if each["status"] == "failed"}

    assert failures(kind()) <= failures(kind.__bases__[-1]())


@pytest.mark.parametrize(
    ("kind", "options", "last"),
    [
        (KNeighborsTransformer, {"n_neighbors": 9}, manifold.Isomap(metric="precomputed")),
        (RadiusNeighborsTransformer, {"radius": 0.3}, DBSCAN(0.15, metric="precomputed")),
    ],
)
def test_pipelines(kind, options, last):
    results = []
    for each in kind, kind.__bases__[-1]:
        pipeline = make_pipeline(each(**options), last)
        run = pipeline.fit_predict if isinstance(last, DBSCAN) else pipeline.fit_transform
        results.append(run(cloud(150, 3)))
    assert_alike(*results)


def test_pickles():
    points = cloud(40, 3)
    model, original = NearestNeighbors().fit(points), neighbors.NearestNeighbors().fit(points)
    again = pickle.loads(pickle.dumps(model))
    assert_alike(again.kneighbors(), original.kneighbors())
    assert isinstance(original, NearestNeighbors) and isinstance(cluster.DBSCAN(), DBSCAN)
    assert not isinstance(original, DBSCAN)
    # A user's subclass that was pickled on the original gets this state.
    old = NearestNeighbors.__new__(NearestNeighbors)
    old.__setstate__(original.__getstate__())
    assert_alike(old.kneighbors(), original.kneighbors())


@pytest.mark.parametrize("first", ["sklearn.cluster", "open3dlike.compat.sklearn.cluster"])
def test_run_replaces_only_the_named_classes(first, tmp_path):
    (tmp_path / "script.py").write_text(
        f"import sys, {first}, sklearn.cluster as a, sklearn.neighbors as b, scipy.spatial as c\n"
        "names = {**vars(a), **vars(b), **vars(c)}\n"
        "print(*sorted(n for n in names if 'open3dlike' in getattr(names[n], '__module__', '')))\n"
        "print(a.DBSCAN(1, min_samples=2, metric='cosine').fit_predict([[1], [2], [-1]]))\n"
        "assert 'torch' not in sys.modules\n"
    )
    done = run_python(COMMAND, "run", "--with", "sklearn", tmp_path / "script.py")
    assert done.stdout.splitlines() == [
        "DBSCAN KNeighborsTransformer NearestNeighbors RadiusNeighborsTransformer",
        "[ 0  0 -1]",
    ]
