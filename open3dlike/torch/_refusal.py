"""Makes the backward pass raise where a result has no gradient for an argument.

The result gets a term of -0.0 that depends on the argument. That changes no bit, and autograd comes
to the term only if the result is used and the argument's gradient is asked for.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from open3dlike._bridge.plan import Plan
from open3dlike.torch._internals import SingleLevelFunction, has_own_dispatch, is_recording_graph
from open3dlike.torch._tensors import may_be_tracked


def _raise_unless_zero(gradient: Tensor, message: str) -> Tensor:
    """A compiled backward pass gives zeros for the results that were not used."""
    if gradient.any():
        raise NotImplementedError(message)
    return gradient.new_zeros(())


_library: Any = torch.library.Library("open3dlike", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("_no_gradient(Tensor gradient, str message) -> Tensor")
_library.impl("_no_gradient", _raise_unless_zero, "CompositeExplicitAutograd")
_operator = torch.ops.open3dlike._no_gradient.default
torch.library.register_fake(_operator, lambda gradient, _: gradient.new_empty(()), lib=_library)


class _Methods:
    @staticmethod
    def forward(source: Tensor, result: Tensor, message: str) -> Tensor:
        return torch.full((), -0.0, dtype=result.dtype, device="cpu").expand(result.shape)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        source, _, ctx.message = inputs
        ctx.shape, ctx.dtype = source.shape, source.dtype

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        # The compiler traces the backward pass ahead, even for a program that never runs it.
        if not (has_own_dispatch(gradient) or is_recording_graph()):
            raise NotImplementedError(ctx.message)
        return _operator(gradient, ctx.message).to(ctx.dtype).expand(ctx.shape), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        raise NotImplementedError(ctx.message)


class InsideOperator(_Methods, SingleLevelFunction):  # type: ignore[misc]
    """For an operator's autograd kernel, and for a call that no transform watches."""


class OutsideOperator(_Methods, torch.autograd.Function):
    generate_vmap_rule = True


def refuse_gradients(
    function: Any, plan: Plan, result: str, value: Any, sources: Sequence[tuple[str, Tensor]]
) -> Any:
    """The value of a result, made to raise for those of the named sources that it must."""
    if isinstance(value, list):
        return [refuse_gradients(function, plan, result, each, sources) for each in value]
    if isinstance(value, Tensor) and is_real(value):
        for name, source in sources:
            if name in plan.missing[result] and is_real(source) and may_be_tracked(source):
                message = plan.no_gradient(result, name, _advice(plan, name))
                value = value + function.apply(source, value.detach(), message)
    return value


def is_real(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def _advice(plan: Plan, name: str) -> str:
    is_handle = any(e.name == name and e.kind == "Handle" for e in plan.op.schema.arguments)
    return "make {} from detached tensors" if is_handle else "pass {}.detach()"
