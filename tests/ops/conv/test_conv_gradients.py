"""The gradients of importances and geometry, against finite differences of the plain sum."""

import itertools

import numpy as np
import pytest
from support.conv_reference import (
    CONTINUOUS,
    INTERPOLATIONS,
    MAPPINGS,
    SPARSE,
    all_passes,
    further_gradients,
    random_case,
    reference,
)

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels


def in_float32(value):
    return value.astype("f4") if getattr(value, "dtype", None) == "f8" else value


def check(rng, name, given, gradient):
    found = further_gradients(name, given, gradient)
    narrow = {key: in_float32(value) for key, value in given.items()}
    for key, got in further_gradients(name, narrow, gradient.astype("f4")).items():
        assert got.dtype == "f4"
        np.testing.assert_allclose(got, found[key], atol=1e-4 * abs(found[key]).max(initial=1e-3))
    for key, got in found.items():
        if given[key] is None:
            assert got.shape == (0,)
            continue
        assert got.shape == given[key].shape
        step = 1e-8 * rng.normal(size=got.shape)
        high, low = (
            reference(name, given | {key: given[key] + each}, gradient)[0] for each in (step, -step)
        )
        wanted = ((high - low) * gradient).sum() / 2
        assert abs((got * step).sum() - wanted) <= 1e-5 * np.linalg.norm(got * step) + 1e-13, key


@pytest.mark.parametrize("name", [*SPARSE, *CONTINUOUS])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("channels", [(1, 1), (3, 20), (16, 5), (71, 9)])
def test_importances(name, normalize, channels):
    rng = np.random.default_rng(0)
    given, gradient = random_case(rng, name, np.float64, (2, 3, 2, *channels), weighted=True)
    given["normalize"] = normalize
    check(rng, name, given, gradient)
    of_points = "out_importance" if "transpose" in name else "inp_importance"
    check(rng, name, given | {of_points: None}, gradient)
    of_pairs = {"neighbors_importance", "inp_neighbors_importance_sum"} & set(given)
    check(rng, name, given | dict.fromkeys(of_pairs), gradient)


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_geometry(name, mapping, interpolation):
    rng = np.random.default_rng(0)
    centres = 40 if "transpose" in name else 30
    for extents, sides in zip(
        itertools.product([1, centres], [1, 3]),
        [(3, 4, 5), (1, 2, 3), (4, 1, 4), (2, 2, 1)],
        strict=True,
    ):
        given, gradient = random_case(rng, name, np.float64, (*sides, 3, 2), weighted=True)
        given |= {
            "extents": rng.uniform(3, 7, extents) * rng.choice([-1, 1], extents),
            "coordinate_mapping": mapping,
            "interpolation": interpolation,
        }
        for flag in False, True:
            check(rng, name, given | {"align_corners": flag, "normalize": not flag}, gradient)


@pytest.mark.parametrize("name", ["sparse_conv", "continuous_conv_transpose"])
@pytest.mark.parametrize("outputs", [2, 9000])
def test_rows_that_span_batches_and_batches_of_many_rows(name, outputs):
    rng = np.random.default_rng(0)
    shape = 2, 2, 2, 2, 2
    check(rng, name, *random_case(rng, name, np.float64, shape, 50, outputs, 9000, weighted=True))


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_a_point_that_is_its_own_neighbour_has_a_finite_gradient(mapping):
    rng, name = np.random.default_rng(0), "continuous_conv"
    given, gradient = random_case(rng, name, np.float32, (3, 3, 3, 2, 2), 4, 1, 20)
    given["inp_positions"] = given["out_positions"] + np.eye(4, 3, dtype="f4")
    found = further_gradients(name, given | {"coordinate_mapping": mapping}, gradient)
    assert all(np.isfinite(each).all() for each in found.values())
    np.testing.assert_allclose(found["inp_positions"].sum(0), -found["out_positions"][0], atol=1e-5)


@pytest.mark.parametrize("name", [*SPARSE, *CONTINUOUS])
@pytest.mark.parametrize(("channels", "pairs"), [((2, 2), 0), ((0, 2), 9), ((2, 0), 9)])
def test_a_sum_without_terms_gives_zeros(name, channels, pairs):
    rng = np.random.default_rng(0)
    given, gradient = random_case(rng, name, np.float32, (2, 2, 2, *channels), 5, 4, pairs, True)
    for key, got in further_gradients(name, given, gradient).items():
        np.testing.assert_array_equal(got, np.zeros_like(given[key]), strict=True)


def test_filters_with_their_outputs_first():
    rng, name = np.random.default_rng(0), "sparse_conv"
    given, gradient = random_case(rng, name, np.float64, (2, 3, 21, 5), weighted=True)
    moved = given | {"filters": np.moveaxis(given["filters"], -1, 0), "outputs_first": True}
    out, of_filters, of_features = all_passes(name, moved, gradient)
    got = [out, np.moveaxis(of_filters, 0, -1), of_features]
    got += further_gradients(name, moved, gradient).values()
    wanted = [
        *all_passes(name, given, gradient),
        *further_gradients(name, given, gradient).values(),
    ]
    for ours, theirs in zip(got, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
    with pytest.raises(OpError, match=r"filters .* expected \[Cout, First, ...Rest, Cin\]"):
        ops.sparse_conv(**moved | {"filters": np.zeros((5, 21))})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channels", [0, 1, 16, 37])
def test_max_pooling_gives_every_tie_the_gradient(dtype, channels):
    rng = np.random.default_rng(0)
    features = rng.integers(-3, 3, (50, channels)).astype(dtype)
    features[7] = np.nan
    index, splits = rng.integers(0, 45, 200), np.array([0, *sorted(rng.integers(0, 200, 59)), 200])
    rows, gradient = np.repeat(np.arange(60), np.diff(splits)), rng.integers(1, 9, (60, channels))
    pooled, wanted = np.zeros((60, channels), dtype), np.zeros_like(features)
    with np.errstate(invalid="ignore"):
        np.maximum.at(pooled, rows, features[index])
    rows, inputs = np.unique([rows, index], axis=1)
    np.add.at(wanted, inputs, (features[inputs] == pooled[rows]) * gradient[rows])
    np.testing.assert_array_equal(
        ops._internal.max_pool(features, index, splits), pooled, strict=True
    )
    got = ops._internal.max_pool_grad(features, index, splits, gradient.astype(dtype))
    np.testing.assert_array_equal(got, wanted, strict=True)
