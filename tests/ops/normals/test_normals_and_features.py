import numpy as np
import pytest
from support import CLOUD_KINDS, FLOATS, assert_same, make_cloud
from support import scan_reference as reference
from support.scan_reference import unit

from open3dlike import ops

pytestmark = pytest.mark.kernels


def with_normals(kind, count, dtype):
    rng = np.random.default_rng(count)
    return make_cloud(rng, kind, count, dtype), unit(rng.normal(size=(count, 3))).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("kind", "radius", "cap"),
    [
        *((kind, 2, 12) for kind in CLOUD_KINDS),
        ("uniform", 0.7, 100),
        ("uniform", 4, 150),
        ("lattice", np.inf, 3),
        ("line", 9, 1),
        ("line", np.inf, 256),
        ("line", np.inf, 10**10),
    ],
)
def test_fpfh(kind, radius, cap, dtype):
    points, normals = with_normals(kind, 400, dtype)
    features = ops.fpfh(points, normals, radius, cap)
    assert features.dtype == dtype
    np.testing.assert_allclose(features, reference.fpfh(points, normals, radius, cap), atol=2e-3)


@pytest.mark.parametrize("cap", [256, 257])
def test_fpfh_counts_do_not_wrap(cap):
    floor = np.random.default_rng(0).random((300, 3)) * [1, 1, 0]
    features = ops.fpfh(floor, np.tile([0.0, 0, 1], (300, 1)), 9, cap)
    np.testing.assert_allclose(features, np.tile(200 * (np.arange(11) == 5), (300, 3)), atol=1e-9)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", CLOUD_KINDS)
def test_orient_normals(kind, dtype):
    points, normals = with_normals(kind, 300, dtype)
    for k in 1, 2, 15, 10**10:
        assert_same(
            ops.orient_normals(points, normals, k), reference.orient_normals(points, normals, k)
        )


def test_the_forests_of_several_tasks_join_to_the_minimum_one(threads):
    threads(3)
    points, normals = with_normals("uniform", 1500, np.float64)
    assert_same(
        ops.orient_normals(points, normals, 60), reference.orient_normals(points, normals, 60)
    )


def test_closed_surfaces_face_outward_and_flat_ones_up():
    rng = np.random.default_rng(0)
    outward = unit(rng.normal(size=(12000, 3)))
    points = outward + np.repeat([[0, 0, 0], [5, 0, -3], [0, 9, 0]], 4000, axis=0)
    points[8000:, 2], outward[8000:] = 0, [0, 0, 1]
    signs = rng.choice([-1, 1], (12000, 1))
    assert_same(ops.orient_normals(points, outward * signs), outward)


def box_surface(sizes, is_lattice):
    """A point for each unit of area, with its outward normal."""
    rng, faces = np.random.default_rng(0), []
    for axis, side in np.ndindex(3, 2):
        across = np.delete(sizes, axis)
        places = np.indices(across).reshape(2, -1).T + 0.5
        places = places if is_lattice else rng.random(places.shape) * across
        normals = np.tile(np.eye(3)[axis] * (2 * side - 1), (len(places), 1))
        faces.append([np.insert(places, axis, side * sizes[axis], axis=1), normals])
    return np.concatenate(faces, axis=1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("is_lattice", [False, True])
@pytest.mark.parametrize("sizes", [(12, 12, 12), (30, 2, 20), (25, 25, 2)])
def test_signs_cross_edges_but_not_thin_walls(sizes, is_lattice, dtype):
    points, outward = box_surface(sizes, is_lattice).astype(dtype)
    signs = np.random.default_rng(1).choice([-1, 1], (len(points), 1)).astype(dtype)
    assert_same(ops.orient_normals(points, outward * signs), outward)


def test_a_noisy_surface_has_one_side():
    rng = np.random.default_rng(0)
    outward = unit(rng.normal(size=(8000, 3)))
    points = outward * rng.normal(1, 0.03, (8000, 1))  # The points lie 0.04 apart.
    normals = ops.orient_normals(points, ops.eigen_features(points, 30).normals)
    assert ((normals * outward).sum(axis=1) > 0).all()


@pytest.mark.parametrize(("dtype", "exponent"), [(np.float32, 30), (np.float64, 300)])
def test_the_lengths_of_normals_change_nothing(dtype, exponent):
    points, normals = with_normals("uniform", 400, dtype)
    lengths = (10 ** np.random.default_rng(0).uniform(-exponent, exponent, (400, 1))).astype(dtype)
    wanted = ops.orient_normals(points, normals) * lengths
    assert_same(ops.orient_normals(points, normals * lengths), wanted)
    wanted = ops.fpfh(points, normals, 2, 12)
    np.testing.assert_allclose(ops.fpfh(points, normals * lengths, 2, 12), wanted, atol=1e-3)


@pytest.mark.parametrize("op", [ops.orient_normals, lambda *args: ops.fpfh(*args, 2)])
def test_a_point_without_a_normal_is_left_out(op):
    points, normals = with_normals("uniform", 500, np.float64)
    normals[::7], normals[3, 1], normals[4] = np.nan, np.inf, 0
    kept = np.isfinite(normals).all(axis=1) & normals.any(axis=1)
    result = op(points, normals)
    assert np.isnan(result[~kept]).all()
    np.testing.assert_allclose(result[kept], op(points[kept], normals[kept]), atol=1e-9)
