import numpy as np
import pytest
from support import CLOUD_KINDS, FLOATS, assert_same, make_cloud

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
NEIGHBORHOODS = [{"k": 3}, {"k": 30}, {"k": 150}, {"radius": 1.5}, {"k": 12, "radius": 1}]


def covariances(points, queries, k=None, radius=np.inf):
    squares = (queries[:, None] - points) ** 2
    distances = squares[..., 0] + squares[..., 1] + squares[..., 2]
    matrices, counts = np.zeros((len(queries), 3, 3)), np.zeros(len(queries), np.int64)
    for query, row in enumerate(distances):
        nearest = np.argsort(row, kind="stable")[:k]
        members = points[nearest[np.sqrt(row[nearest]) <= radius]].astype(float)
        if len(members):
            matrices[query], counts[query] = np.cov((members - members[0]).T, ddof=0), len(members)
    return matrices, counts


def check(got, matrices, counts, dtype, rounding=0):
    assert_same(got.counts, counts)
    assert {array.dtype for array in got[:3]} == {np.dtype(dtype)}
    tolerance = 1e-6 if dtype == np.float32 else 1e-12
    values = np.linalg.eigvalsh(matrices)[:, ::-1]
    assert (abs(got.eigenvalues - values) <= tolerance * values[:, :1]).all()
    assert (np.diff(got.eigenvalues, append=0) <= 0).all()
    valid = (counts >= 3) & (values[:, 0] > 0)
    assert np.isnan(got.normals[~valid]).all() and np.isnan(got.features[~valid]).all()
    is_line = valid & np.isnan(got.normals[:, 0])
    assert is_line[valid & (values[:, 1] <= 1e-14 * values[:, 0])].all()
    assert (values[:, 1] <= 1e-11 * values[:, 0] + rounding**2)[is_line].all()
    assert (np.isnan(got.features[is_line]) == [False, False, False, True]).all()
    valid &= ~is_line
    normals, matrices, (l1, l2, l3) = got.normals[valid], matrices[valid], values[valid].T
    assert (normals[:, 2] >= 0).all()
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, rtol=tolerance)
    residual = np.einsum("qij,qj->qi", matrices, normals) - l3[:, None] * normals
    assert (abs(residual) <= tolerance * l1[:, None]).all()
    features = np.stack([(l1 - l2) / l1, (l2 - l3) / l1, l3 / l1, 1 - normals[:, 2]], axis=1)
    np.testing.assert_allclose(got.features[valid], features, rtol=0, atol=tolerance)


@each_float
@pytest.mark.parametrize("kind", CLOUD_KINDS)
@pytest.mark.parametrize("options", NEIGHBORHOODS, ids=str)
def test_agrees_with_numpy(options, kind, dtype):
    points = make_cloud(np.random.default_rng(0), kind, 300, dtype)
    rounding = np.finfo(dtype).eps * abs(points).max()
    got = ops.eigen_features(points, **options)
    check(got, *covariances(points, points, **options), dtype, rounding)


@each_float
@pytest.mark.parametrize("options", [*NEIGHBORHOODS, {"k": 2**62}, {"radius": np.inf}], ids=str)
def test_queries_and_items(options, dtype):
    rng = np.random.default_rng(0)
    points, queries = (make_cloud(rng, "uniform", count, dtype) for count in (2500, 110))
    queries[:60] *= 3
    queries[3] = 1e6
    splits, query_splits = [0, 2490, 2490, 2492, 2500], [0, 60, 100, 110, 110]
    items = zip(np.split(points, splits[1:-1]), np.split(queries, query_splits[1:-1]), strict=True)
    wanted = zip(*(covariances(*item, **options) for item in items), strict=True)
    got = ops.eigen_features(
        points, queries=queries, row_splits=splits, queries_row_splits=query_splits, **options
    )
    check(got, *map(np.concatenate, wanted), dtype)
    assert_same(
        ops.eigen_features(points[-99:], row_splits=[0, 9, 9, 99], **options).features[9:],
        ops.eigen_features(points[-90:], **options).features,
    )


@each_float
@pytest.mark.parametrize("axis", range(3))
def test_a_flat_grid_has_the_remaining_axis_as_its_normal(axis, dtype):
    points = np.insert(np.indices((9, 9)).reshape(2, -1).T, axis, 7, axis=1).astype(dtype)
    for options in {"k": 9}, {"radius": 1.5}:
        got = ops.eigen_features(points, **options)
        assert (got.normals == np.eye(3)[axis]).all()
        assert got.features[40].tolist() == [0, 1, 0, axis != 2]


