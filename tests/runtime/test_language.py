"""What version 2 added to contracts, and the trees and result types that Python gets."""

import itertools
import math

import numpy as np
import pytest
from support import ALL_OPS
from support.sweep import Random, draw_call, sweep

import open3dlike
from open3dlike import LibraryError, OpError
from open3dlike.contract import Axis, evaluate, holds, parse, parse_shape, rename
from open3dlike.shapes import ArrayType, result_types
from open3dlike.testing._check import _same


def passes(op, *args):
    try:
        op(*args)
    except OpError:
        return False
    return True


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("a / b", lambda a, b: a // b if b else 0),
        ("a % b", lambda a, b: a % b if b else a),
        ("min(a, b, 2)", lambda a, b: min(a, b, 2)),
        ("max(a, b) - 1 + a * 3 / 2", lambda a, b: max(a, b) - 1 + a * 3 // 2),
    ],
)
def test_integer_arithmetic_is_the_same_in_c_and_python(declare, text, reference):
    f = declare(("f(int a, int b, int c) -> ()", f"require {text} == c")).f
    for a, b in itertools.product([-7, -6, -1, 0, 1, 3, 7], repeat=2):
        wanted = reference(a, b)
        assert evaluate(text, {"a": a, "b": b}) == wanted
        assert (passes(f, a, b, wanted), passes(f, a, b, wanted + 1)) == (True, False)


def test_division_cannot_trap(declare):
    f = declare(("f(int a, int b) -> ()", "require a / b > 0 and a % b == 0")).f
    assert passes(f, -(2**63), -1)


@pytest.mark.parametrize("test", ["<", "<=", ">", ">=", "==", "!="])
def test_floats_compare_as_in_python(declare, test):
    text = f"a / 2 {test} b + 0.25"
    f = declare(("f(float a, float b) -> ()", f"require {text}")).f
    for a, b in itertools.product([-math.inf, 0.0, 0.25, 1.0, math.nan], repeat=2):
        wanted = eval(text, {"a": a, "b": b})
        assert passes(f, a, b) == holds(text, {"a": a, "b": b}) == wanted


def test_floats_are_compared_as_the_op_gets_them(declare):
    contract = "T: f32 | f64; x: T[N] < high; low: T; high: T > low; require low < high"
    f = declare(("f(Tensor x, float low, float high) -> ()", contract)).f
    f(np.zeros(1), 1, 1 + 1e-12)
    with pytest.raises(OpError, match=r"low = 1 and high = 1\.000000000001"):
        f(np.zeros(1, np.float32), 1, 1 + 1e-12)
    with pytest.raises(OpError, match=r"x must be < high, got 2.5 at \[0\], where high = 2.5"):
        f([2.5], 1, 2.5)


def test_rules_for_the_items_of_lists(declare):
    contract = (
        "padding: in [0, size); require len(size) == len(padding)\n"
        "require not centred or size % 2 == 1; require size[0] <= 5"
    )
    library = declare(("f(int[] size, int[] padding, bool centred=True) -> ()", contract))
    library.f([3, 7], [2, 6])
    library.f([], [])
    library.f([3, 4], [0, 0], False)
    for size, padding, complaint in [
        ([3, 4], [0, 0], r"size % 2 == 1, where size = \[3, 4\]"),
        ([3, 7], [3, 0], r"padding\[0\] must be in \[0, size\), got 3"),
        ([7, 3], [0, 0], r"size\[0\] <= 5"),
        ([3], [0, 0], r"len\(size\) == len\(padding\)"),
    ]:
        with pytest.raises(OpError, match=complaint):
            library.f(size, padding)
    assert not holds("size % 2 == 1", {"size": [3, 4]})
    assert sweep(library.f, range(60))["answered"]


@pytest.mark.parametrize(
    ("contract", "complaint"),
    [
        ("x: f32[r]", "expected an integer"),
        ("x: f32[size]", r"expected one item of the list, such as size\[0\]"),
        ("require size[3] > 0", "expected an index from 0 to 2"),
        ("require r", "expected a condition"),
        ("require r % 2 == 0", "expected no float beside '%'"),
        ("require len(r) > 0", "expected a list argument"),
        ("linear r", "expected a Tensor argument"),
        ("promote x: u8 -> i32 | i64", "expected one dtype"),
        ("gradient x, x: f(x=x)", "only one gradient"),
        ("gradient x, y: f(x=x)", "one Tensor for each argument"),
        ("x: bf16 finite", "under a limit"),
        ("x: f32[N]; bound N <= 3", "a size that has a '.' in a result above"),
        ("-> out: f32[*E]; bound E < 3", "'<='"),
        ("-> out: f32[*E]; bound E <= r", "an integer"),
    ],
)
def test_faulty_clauses(declare, contract, complaint):
    with pytest.raises(LibraryError, match=complaint):
        declare(("f(Tensor x, Tensor y, float r, int[3] size) -> Tensor", contract))


