"""Tests of lengths and of data that also work under `torch.compile`, `torch.export` and ONNX.

While a model is traced, a length may be a symbol, and data cannot be looked at. So code that is to
be traced writes `x.shape[0]` and never `len(x)`, which would fix the length. It takes a shortcut
only where `is_known` says so, and its checks go through `may_hold` and `require`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from open3dlike.compat import _batch_norm
from open3dlike.compat._torch import ops

_FAKE = torch._C._TorchDispatchModeKey.FAKE
_batch_norm.register()


def is_traced() -> bool:
    return torch.compiler.is_compiling() or torch._C._get_dispatch_mode(_FAKE) is not None


def is_known(condition: Any) -> bool:
    """Whether a condition on lengths holds for every input that a traced model may get."""
    if not is_traced():
        return bool(condition)
    # It imports SymPy, which only tracing needs.
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(condition)


def may_hold(condition: Any) -> bool:
    """False if a condition on lengths is known to fail. Else the traced model asserts it."""
    if not is_traced():
        return bool(condition)
    if is_known(condition == False):  # noqa: E712, since `not` would ask for its value.
        return False
    torch._check(condition)  # type: ignore[no-untyped-call]
    return True


def is_empty(*lengths: int) -> bool:
    return any(is_known(length == 0) for length in lengths)


def require(
    value: Tensor,
    holds: Tensor,
    rule: str,
    found: Callable[[], str] = str,
    error: type[Exception] = ValueError,
) -> Tensor:
    """`value`, if `holds` is true throughout. Go on with the result, or a tracer drops the check.

    The error says the `rule`, and outside a traced model also what was `found`.
    """
    if is_traced():
        zero: Tensor = ops.check(holds.cpu(), rule)
        return value + zero
    if not holds.all():
        raise error(rule + found())
    return value


def require_same_length(value: Tensor, other: Tensor, rule: str) -> Tensor:
    """`value`, with a check that only a traced model makes: ONNX drops those of `may_hold`."""
    if not (is_traced() and value.is_cpu):
        return value
    zero: Tensor = ops.check(None, rule, [value.detach(), other.detach()])
    return value + zero


def at_least_one(length: int) -> Any:
    """`max(length, 1)`. A tracer would drop that, since it takes every input to have two rows."""
    return torch.full((), length, device="cpu").clamp(min=1) if is_traced() else max(length, 1)


def count_of_groups(index: Tensor) -> int:
    """One more than the highest index, and at least 0. A traced model finds it anew in each run."""
    count: Any = torch.cat([index.flatten(), index.new_full((1,), -1)]).max().long().item() + 1
    may_hold(count >= 0)
    return count  # type: ignore[no-any-return]