@each_float
@pytest.mark.parametrize("place", [0, 300])
def test_a_line_has_no_normal_but_a_narrow_strip_has(place, dtype):
    points = np.linspace(-9, 9, 400)[:, None] * [0.3, 0.7, 1.1] + place
    got = ops.eigen_features(points.astype(dtype), 12)
    assert np.isnan(got.normals).all() and np.isnan(got.features[:, 3]).all()
    np.testing.assert_allclose(got.features[:, 0], 1, atol=1e-6)
    points[::2] += [0.0007, -0.0003, 0]
    normals = ops.eigen_features(points.astype(dtype), 12).normals
    assert (abs(normals @ np.cross([0.3, 0.7, 1.1], [0.7, -0.3, 0])) > 1).all()


@pytest.mark.parametrize("options", NEIGHBORHOODS, ids=str)
def test_map_coordinates_lose_nothing(options):
    points = np.round(make_cloud(np.random.default_rng(0), "uniform", 500, float) * 1024) / 1024
    far = points + np.array([636000, 5849000, 400])
    assert_same(ops.eigen_features(far, **options), ops.eigen_features(points, **options))


@pytest.mark.parametrize(("dtype", "exponent"), [(np.float32, 50), (float, 450)])
def test_the_scale_changes_no_shape(dtype, exponent):
    points = make_cloud(np.random.default_rng(0), "uniform", 200, dtype)
    for scale in dtype(2.0**exponent), dtype(2.0**-exponent):
        assert_same(ops.eigen_features(points * scale, 9)[::2], ops.eigen_features(points, 9)[::2])


@each_float
@pytest.mark.parametrize("options", NEIGHBORHOODS, ids=str)
def test_missing_rows_are_omitted(options, dtype):
    points = make_cloud(np.random.default_rng(0), "uniform", 400, dtype)
    bad = np.arange(400) % 3 == 1
    points[1::6, 0], points[4::6, 2] = np.nan, -np.inf
    got = ops.eigen_features(points, nan_policy="omit", **options)
    assert_same([array[~bad] for array in got], ops.eigen_features(points[~bad], **options))
    assert all(np.isnan(array[bad]).all() for array in got[:3]) and not got.counts[bad].any()


@each_float
def test_normals_face_the_viewpoint(dtype):
    rng = np.random.default_rng(0)
    sphere = rng.normal(size=(900, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    centre = np.array([6360.0, 8490, 4])
    points = (sphere + centre).astype(dtype)
    plain = ops.eigen_features(points, 12)
    for viewpoint, sign in (centre, -1), (centre + 2 * sphere, 1):
        got = ops.eigen_features(points, 12, viewpoint=viewpoint)
        assert (sign * (got.normals * sphere).sum(axis=1) > 0.9).all()
        assert_same((abs(got.normals), *got[1:]), (abs(plain.normals), *plain[1:]))
    same_place = np.repeat(points[:1], 100, axis=0)
    sides = np.resize([1, -1], (100, 1))
    got = ops.eigen_features(
        points, 12, queries=same_place, viewpoint=points[0] + sides * sphere[0]
    )
    assert ((sides * got.normals) @ sphere[0] > 0.9).all()


def test_nothing_there():
    for got in (
        ops.eigen_features(np.zeros((0, 3)), 5),
        ops.eigen_features(np.zeros((4, 3)), radius=1, queries=np.zeros((0, 3))),
    ):
        assert [array.shape for array in got] == [(0, 3), (0, 3), (0, 4), (0,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "k.*radius"),
        ({"k": 0}, "k"),
        ({"radius": np.nan}, "radius"),
        ({"k": 3, "points": [[0, 0, np.nan]]}, "points.*finite"),
        ({"k": 3, "points": [[0, 0]]}, "points.*invalid shape"),
        ({"k": 3, "queries": [[0, 0, np.inf]]}, "queries.*finite"),
        ({"k": 3, "viewpoint": np.zeros((5, 3))}, "viewpoint.*invalid shape"),
        ({"k": 3, "viewpoint": [0, np.nan, 0]}, "viewpoint.*finite"),
        ({"k": 3, "row_splits": [0, 5]}, "row_splits"),
        ({"k": 3, "queries_row_splits": [0, 4]}, "queries_row_splits"),
        ({"k": 3, "queries": [[0, 0, 0]], "row_splits": [0, 2, 4]}, "queries_row_splits"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(OpError, match=message):
        ops.eigen_features(**{"points": np.zeros((4, 3)), **options})