def test_a_bound_is_checked_after_the_run(declare):
    contract = "x: f64[N]; -> out: f64[*E]; bound E <= 2 * k if strict; bound E <= most"
    f = declare(("f(Tensor x, int k, bool strict, int? most=None) -> Tensor", contract), echoed=1).f
    assert [(each.size, each.limit, each.condition) for each in f.schema.bounds] == [
        ("E", "2 * k", "strict"),
        ("E", "most", None),
    ]
    assert "E is at most ``2 * k`` if ``strict``." in f.__doc__
    assert len(f([1, 2], 1, True)) == 2 and len(f([1, 2, 3], 1, False)) == 3
    with pytest.raises(RuntimeError, match="gave E = 3, but its contract bounds it by 2"):
        f([1, 2, 3], 1, True, 9)
    with pytest.raises(RuntimeError, match="bounds it by 1"):
        f([1, 2], 9, True, 1)


def test_new_words_stay_usable_as_names(declare):
    contract = "linear: f32[min, len]; require min < max and inf > 0"
    f = declare(("f(Tensor linear, int max, int inf) -> ()", contract)).f
    assert (passes(f, np.ones((1, 2), "f"), 2, 1), passes(f, np.ones((1, 2), "f"), 2, 0)) == (1, 0)


def test_bfloat16_is_only_where_it_is_named(declare):
    contract = "A: any; B: any | bf16; a: A; b: B; c: B; -> x: A[]; -> y: B[]"
    f = declare(("f(Tensor a, Tensor b, Tensor c) -> (Tensor x, Tensor y)", contract)).f
    brain, half = ArrayType((), "bfloat16"), ArrayType((), "float16")
    assert [each.dtype for each in result_types(f, brain, brain, brain)] == ["float32", "bfloat16"]
    assert result_types(f, brain, brain, half)[1].dtype == "float32"


def test_result_types_bind_a_call_as_the_op_does():
    points = ArrayType((9, 3), "float32")
    assert result_types(open3dlike.ops.knn_search, points, points, 4) == (
        ArrayType((None,), "int32"),
        ArrayType((10,), "int64"),
        ArrayType((0,), "float32"),
    )
    unknown = ArrayType((None, 3), None)
    found = result_types(open3dlike.ops.nearest_neighbors, points, unknown, k=np.int8(2))
    assert found[1] == ArrayType((None, 2), "float32")
    with pytest.raises(OpError, match="k must be >= 1"):
        result_types(open3dlike.ops.knn_search, points, points, 0)
    with pytest.raises(TypeError, match="missing the required argument 'k'"):
        result_types(open3dlike.ops.knn_search, points, points)


def test_every_float16_widens_exactly(declare):
    f = declare(("f(Tensor x) -> Tensor", "x: f32"), echoed=1).f
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    got = f(halves)
    with np.errstate(invalid="ignore"):  # On Arm, NumPy's cast reports the signalling NaNs.
        wanted = halves.astype(np.float32)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted))


def test_promotions(declare):
    contract = (
        "T: any; x: T[N]; how: 'sum' | 'mean' | 'max'; -> out: T[N]\n"
        "promote x: bool -> f64 if how == 'mean'\n"
        "promote x: bool | u16 -> i64 if how != 'max'"
    )
    f = declare(("f(Tensor x, str how) -> Tensor", contract), echoed=1).f
    for given, how, wanted in [
        ("bool", "mean", "float64"),
        ("bool", "sum", "int64"),
        ("uint16", "mean", "int64"),
        ("uint16", "max", "uint16"),
        ("int8", "sum", "int8"),
    ]:
        x = np.array([1, 0, 1], given)
        np.testing.assert_array_equal(f(x, how), x.astype(wanted), strict=True)
        assert result_types(f, x, how) == (ArrayType((3,), wanted),)


def test_derivatives_and_references_survive_an_overlay(declare):
    library = declare(
        (
            "f(Tensor q, Tensor k, int[] size) -> Tensor",
            "gradient k, q: back(g=grad(out)); linear q, k; reduces k; require size[0] > 0",
            "Doc.\n@see back, Index.knn",
        ),
        "back(Tensor g) -> (Tensor dk, Tensor dq)",
    )
    assert "See Also\n--------\nback, Index.knn\n" in library.f.__doc__
    renames = {"arguments": {"k": {"name": "key"}, "size": {"name": "sides"}}}
    overlay = {"ops": {"f": renames, "back": {"name": "backward"}}}
    schema = open3dlike.load_library(library.__file__, overlay=overlay).f.schema
    gradients = [(each.argument, each.op, each.result) for each in schema.gradients]
    assert gradients == [("key", "backward", 0), ("q", "backward", 1)]
    assert (schema.linear, schema.reduces) == (("q", "key"), ("key",))
    assert (schema.requirements, schema.see_also) == (("sides[0] > 0",), ("backward", "Index.knn"))


