"""The answers of the convolutions and their gradients."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import FLOATS, assert_same, golden
from support.conv_reference import (
    CONTINUOUS,
    INTERPOLATIONS,
    MAPPINGS,
    SPARSE,
    all_passes,
    calls_of,
    random_case,
    reference,
)

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
every_op = pytest.mark.parametrize("name", SPARSE + CONTINUOUS)
every_float = pytest.mark.parametrize("dtype", FLOATS)


def assert_right(name, given, gradient):
    tolerance = 1e-5 if gradient.dtype == np.float32 else 1e-12
    for got, wanted in zip(
        all_passes(name, given, gradient), reference(name, given, gradient), strict=True
    ):
        assert (got.dtype, got.shape) == (gradient.dtype, wanted.shape)
        assert abs(got - wanted).max(initial=0) <= tolerance * abs(wanted).max(initial=0)


def golden_test(name):
    @golden(name, sides=("out", "grad"))
    def test(given, wanted, grad):
        given = {key: value if value.ndim else value.item() for key, value in given.items()}
        recorded = [wanted["out"], grad["filters"], grad["inp_features"]]
        for got, answer in zip(all_passes(name, given, grad["out"]), recorded, strict=True):
            assert (got.dtype, got.shape) == (answer.dtype, answer.shape)
            np.testing.assert_allclose(got, answer, rtol=1e-5, atol=1e-5)

    return test


test_golden_sparse_conv = golden_test("sparse_conv")
test_golden_sparse_conv_transpose = golden_test("sparse_conv_transpose")
test_golden_continuous_conv = golden_test("continuous_conv")
test_golden_continuous_conv_transpose = golden_test("continuous_conv_transpose")


@every_float
@pytest.mark.parametrize("name", ["sparse_conv", "continuous_conv"])
def test_any_channel_count(name, dtype):
    rng = np.random.default_rng(0)
    counts = [1, 2, 3, 6, 7, 16, 17, 40, 96]
    for channels in [*itertools.product(counts, counts), (256, 130), (131, 5)]:
        shape = (2, 2, 3, *channels)
        assert_right(name, *random_case(rng, name, dtype, shape, 20, 11, 70, rng.random() < 0.5))


@every_float
@every_op
@pytest.mark.parametrize("normalize", [False, True])
def test_each_importance_alone(name, dtype, normalize):
    rng = np.random.default_rng(1)
    given, gradient = random_case(rng, name, dtype, (2, 2, 2, 5, 4), weighted=True)
    of_pairs = dict.fromkeys({"neighbors_importance", "inp_neighbors_importance_sum"} & set(given))
    of_points = dict.fromkeys({"inp_importance", "out_importance"} & set(given))
    for absent in {}, of_pairs, of_points, of_pairs | of_points:
        assert_right(name, given | absent | {"normalize": normalize}, gradient)


@every_float
@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_every_geometry(name, dtype, mapping, interpolation):
    rng = np.random.default_rng(2)
    centres = 40 if "transpose" in name else 30
    for align, rows, columns in itertools.product([False, True], [1, centres], [1, 3]):
        shape = (*rng.integers(1, 5, 3), rng.choice([2, 33]), 18)
        given, gradient = random_case(rng, name, dtype, shape, pairs=150)
        extents = rng.uniform(2, 6, (rows, columns)) * rng.choice([1, 1, -1], (rows, columns))
        given["inp_positions"][:10] = given["out_positions"][0] + np.eye(10, 3)
        given |= {
            "extents": extents.astype(dtype),
            "align_corners": align,
            "coordinate_mapping": mapping,
            "interpolation": interpolation,
        }
        assert_right(name, given, gradient)


@every_op
@pytest.mark.parametrize(
    ("shape", "inputs", "outputs", "pairs"),
    [
        pytest.param((2, 2, 2, 3, 4), 3000, 2500, 20000, id="many tiles"),
        pytest.param((2, 2, 2, 20, 17), 700, 3000, 2000, id="empty rows"),
        pytest.param((2, 1, 2, 20, 2), 3, 4, 11000, id="long rows"),
        pytest.param((2, 1, 2, 2, 20), 3, 4, 11000, id="long narrow rows"),
        pytest.param((9, 8, 7, 3, 2), 50, 60, 400, id="many cells"),
        pytest.param((5, 1, 13, 20, 18), 50, 9, 3000, id="just over 64 cells"),
        pytest.param((1, 1, 2, 1, 2), 900, 800, 140000, id="many pairs"),
        pytest.param((2, 1, 2, 170, 200), 3, 4, 2500, id="large filter, long rows"),
        pytest.param((3, 3, 3, 33, 150), 900, 1200, 3000, id="large filter, many rows"),
    ],
)
def test_long_lists(name, shape, inputs, outputs, pairs):
    rng = np.random.default_rng(3)
    given, gradient = random_case(rng, name, np.float64, shape, inputs, outputs, pairs, True)
    assert_right(name, given | {"normalize": True}, gradient)


@every_op
@pytest.mark.parametrize(
    ("channels", "sizes"),
    [
        ((2, 3), (0, 0, 0)),
        ((2, 3), (4, 0, 0)),
        ((2, 3), (0, 4, 0)),
        ((2, 3), (4, 5, 0)),
        ((0, 3), (4, 5, 9)),
        ((2, 0), (4, 5, 9)),
    ],
)
def test_nothing_there(name, channels, sizes):
    rng = np.random.default_rng(4)
    given, gradient = random_case(rng, name, np.float32, (2, 2, 2, *channels), *sizes)
    zeros = [np.zeros_like(each) for each in (gradient, given["filters"], given["inp_features"])]
    assert_same(all_passes(name, given, gradient), zeros)


@every_op
def test_gradients_agree_with_finite_differences(name):
    rng = np.random.default_rng(5)
    given, gradient = random_case(rng, name, np.float64, (2, 3, 2, 3, 2), 7, 6, 30, weighted=True)
    given["normalize"] = True
    op, ours = getattr(ops, name), all_passes(name, given, gradient)
    for key, got in zip(["filters", "inp_features"], ours[1:], strict=True):
        for place in np.ndindex(got.shape):
            step = np.zeros(got.shape)
            step[place] = 1e-3
            change = op(**given | {key: given[key] + step}) - op(**given | {key: given[key] - step})
            assert got[place] == pytest.approx((change * gradient).sum() / 2e-3, abs=1e-9)


@every_op
def test_the_declaration_names_the_gradient_ops(name):
    schema = getattr(ops, name).schema
    named = {each.argument: each.op for each in schema.gradients}
    assert named["filters"] == f"{name}_backprop_filter"
    assert named["inp_features"] == f"{name}_backprop_input"
    assert set(named) == {each.name for each in schema.arguments if "float32" in each.dtypes}


def test_on_a_full_grid_the_sparse_ops_are_dense_convolutions():
    rng = np.random.default_rng(6)
    image, filters = rng.standard_normal((5, 6, 7, 4)), rng.standard_normal((3, 3, 3, 4, 9))
    features, numbers = image.reshape(-1, 4), np.arange(210).reshape(5, 6, 7)
    windows = np.lib.stride_tricks.sliding_window_view
    around = windows(np.pad(numbers, 1, constant_values=-1), (3, 3, 3)).reshape(210, 27)
    rows, cells = np.nonzero(around >= 0)
    index, splits = around[rows, cells], np.searchsorted(rows, np.arange(211))

    patches = windows(np.pad(image, [(1, 1)] * 3 + [(0, 0)]), (3, 3, 3), axis=(0, 1, 2))
    dense = np.einsum("dhwizyx,zyxio->dhwo", patches, filters)
    got = ops.sparse_conv(filters, features, None, index, cells, None, splits)
    np.testing.assert_allclose(got, dense.reshape(210, 9), atol=1e-12)

    spread = np.zeros((7, 8, 9, 9))
    for z, y, x in np.ndindex(3, 3, 3):
        spread[z : z + 5, y : y + 6, x : x + 7] += image @ filters[z, y, x]
    pairs = index, 26 - cells, None, splits
    got = ops.sparse_conv_transpose(filters, None, features, index, None, splits, *pairs)
    np.testing.assert_allclose(got, spread[1:-1, 1:-1, 1:-1].reshape(210, 9), atol=1e-12)


def test_pairs_that_share_a_cell_all_reach_the_filter_gradient():
    pairs = [0, 1], [0, 0], None, [0, 2]
    got = ops.sparse_conv_backprop_filter([[[0.0]]], [[1.0], [10.0]], None, *pairs, [[1.0]])
    assert got.item() == 11


@pytest.mark.parametrize("name", ["sparse_conv_transpose", "continuous_conv_transpose"])
def test_a_transpose_applies_importance_without_a_sum(name):
    rng = np.random.default_rng(7)
    given, gradient = random_case(rng, name, np.float32, (2, 2, 2, 3, 3), weighted=True)
    assert_right(name, given | {"inp_neighbors_importance_sum": None}, gradient)


def cell_read(position, extent=1.0, dtype=np.float32, **options):
    """From a filter whose 4 x 4 x 4 cells hold their own x, y, z."""
    filters = np.indices((4, 4, 4), dtype)[::-1].transpose(1, 2, 3, 0)[:, :, :, None]
    one, origin = np.ones((1, 1), dtype), np.zeros((1, 3), dtype)
    inputs = np.array([position], dtype), one, None
    pairs = [0], None, [0, 1]
    [read] = ops.continuous_conv(filters, origin, [[extent]], [0] * 3, *inputs, *pairs, **options)
    return read.tolist()


@every_float
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_far_away_is_the_edge_cell(dtype, mapping):
    huge, tiny = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    for distance, extent in (2.0**31, 1), (1e30, 1), (huge, 1), (huge, tiny), (1, tiny):
        reads = [
            cell_read(
                [distance, -distance, 0],
                extent,
                dtype,
                coordinate_mapping=mapping,
                interpolation=interpolation,
            )
            for interpolation in INTERPOLATIONS
        ]
        assert reads == [[3, 0, 1.5], [0, 0, 0], [3, 0, 2]]


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("distance", [0, 1e-44, 1e-30])
def test_no_displacement_is_the_middle(mapping, distance):
    assert cell_read([distance, 0, -distance], coordinate_mapping=mapping) == [1.5] * 3


def test_an_exact_half_goes_to_the_upper_cell():
    options = {"coordinate_mapping": "identity", "interpolation": "nearest_neighbor"}
    assert cell_read([-0.75, 0, 0.75], 3, **options) == [1, 2, 3]


@pytest.mark.parametrize(
    ("importance", "wanted"), [([2, -2], -18), ([-1, -3], 7.75), ([2.0**-140] * 2, 5.5)]
)
def test_normalising_by_a_zero_negative_or_tiny_sum(importance, wanted):
    filters, features = np.ones((1, 1, 1), "f4"), np.array([[1], [10]], "f4")
    pairs = [0, 1], [0, 0], np.array(importance, "f4"), [0, 2]
    assert ops.sparse_conv(filters, features, None, *pairs, normalize=True).item() == wanted


@pytest.mark.parametrize("name", ["sparse_conv", "continuous_conv"])
def test_a_million_equal_terms_add_up(name):
    given, gradient = random_case(
        np.random.default_rng(8), name, np.float32, (1, 1, 1, 1, 1), 1, 1, 10**6
    )
    given["filters"][:] = given["inp_features"][:] = gradient[:] = 0.1
    for got in all_passes(name, given, gradient):
        assert got.item() == pytest.approx(10**4, rel=1e-5)


@every_op
@pytest.mark.parametrize("channels", [(3, 5), (35, 2), (35, 20)])
def test_nan_reaches_only_what_depends_on_it(name, channels):
    given, gradient = random_case(np.random.default_rng(9), name, np.float32, (2, 2, 2, *channels))
    given["inp_features"][7, 0] = gradient[5, 0] = np.nan
    rows = np.repeat(np.arange(30), np.diff(given["neighbors_row_splits"]))
    sources = given["neighbors_index"]
    out, of_filters, of_features = map(np.isnan, all_passes(name, given, gradient))
    assert set(np.nonzero(out)[0]) == set(rows[sources == 7]) != set()
    assert set(np.nonzero(of_features)[0]) == set(sources[rows == 5]) != set()
    assert of_filters.any() and not of_filters[..., 1:, 1:].any()


@every_op
def test_arrays_in_any_form(name):
    given, gradient = random_case(np.random.default_rng(10), name, np.float32, (2, 2, 2, 3, 4))
    wanted = all_passes(name, given, gradient)

    def awkward(key, value):
        if value is None:
            return np.zeros(0, np.float64)
        if value.dtype.kind != "f" or key in ("extents", "offset"):
            return value.astype(np.int16) if "kernel" in key else value.tolist()
        return np.asfortranarray(value[::-1].astype(">f4"))[::-1]

    changed = {key: awkward(key, value) for key, value in given.items()}
    assert_same(all_passes(name, changed, np.asfortranarray(gradient)), wanted)
    wider = getattr(ops, name)(**given | {"filters": given["filters"].astype(np.float64)})
    assert wider.dtype == np.float64


def with_item(array, place, value):
    array = array.astype(np.int64 if array.dtype.kind in "iu" else array.dtype)
    array[place] = value
    return array


BAD_INPUT = [
    ("neighbors_index", lambda a: with_item(a, 9, 40), r"neighbors_index must be in \[0, N\)"),
    ("neighbors_index", lambda a: with_item(a, 9, -1), r"neighbors_index must be in \[0, N\)"),
    ("neighbors_index", lambda a: with_item(a, 9, 2**32), "neighbors_index"),
    ("neighbors_index", lambda a: a + 0.0, "neighbors_index"),
    ("neighbors_kernel_index", lambda a: with_item(a, 9, 8), "neighbors_kernel_index must be in"),
    ("neighbors_kernel_index", lambda a: with_item(a, 9, -1), "neighbors_kernel_index must be in"),
    ("neighbors_kernel_index", lambda a: a[1:], "invalid shape"),
    ("neighbors_row_splits", lambda a: with_item(a, 0, 1), "must start at 0"),
    ("neighbors_row_splits", lambda a: with_item(a, -1, 301), "must end at E"),
    ("neighbors_row_splits", lambda a: with_item(a, 3, 300), "must not decrease"),
    ("inp_neighbors_row_splits", lambda a: with_item(a, 3, 300), "must not decrease"),
    ("inp_neighbors_row_splits", lambda a: a[1:], "invalid shape"),
    ("inp_neighbors_index", lambda a: a[1:], "invalid shape"),
    ("inp_neighbors_importance_sum", lambda a: None, "inp_neighbors_importance_sum"),
    ("neighbors_importance", lambda a: a[1:], "invalid shape"),
    ("inp_importance", lambda a: a[1:], "invalid shape"),
    ("out_importance", lambda a: a[1:], "invalid shape"),
    ("inp_features", lambda a: a[:, 1:], "invalid shape"),
    ("filters", lambda a: a[0, 0, 0], "invalid shape"),
    ("filters", lambda a: a[:, :0], r"D \* H \* W > 0|neighbors_kernel_index must be in"),
    ("extents", lambda a: a[0], "invalid shape"),
    ("extents", lambda a: np.ones((7, 3)), "invalid shape"),
    ("extents", lambda a: a * 0, "extents must be finite and not zero .* got 0"),
    ("extents", lambda a: a * np.inf, "extents must be finite and not zero .* got inf"),
    ("offset", lambda a: with_item(a, 1, np.nan), r"offset must be finite, got nan at \[1\]"),
    ("inp_positions", lambda a: with_item(a, (5, 2), np.inf), r"inp_positions .* at \[5, 2\]"),
    ("out_positions", lambda a: with_item(a, (5, 2), np.nan), r"out_positions .* at \[5, 2\]"),
]


@every_float
@every_op
def test_bad_input(name, dtype):
    rng = np.random.default_rng(11)
    good, gradient = random_case(rng, name, dtype, (2, 2, 2, 3, 4), weighted=True)
    good |= {"normalize": True, "out_features_gradient": gradient}
    cases = [*BAD_INPUT, ("out_features_gradient", lambda a: a[1:], "invalid shape")]
    if "transpose" in name:
        cases.append(("neighbors_importance", lambda a: None, "inp_neighbors_importance_sum"))
    for suffix in "", "_backprop_filter", "_backprop_input":
        op = getattr(ops, name + suffix)
        given = {each.name: good[each.name] for each in op.schema.arguments if each.name in good}
        for key, spoil, message in cases:
            if key in given:
                with pytest.raises(OpError, match=message):
                    op(**given | {key: spoil(given[key])})
        for option in ("coordinate_mapping", "interpolation") if name in CONTINUOUS else ():
            with pytest.raises(OpError, match=option):
                op(**given, **{option: "cubic"})


@pytest.mark.parametrize("name", CONTINUOUS)
def test_geometry_that_no_pair_uses_is_harmless(name):
    given, gradient = random_case(np.random.default_rng(12), name, np.float32, (2, 2, 2, 3, 4))
    given["neighbors_index"][given["neighbors_index"] == 3] = 4
    given["neighbors_row_splits"][4] = given["neighbors_row_splits"][3]
    extents = np.full((40 if "transpose" in name else 30, 1), 5.0)
    given |= {"extents": extents, "align_corners": True}
    wanted = all_passes(name, given, gradient)
    given["inp_positions"][3] = given["out_positions"][3] = given["offset"][:] = np.nan
    extents[3] = 0
    assert_same(all_passes(name, given, gradient), wanted)
    extents[4] = 0
    with pytest.raises(OpError, match=r"extents .* at \[4, 0\]"):
        getattr(ops, name)(**given)


@every_op
@pytest.mark.parametrize("channels", [(20, 33), (40, 2), (70, 140)])
def test_the_same_bits_for_any_thread_count(name, channels, threads):
    rng = np.random.default_rng(13)
    pairs = 50000 if name in SPARSE and channels[0] < 70 else 20000
    case = random_case(rng, name, np.float32, (3, 3, 3, *channels), 5000, 4000, pairs, True)
    threads(1)
    wanted = all_passes(name, *case)
    for count in 2, 5:
        threads(count)
        assert_same(all_passes(name, *case), wanted)


@every_op
def test_lists_that_change_during_a_call_do_no_harm(name):
    given, gradient = random_case(
        np.random.default_rng(15), name, np.float32, (3, 3, 3, 20, 20), 500, 400, 8000, True
    )
    spoilers = {
        "neighbors_index": -1,
        "neighbors_kernel_index": 255,
        "neighbors_row_splits": 2**40,
        "inp_positions": np.nan,
    }
    arrays = [(given[key], given[key].copy(), bad) for key, bad in spoilers.items() if key in given]
    calls, stop = calls_of(name, given, gradient), threading.Event()
    shapes = [call().shape for call in calls]

    def meddle():
        while not stop.wait(1e-3):
            for array, _, bad in arrays:
                array[1::7] = bad
            stop.wait(1e-4)
            for array, original, _ in arrays:
                array[:] = original

    with ThreadPoolExecutor(1) as pool:
        pool.submit(meddle)
        try:
            for op, wanted in zip(calls, shapes, strict=True):
                finished = 0
                while finished < 10:
                    with contextlib.suppress(OpError):
                        assert op().shape == wanted
                        finished += 1
        finally:
            stop.set()
