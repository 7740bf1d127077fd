"""three_interpolate, trilinear_devoxelize and their gradients."""

import itertools

import numpy as np
import pytest
from support import FLOATS, assert_same, golden

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
every_float = pytest.mark.parametrize("dtype", FLOATS)
every_width = pytest.mark.parametrize("channels", [0, 1, 3, 5, 16, 17, 39])


def assert_close(got, wanted, dtype=np.float32):
    assert (got.dtype, got.shape) == (dtype, wanted.shape)
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def as_matrix(indices, weights, nodes):
    """(B, points, nodes), from indices and weights (B, points, corners)."""
    matrix = np.zeros((*indices.shape[:2], nodes))
    item, point, _ = np.indices(indices.shape)
    np.add.at(matrix, (item, point, indices), weights)
    return matrix


def plain_corners(coords, r):
    below, above = np.floor(coords).astype(np.int32), np.ceil(coords).astype(np.int32)
    fraction = coords - below
    inds, wgts = [], []
    for upper in itertools.product([False, True], repeat=3):
        upper = np.array(upper)[:, None]
        x, y, z = np.where(upper, above, below).swapaxes(0, 1)
        inds.append((x * r + y) * r + z)
        wgts.append(np.where(upper, fraction, 1 - fraction).prod(axis=1))
    return np.stack(inds, axis=1), np.stack(wgts, axis=1)


@golden("three_interpolate")
def test_recorded_interpolation(given, wanted):
    assert_close(ops.three_interpolate(**given), wanted["out"])


@golden("three_interpolate_grad")
def test_recorded_gradient(given, wanted):
    assert_close(ops.three_interpolate_grad(**given), wanted["out"])


@golden("trilinear_devoxelize_forward")
def test_recorded_devoxelize(given, wanted):
    outs, inds, wgts = ops.trilinear_devoxelize_forward(**given)
    assert_close(outs, wanted["outs"])
    assert_same(inds, wanted["inds"])
    assert_close(wgts, wanted["wgts"])


@golden("trilinear_devoxelize_backward")
def test_recorded_devoxelize_gradient(given, wanted):
    assert_close(ops.trilinear_devoxelize_backward(**given), wanted["out"])


@every_float
@every_width
def test_three_interpolate(dtype, channels):
    rng = np.random.default_rng(channels)
    for points, nodes in (0, 4), (1, 1), (3, 900), (256, 32), (531, 7), (300, 515):
        idx = rng.integers(0, nodes, (2, points, 3))
        weights = rng.random((2, points, 3)).astype(dtype)
        features = rng.random((2, channels, nodes)).astype(dtype)
        gradient = rng.random((2, channels, points)).astype(dtype)
        matrix = as_matrix(idx, weights, nodes)
        blended = ops.three_interpolate(features, idx, weights)
        assert_close(blended, features @ matrix.swapaxes(1, 2), dtype)
        spread = ops.three_interpolate_grad(gradient, idx, weights, nodes)
        assert_close(spread, gradient @ matrix, dtype)


@every_float
@every_width
def test_trilinear(dtype, channels):
    rng = np.random.default_rng(channels)
    for r, points in (1, 5), (2, 0), (3, 270), (7, 300), (9, 2):
        coords = rng.uniform(0, r - 1, (2, 3, points))
        coords = np.where(rng.random(coords.shape) < 0.3, np.round(coords), coords).astype(dtype)
        grid = rng.random((2, channels, r, r, r)).astype(dtype)
        gradient = rng.random((2, channels, points)).astype(dtype)
        wanted_inds, wanted_wgts = plain_corners(coords, r)
        matrix = as_matrix(wanted_inds.swapaxes(1, 2), wanted_wgts.swapaxes(1, 2), r**3)

        outs, inds, wgts = result = ops.trilinear_devoxelize_forward(r, True, coords, grid)
        assert type(result) is list
        assert_same(inds, wanted_inds)
        assert_close(wgts, wanted_wgts, dtype)
        assert_close(outs, grid.reshape(2, channels, r**3) @ matrix.swapaxes(1, 2), dtype)
        spread = ops.trilinear_devoxelize_backward(gradient, inds, wgts, r)
        assert_close(spread, gradient @ matrix, dtype)
        assert_same(
            ops.trilinear_devoxelize_forward(r, False, coords, grid),
            [outs, np.zeros(1, np.int32), np.zeros(1, dtype)],
        )