def test_an_empty_list_has_no_rows(declare):
    contract = "T: f32 | f64; queries: T[D] | [Q, D]; points: T[N, D]; extra: T[_, 3 + C]"
    signature = "f(Tensor queries, Tensor points, Tensor? extra=None) -> (Tensor, Tensor, Tensor?)"
    f = declare((signature, contract + "; -> out0: T[Q, D]"), echoed=3).f
    points = np.ones((4, 2), np.float32)
    queries, _, extra = f([], points, [])
    assert (queries.shape, queries.dtype, extra.shape) == ((0, 2), np.float32, (0, 3))
    assert result_types(f, [], points, [])[0] == ArrayType((0, 2), "float32")
    g = declare(("g(Tensor points) -> ()", "points: f32[N, D]")).g
    with pytest.raises(OpError, match=r"does not tell the number of columns: write np.empty"):
        g([])


def test_messages_show_what_to_write(declare):
    contract = (
        "nan_policy: 'raise' | 'omit'; points: f64[N, 3] finite unless nan_policy == 'omit'\n"
        "row_splits: splits[B] of N"
    )
    signature = "f(Tensor points, Tensor? row_splits=None, str nan_policy='raise') -> ()"
    f = declare((signature, contract)).f
    with pytest.raises(OpError) as caught:
        f(np.zeros((4, 6, 3)))
    assert "points.reshape(-1, 3)" in str(caught.value)
    assert "row_splits=np.arange(4 + 1) * 6" in str(caught.value)
    with pytest.raises(OpError, match=r"write points\.T"):
        f(np.zeros((3, 10)))
    with pytest.raises(OpError, match=r"finite unless nan_policy == 'omit', got nan at \[0, 1\]"):
        f([[0, np.nan, 0]])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2 + N * (N - 01)", 8),
        ("1 <= N < in", True),
        ("M + 1", None),
        ("M > 0 or N == 3", True),
        ("M > 0 and N == 3", None),
        ("not given(absent) and mode != 'or'", True),
        ("absent == 'a'", False),
        ("size[1] * len(size)", 14),
        ("size[2]", None),
    ],
)
def test_expressions(text, value):
    names = {"N": 3, "in": 4, "mode": "N", "absent": None, "size": (5, 7)}
    assert evaluate(text, names) == value


def test_trees():
    assert parse("N + 1.5") == ("+", ("name", "N"), ("number", 1.5))
    assert rename("mode != 'mode'", {"mode": "how"}) == ("not", ("is", "how", "mode"))
    assert parse_shape("[*E + 1, ...K, _]") == (
        Axis(parse("E + 1"), "E", 1, False, True),
        Axis(None, "K", 0, True, False),
        Axis(None, None, 0, False, False),
    )
    with pytest.raises(ValueError, match="column 4: expected a size or a number"):
        parse("N +")


@pytest.mark.parametrize("op", ALL_OPS, ids=lambda op: op.__name__)
def test_result_types_agree_with_the_run(op):
    for seed in range(8):
        call = draw_call(op, Random(seed), 10)
        if call is None:
            continue
        try:
            results = call()
        except (OpError, MemoryError):
            continue
        results = results if isinstance(results, tuple | list) else [results]
        for result, told in zip(results, result_types(op, **call.arguments), strict=False):
            if told and result is not None:
                assert told.dtype in (None, result.dtype.name)
                assert all(n in (None, m) for n, m in zip(told.shape, result.shape, strict=True))


def test_the_checker_tells_unequal_values_apart():
    unequal = [1, 2, 1.0, 0.0, -0.0, True, "a", "b", None, [1], [2], np.dtype("f"), np.dtype("d")]
    unequal += [np.zeros(1, np.int32), np.zeros(1, np.float32), np.ones(1, np.float32)]
    assert not any(itertools.starmap(_same, itertools.permutations(unequal, 2)))
    assert _same(
        [float("nan"), 10**30, np.ones(2)], [float("nan"), int("1" + "0" * 30), np.ones(2)]
    )


def test_a_flag_may_choose_an_arguments_shape(declare):
    signature = "f(Tensor x, bool wide=False, int n=0) -> ()"
    op = declare((signature, "x: f64[N, 2] if not wide else [2, N]")).f
    tall, wide = np.zeros((3, 2)), np.zeros((2, 3))
    assert [passes(op, x, flag) for x in (tall, wide) for flag in (False, True)] == [1, 0, 0, 1]
    with pytest.raises(OpError, match=r"expected \[2, N\]"):
        op(tall, True)
    with pytest.raises(LibraryError, match="expected a bool argument"):
        declare((signature, "x: f64[N, 2] if n > 0 else [2, N]"))
