"""One operator for all the ops that cannot have their own, such as those that take a Handle.

It carries the call's tensors through PyTorch's dispatcher, so that modes see the call and
`torch.func` unwraps them. The rest of the call waits here under a number, and only while the call
lasts. So a graph that holds this operator fails, instead of repeating an old result.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from open3dlike.torch._autograd import Autograd, Compute
from open3dlike.torch._internals import (
    below_autograd,
    flatten,
    has_own_dispatch,
    is_recording_graph,
    unflatten,
)

_ADVICE = "call it outside the traced code, or use an op of open3dlike.torch.ops"


class _Nest:
    """Lists and tuples of values, whose tensors can be exchanged."""

    def __init__(self, values: Any) -> None:
        self._leaves, self._structure = flatten(values)
        self.tensors = [each for each in self._leaves if isinstance(each, Tensor)]

    def with_tensors(self, tensors: Sequence[Tensor]) -> Any:
        rest = iter(tensors)
        leaves = [next(rest) if isinstance(each, Tensor) else each for each in self._leaves]
        return unflatten(leaves, self._structure)


@dataclass
class _Call:
    compute: Compute
    autograd: Autograd | None
    arguments: _Nest
    results: _Nest


_calls: dict[int, _Call] = {}
_numbers = itertools.count()


def call_untraceable(
    name: str, obstacle: str, compute: Compute, autograd: Autograd | None, values: list[Any]
) -> Any:
    call, number = _Call(compute, autograd, _Nest(values), _Nest(None)), next(_numbers)
    if is_recording_graph() or any(map(has_own_dispatch, call.arguments.tensors)):
        raise NotImplementedError(
            f"{name}: cannot be traced, and takes no fake or wrapper tensors, since {obstacle}; "
            + _ADVICE
        )
    _calls[number] = call
    try:
        tensors = _operator(call.arguments.tensors, number)
        return call.results.with_tensors(tensors)
    finally:
        del _calls[number]


def _refuse(*_: Any) -> Any:
    raise NotImplementedError(f"an op of open3dlike cannot be traced or mapped; {_ADVICE}")


def _find(number: int) -> _Call:
    call: _Call = _calls.get(number) or _refuse()
    return call


def _kernel(tensors: list[Tensor], number: int) -> list[Tensor]:
    call = _find(number)
    call.results = _Nest(call.compute(*call.arguments.with_tensors(tensors)))
    return call.results.tensors


def _autograd_kernel(keys: Any, tensors: list[Tensor], number: int) -> list[Tensor]:
    call = _find(number)
    with below_autograd(_operator, keys) as next_kernel:

        def compute(*values: Any) -> Any:
            results = next_kernel(_Nest(values).tensors, number)
            return call.results.with_tensors(results)

        values = call.arguments.with_tensors(tensors)
        output = call.autograd.apply(compute, values) if call.autograd else compute(*values)
    return _Nest(output).tensors


_library: Any = torch.library.Library("open3dlike", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("_untraceable(Tensor[] tensors, int call) -> Tensor[]")
_operator = torch.ops.open3dlike._untraceable.default
_library.impl("_untraceable", _kernel, "CompositeExplicitAutograd")
_library.impl("_untraceable", _autograd_kernel, "Autograd", with_keyset=True)
torch.library.register_fake(_operator, _refuse, lib=_library)
