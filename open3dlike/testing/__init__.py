"""Hypothesis strategies for any op, derived from its contract. Needs the `testing` extra.

@given(valid_calls(library.scale) | broken_calls(library.scale))
def test_scale(call):
    check_call(call)
"""

from collections.abc import Callable
from random import Random

from hypothesis import reject
from hypothesis import strategies as st

from open3dlike import Op
from open3dlike.testing._break import break_call
from open3dlike.testing._check import check_call
from open3dlike.testing._draw import Call, draw_call

__all__ = ["Call", "broken_calls", "check_call", "valid_calls"]


def _strategy(
    op: Op, max_size: int, make: Callable[[Random], Call | None]
) -> st.SearchStrategy[Call]:
    if not isinstance(op, Op):
        raise TypeError(f"op must be an op of a library, got {type(op).__name__}")
    if max_size < 1:
        raise ValueError(f"max_size must be >= 1, got {max_size}")
    return st.randoms(use_true_random=False).map(lambda random: make(random) or reject())


def valid_calls(op: Op, *, max_size: int = 300) -> st.SearchStrategy[Call]:
    """Calls that keep the op's contract, with sizes up to `max_size`.

    Arrays come in every layout, and with ties, extremes and, where allowed, NaN and infinity.
    """
    return _strategy(op, max_size, lambda random: draw_call(op, random, max_size))


def broken_calls(op: Op, *, max_size: int = 20) -> st.SearchStrategy[Call]:
    """Calls in which one argument breaks one rule."""

    def make(random: Random) -> Call | None:
        call = draw_call(op, random, max_size)
        return call and break_call(call, random)

    return _strategy(op, max_size, make)
