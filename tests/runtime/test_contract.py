"""What the runtime does to arguments under a contract, seen through ops that return them."""

import numpy as np
import pytest
from support import assert_same

from open3dlike import OpError

REAL_DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


@pytest.fixture
def pair(declare):
    def make(contract):
        return declare(("f(Tensor a, Tensor? b=None) -> (Tensor, Tensor?)", contract), echoed=2).f

    return make


@pytest.mark.parametrize(
    ("variable", "a", "b", "common"),
    [
        ("f32 | f64", "f2", "f4", "f4"),
        ("f32 | f64", "f8", "f4", "f8"),
        ("f32 | f64", "i1", "f4", "f8"),
        ("i32 | i64 | f32 | f64", "i2", "u1", "i4"),
        ("i32 | i64 | f32 | f64", "u4", "i4", "i8"),
        ("i32 | i64 | f32 | f64", "u8", "?", "i8"),
        ("i32 | i64 | f32 | f64", "i4", "f4", "f8"),
        ("u8 | i8 | i16 | f32", "u1", "i1", "i2"),
        ("any", "c8", "c8", "c8"),
    ],
)
def test_data_widens_its_variable(pair, variable, a, b, common):
    op = pair(f"T: {variable}; a: T; b: T")
    assert_same(op(np.ones(2, a), np.ones(3, b)), [np.ones(2, common), np.ones(3, common)])


def test_data_is_never_narrowed(pair):
    with pytest.raises(OpError, match="a must have a dtype that widens to float32, got float64"):
        pair("a: f32")(np.ones(2))
    assert_same(pair("a: f32")([0.1])[0], np.array([0.1], "f4"))
    with pytest.raises(OpError, match="b must have a dtype"):
        pair("T: any; a: T; b: T")(np.ones(2, "c8"), np.ones(2))
    with pytest.raises(OpError, match="b is complex64, which cannot become float64"):
        pair("T: any; a: T; b: T setting")(np.ones(2), np.ones(2, "c8"))


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_every_conversion_matches_numpy(pair, dtype):
    raw = np.random.default_rng(0).integers(0, 256, 8 * 3000, np.uint8)
    values = raw[:3000] > 99 if dtype == "?" else raw.view(dtype)[:3000]
    with np.errstate(all="ignore"):
        for target in "f4", "f8":
            got = pair("T: f32 | f64; a: T; b: T setting")(np.ones(1, target), values[::-1])[1]
            assert_same(got, values[::-1].astype("f8").astype(target))
    if values.dtype.kind in "iu":
        for target in "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64":
            small = values % 100
            assert pair(f"a: {target}")(small)[0].tolist() == small.tolist()


def test_an_index_takes_any_integers_that_fit(pair):
    op = pair("a: i32 | i64; b: i16")
    assert_same(op(np.ones(1, "i4"), [-32768]), [np.ones(1, "i4"), np.array([-32768], "i2")])
    assert_same(op(np.ones(1, "u1"), []), [np.ones(1, "i8"), np.zeros(0, "i2")])
    for a, b, message in [
        (np.array([2**63], "u8"), None, "a has uint64 values that do not fit int64"),
        ([1], [32768], f"b has {np.dtype(int)} values that do not fit int16"),
        ([1.0], None, "a must have an integer dtype, got float64"),
        ([True], None, "a must have an integer dtype, got bool"),
    ]:
        with pytest.raises(OpError, match=message):
            op(a, b)


@pytest.mark.parametrize(
    ("rule_a", "rule_b", "shape_a", "fits", "misfits"),
    [
        ("[N, N]", "[N]", (2, 2), [(2,)], [(3,), (2, 1), ()]),
        ("[3 + C]", "[C, _]", (5,), [(2, 9)], [(5, 9)]),
        ("[N, M]", "[N * M - 1]", (2, 3), [(5,)], [(6,)]),
        ("[V, ...]", "[] | [...]", (4, 2, 3), [(), (2, 3)], [(3, 2), (6,), (4, 2, 3)]),
        ("[...K, 2]", "[K]", (3, 4, 2), [(12,)], [(3, 4)]),
        ("[N]", "[N, 1] | [1, N]", (3,), [(3, 1), (1, 3)], [(3, 3)]),
    ],
)
def test_shapes(pair, rule_a, rule_b, shape_a, fits, misfits):
    op = pair(f"a: f64{rule_a}; b: f64{rule_b}")
    for shape in fits:
        assert op(np.ones(shape_a), np.ones(shape))[1].shape == shape
    for shape in misfits:
        with pytest.raises(OpError, match="b has invalid shape"):
            op(np.ones(shape_a), np.ones(shape))


