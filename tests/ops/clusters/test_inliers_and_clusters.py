import numpy as np
import pytest
from support import CLOUD_KINDS, FLOATS, assert_same, distance_table, make_cloud, random_splits
from support import scan_reference as reference

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels


def by_item(function, points, splits, *args):
    return [function(item, *args) for item in np.split(points, splits[1:-1])]


def margins(points, k, std_ratio):
    """How far below the limit each point's mean distance is, relative to the limit."""
    distances = np.sort(np.sqrt(reference.squared_distances(points, points)), axis=1)
    if len(points) < 2:
        return np.ones(len(points))
    means = distances[:, :k].mean(axis=1, dtype=float)
    return 1 - means / (means.mean() + std_ratio * means.std(ddof=1) + 1e-300)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", CLOUD_KINDS)
def test_statistical_inliers(kind, dtype):
    rng = np.random.default_rng(0)
    points, splits = make_cloud(rng, kind, 700, dtype), random_splits(rng, 700, 4)
    for k, std_ratio in (2, 0), (20, 2), (7, 0.5), (150, 1), (10**12, 1):
        wanted = np.concatenate(by_item(margins, points, splits, k, std_ratio))
        got = ops.statistical_inliers(points, k, std_ratio, row_splits=splits)
        assert_same(got[abs(wanted) > 1e-6], wanted[abs(wanted) > 1e-6] > 0)


def test_the_deviation_divides_by_n_minus_one():
    points = np.array([0, 1, 2, 3, 50])[:, None] * [1, 0, 0]  # The last is 4 / sqrt(5) out.
    assert ops.statistical_inliers(points, 2, 1.79).all()
    assert not ops.statistical_inliers(points, 2, 1.78)[-1]


@pytest.mark.parametrize("count", [7, 1000, 20000])
def test_equal_spacing_has_no_outliers(count):
    line = np.arange(count)[:, None] * [1.0, 1, 1]
    assert ops.statistical_inliers(line, 2, 0).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", CLOUD_KINDS)
def test_radius_inliers(kind, dtype):
    rng = np.random.default_rng(1)
    points = make_cloud(rng, kind, 900, dtype)
    for radius in 0, 1, 2**0.5, 5, np.inf, rng.integers(0, 7, 900) / 2:
        counts = reference.within(points, radius).sum(axis=1)
        for min_points in 0, 1, 2, *np.percentile(counts, [10, 50, 90]).astype(int), 900, 2**40:
            assert_same(ops.radius_inliers(points, radius, min_points), counts >= min_points)
    splits = random_splits(rng, 900, 5)
    wanted = by_item(ops.radius_inliers, points, splits, 1.5, 4)
    assert_same(ops.radius_inliers(points, 1.5, 4, row_splits=splits), np.concatenate(wanted))


def test_radii_of_rows_that_are_left_out():
    points = np.array([[0, 0, 0], [np.nan, 0, 0], [1, 0, 0], [0, 1, 0]])
    found = ops.radius_inliers(points, [1, np.nan, 1, np.nan], 1, nan_policy="omit")
    assert found.tolist() == [True, False, True, False]
    for radius in -1, np.nan, [1, 1, -1, 1]:
        with pytest.raises(OpError, match="radius must be >= 0"):
            ops.radius_inliers(points, radius, 2, nan_policy="omit")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", CLOUD_KINDS)
def test_dbscan(kind, dtype):
    points = make_cloud(np.random.default_rng(2), kind, 700, dtype)
    for radius, min_points in (0, 1), (0, 2), (0.8, 1), (1, 2), (1, 3), (1, 6), (2, 28), (99, 700):
        labels, sizes = ops.dbscan(points, radius, min_points)
        assert_same(labels, reference.dbscan(points, radius, min_points))
        assert_same(sizes, np.bincount(labels[labels >= 0]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("dims", "radius"), [(1, 0.004), (2, 0.045), (4, 0.2), (9, 0.5)])
def test_dbscan_in_other_dimensions_and_batches(dims, radius, dtype):
    rng = np.random.default_rng(dims)
    points, splits = rng.random((1300, dims)).astype(dtype), np.array([0, 0, 600, 601, 601, 1300])
    wanted = by_item(reference.dbscan, points, splits, radius, 5)
    starts = np.cumsum([0, *(each.max(initial=-1) + 1 for each in wanted)])
    wanted = [np.where(each < 0, -1, each + at) for each, at in zip(wanted, starts, strict=False)]
    assert starts[-1] > 6
    assert_same(ops.dbscan(points, radius, 5, row_splits=splits).labels, np.concatenate(wanted))


@pytest.mark.parametrize("min_points", [1, 4])
def test_dbscan_equals_scikit_learn_across_tasks(min_points, threads):
    cluster = pytest.importorskip("sklearn.cluster")
    threads(3)
    points = np.random.default_rng(3).random((40000, 2))
    wanted = cluster.DBSCAN(0.006, min_samples=min_points).fit_predict(points)
    labels, sizes = ops.dbscan(points, 0.006, min_points)
    assert_same(labels, wanted.astype(np.int64))
    assert_same(sizes, np.bincount(labels[labels >= 0]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["euclidean", "L1", "Linf"])
@pytest.mark.parametrize("dims", [2, 3, 6])
def test_dbscan_by_each_metric_with_its_core_points(dims, metric, dtype):
    points = np.random.default_rng(dims).random((700, dims)).astype(dtype)
    points[5, 1] = np.nan
    table = distance_table(points, points, metric)
    radius = np.sort(table, axis=None)[4 * len(points)]
    wanted = reference.dbscan(points, radius, 5, metric)
    assert wanted.max() > 3
    options = {"metric": metric, "nan_policy": "omit"}
    assert_same(ops.dbscan(points, radius, 5, **options).labels, wanted)
    assert_same(
        ops.dbscan_with_cores(points, radius, 5, **options),
        (wanted, np.bincount(wanted[wanted >= 0]), (table <= radius).sum(axis=1) >= 5),
    )


def test_the_square_of_a_radius_may_round_down():
    corners, radius = [[0, 0, 0], [1, 1, 1]], np.sqrt(3)
    assert ops.dbscan_with_cores(corners, radius, 2).is_core.all()
    assert not ops.dbscan_with_cores(corners, radius, 2, compare_squares=True).is_core.any()


def test_a_border_point_takes_the_lowest_label_not_the_nearest():
    x = np.array([2.0, 2.5, 2.6, 2.7, 1.0, 0.2, -0.5, -0.6, -0.7])
    assert ops.dbscan(x[:, None], 1, 4).labels.tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1]