@pytest.mark.parametrize("channels", [1, 16])
def test_a_node_with_many_terms_keeps_its_accuracy(channels):
    count = 100_000
    gradient = np.full((1, channels, count), 0.1, np.float32)
    idx, weights = np.zeros((1, count, 3), np.int32), np.ones((1, count, 3), np.float32)
    spread = ops.three_interpolate_grad(gradient, idx, weights, 1)
    assert_close(spread, np.full((1, channels, 1), 0.3 * count))


def test_a_large_cloud_is_blended_in_pieces():
    rng = np.random.default_rng(0)
    features, weights = (
        rng.random((1, 5, 20_000), np.float32),
        rng.random((1, 270_001, 3), np.float32),
    )
    idx = rng.integers(0, 20_000, weights.shape)
    wanted = (features[:, :, idx[0]] * weights).sum(axis=3)
    assert_close(ops.three_interpolate(features, idx, weights), wanted)


def test_non_finite_features_reach_only_their_own_results():
    features = np.ones((1, 20, 4))
    features[0, 7, 1], features[0, 8, 2] = np.nan, np.inf
    blended = ops.three_interpolate(features, [[[0, 1, 2], [0, 3, 3]]], np.ones((1, 2, 3)))
    wanted = np.full((1, 20, 2), 3.0)
    wanted[0, 7:9, 0] = np.nan, np.inf
    assert_same(blended, wanted)


ONES, GRID = np.ones((1, 3, 3)), np.ones((1, 2, 2, 2, 2))
CORNERS = np.ones((1, 8, 3), np.int32)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (ops.three_interpolate, (ONES, CORNERS[:, :3] * 3, ONES), r"idx must be in \[0, M\)"),
        (ops.three_interpolate, (ONES, -CORNERS[:, :3], ONES), r"idx must be in \[0, M\)"),
        (ops.three_interpolate, (ONES, CORNERS, ONES), "weights has invalid shape"),
        (ops.three_interpolate_grad, (ONES, CORNERS[:, :3], ONES, 1), "idx must be in"),
        (ops.three_interpolate_grad, (ONES, CORNERS[:, :3], ONES, -1), "N must be >= 0"),
        (ops.trilinear_devoxelize_forward, (2, True, ONES * 1.01, GRID), "coords must be in"),
        (ops.trilinear_devoxelize_forward, (2, True, ONES * np.nan, GRID), "coords must be in"),
        (ops.trilinear_devoxelize_forward, (3, True, ONES, GRID), "features has invalid shape"),
        (ops.trilinear_devoxelize_backward, (ONES, CORNERS * 8, CORNERS, 2), "indices must be in"),
        (ops.trilinear_devoxelize_backward, (ONES, CORNERS, CORNERS, 0), "r must be in"),
        (ops.trilinear_devoxelize_backward, (ONES, CORNERS, CORNERS, 1291), "r must be in"),
    ],
)
def test_bad_input(op, arguments, message):
    with pytest.raises(OpError, match=message):
        op(*arguments)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(2, 1, 1, 5), (2, 19, 300, 700), (1, 0, 4, 3), (3, 16, 9, 0)])
def test_the_gradient_of_the_weights(dtype, shape):
    rng, (items, channels, nodes, points) = np.random.default_rng(0), shape
    features, gradient = (rng.normal(size=(items, channels, n)).astype(dtype) for n in shape[2:])
    idx = rng.integers(0, nodes, (items, points, 3))
    chosen = features.swapaxes(1, 2)[np.arange(items)[:, None, None], idx]
    got = ops._internal.three_interpolate_weights_grad(features, idx, gradient)
    assert got.dtype == dtype
    wanted = np.einsum("bqkc,bcq->bqk", chosen, gradient)
    np.testing.assert_allclose(got, wanted, atol=200 * np.finfo(dtype).eps)