def test_all_shapes_come_before_any_contents(pair):
    with pytest.raises(OpError, match="b has invalid shape"):
        pair("a: f64[N] finite; b: f64[N] | [1]")([np.nan, 1], [1, 2, 3])


def test_absent_and_one_row(pair):
    assert pair("a: f32[N]; b: f32[N] | absent")([1.0], np.zeros(0, "c16"))[1] is None
    assert pair("a: f64[N]; b: splits[B] of N")([1, 2, 3])[1].tolist() == [0, 3]


@pytest.mark.parametrize(
    ("rule", "dtype", "fits", "misfits"),
    [
        ("f32 finite", "f4", [3e38, -3e38], [np.inf, -np.inf, np.nan]),
        ("f32 in (0, 0.1]", "f4", [1e-45, 0.1], [0, 0.1000001, np.nan]),
        ("f64 > 0", "f8", [5e-324, np.inf], [0, -0.0]),
        ("f64 finite < 2", "f8", [-1e308], [2, -np.inf]),
        ("i8 in [-3, 1000)", "i1", [-3, 127], [-4]),
        ("u8 in (-5, 7)", "u1", [0, 6], [7, 255]),
        ("i16 <= -1", "i2", [-32768], [0]),
        ("u16 >= 3", "u2", [65535], [2]),
        ("i32 in [0, 5)", "i4", [0, 4], [-1, 5]),
        ("u32 < 9", "u4", [8], [2**32 - 1]),
        ("i64 > 4611686018427387904", "i8", [2**62 + 1], [2**62]),
        ("u64 >= 1", "u8", [2**64 - 1], [0]),
        ("i32 | f32 in (0.5, 2.0)", "i4", [1], [0, 2]),
    ],
)
def test_limits_report_the_first_fault(pair, rule, dtype, fits, misfits):
    op = pair(f"a: {rule}")
    good = np.resize(np.array(fits, dtype), (3, 100001))
    assert_same(op(good)[0], good)
    for value in misfits:
        for row, column in (0, 0), (1, 77777), (2, 100000):
            bad = good.copy()
            bad[row, column] = bad[2, 100000] = value
            with pytest.raises(OpError, match=rf"a must be .*, got \S+ at \[{row}, {column}\]"):
                op(bad)


def test_an_empty_range_admits_nothing(pair):
    op = pair("a: f64[N]; b: u8 in [0, N)")
    assert op([], [])[1].size == 0
    with pytest.raises(OpError, match="where N = 0"):
        op([], [0])


def test_a_result_may_depend_on_a_choice(declare):
    contract = "mode: 'sum' | 'min' | 'max'; x: f64[N]; -> out: f64[N] if mode != 'sum' else [0]"
    op = declare(("f(Tensor x, str mode) -> Tensor", contract), echoed=1).f
    assert op([1], "max").tolist() == [1]
    with pytest.raises(RuntimeError, match=r"gave float64\[1\] for out, but its contract says"):
        op([1], "sum")


def test_a_number_is_rounded_before_its_last_check(declare):
    contract = "T: f32 | f64; x: T; size: T finite > 0"
    op = declare(("f(float size, Tensor x) -> float", contract), echoed=1).f
    assert op(0.1, np.ones(1, "f4")) == float(np.float32(0.1))
    assert op(1e-60, np.ones(1)) == 1e-60
    for size in 1e-60, 1e60:
        with pytest.raises(OpError, match="size must be finite and > 0"):
            op(size, np.ones(1, "f4"))


def test_list_result(declare):
    op = declare(("f(int a, int b) -> (int a, int b)", "list_result"), echoed=2).f
    assert op(1, 2) == [1, 2]


def test_lengths_must_have_their_sum(pair):
    op = pair("a: u8 | i64 | u64[B] >= 0 sum N; b: f64[N]")
    assert_same(op(np.array([200, 0, 200], "u1"), np.ones(400))[0], np.array([200, 0, 200], "u1"))
    assert op([7])[0].tolist() == [7]  # N is not known
    for lengths, message in [
        ([1, 1], r"a must sum to N, got 2, where N = 3 \(from b\)"),
        ([], "a must sum to N, got 0"),
        ([4, -1], "a must be >= 0, got -1"),
        ([2**63 - 1, 2**63 - 1, 5], r"a must sum to N, got 1.8\d*e\+19"),
        (np.array([2**64 - 1, 4], "u8"), r"a must sum to N, got 1.8\d*e\+19"),
    ]:
        with pytest.raises(OpError, match=message):
            op(lengths, np.ones(3))
