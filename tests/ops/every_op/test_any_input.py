"""No input crashes an op, and open3dlike.testing finds the ops that misbehave."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from support import ALL_OPS, SANITIZED, TESTS, compile_library
from support.polls import load_saboteur
from support.sweep import sweep

import open3dlike
from open3dlike import ops
from open3dlike.testing import Call, broken_calls, check_call, valid_calls

LEVELS = ["baseline", "avx2", "avx512"]
# A sanitized build checks only the kernels of one level.
LOWER_LEVELS = [] if SANITIZED else LEVELS[: LEVELS.index(open3dlike.simd_level())]

quickly = settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
every_op = pytest.mark.parametrize("op", ALL_OPS, ids=lambda op: op.__name__)


def check_strategies(op):
    @quickly
    @given(valid_calls(op, max_size=40) | broken_calls(op))
    def check(call):
        check_call(call)

    check()


@every_op
def test_the_strategies(op):
    check_strategies(op)


@contextmanager
def at_level(level):
    load_saboteur().cap_level(LEVELS.index(level))
    try:
        yield
    finally:
        load_saboteur().cap_level(len(LEVELS))


def check_at_each_level(call):
    """Drawing a call takes longer than making it, so each is replayed at the lower levels."""
    outcome = check_call(call)
    for level in LOWER_LEVELS:
        with at_level(level):
            again = check_call(replace(call, op=load_saboteur().op(call.op.__name__)))
        assert isinstance(again, Exception) == isinstance(outcome, Exception), level
    return outcome


@every_op
def test_many_calls(op):
    if any(each.kind == "Handle" for each in op.schema.arguments):
        # A handle is good only in the library, and at the level, that made it.
        outcomes = sweep(op, range(100))
        for level in LOWER_LEVELS:
            with at_level(level):
                assert sweep(load_saboteur().op(op.__name__), range(100))["answered"]
    else:
        outcomes = sweep(op, range(100), check_at_each_level)
    assert outcomes["answered"] and outcomes["broken"]


def test_every_type_of_argument(every_type):
    for name in every_type.__all__:
        assert sweep(getattr(every_type, name), range(100))["answered"], name


def test_a_rule_on_a_size_that_no_shape_shows_cannot_be_broken(declare):
    library = declare(
        (
            "t::f(Tensor x, Tensor index, Tensor splits) -> ()",
            "x: f64[] | [N]; index: i64[_] in [0, N); splits: splits[R] of N",
        )
    )
    assert sweep(library.f, range(1000))["broken"]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("off_by_one", "the result out breaks its rule"),
        ("scribble", "changed its input x"),
        ("tell_the_time", "give other results"),
    ],
)
def test_faulty_ops_are_caught(built, name, complaint):
    path = built / "faulty.so"
    library = open3dlike.load_library(
        path if path.exists() else compile_library(path, TESTS / "native/faulty.c")
    )
    with pytest.raises(AssertionError, match=complaint):
        check_strategies(getattr(library, name))


def test_a_broken_call_must_be_refused_by_name():
    good = {"values": [1.0], "row_splits": [0, 1]}
    with pytest.raises(AssertionError, match="no error"):
        check_call(Call(ops.reduce_subarrays_sum, good, "values", "wrong"))
    with pytest.raises(AssertionError, match="does not name points"):
        check_call(Call(ops.reduce_subarrays_sum, good | {"values": None}, "points", "wrong"))
