"""PyTorch as the host of `open3dlike._bridge.derivatives`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from open3dlike import Op
from open3dlike._bridge.derivatives import Pullback
from open3dlike._bridge.record import Layout, Record, Slot
from open3dlike.torch._internals import forward_mode_depth, in_forward_mode, is_transformed


class _Host:
    def call(
        self, op: Op, values: Sequence[Any], sizes: Mapping[str, Any], filled: Mapping[str, Any]
    ) -> Sequence[Any]:
        results = op.call_by_place(*values)
        return (results,) if isinstance(results, Tensor) else results

    def pull_back(self, pullback: Pullback, record: Record) -> dict[str, Tensor]:
        if not (torch.is_grad_enabled() or is_transformed() or in_forward_mode()):
            return pullback.compute(self, record)
        tensors = {slot: value for slot, value in record.values() if isinstance(value, Tensor)}
        call = _PullbackCall(pullback, list(tensors), record.replace(dict.fromkeys(tensors)))
        results = _PullbackFunction.apply(call, *tensors.values())  # type: ignore[no-untyped-call]
        return dict(zip(pullback.served(record), results, strict=True))

    def zeros(self, layout: Layout) -> Tensor:
        return torch.zeros(layout.shape, dtype=layout.dtype, device="cpu")

    def cast(self, array: Tensor, layout: Layout) -> Tensor:
        # Comparing symbolic lengths would tie a compiled graph to them.
        if type(array) is not Tensor or array.shape != layout.shape:
            array = array.reshape(layout.shape)
        return array if array.dtype is layout.dtype else array.to(layout.dtype)

    def constant(self, value: Any) -> Any:
        return value.detach() if isinstance(value, Tensor) else value

    def at_least_float32(self, dtype: torch.dtype) -> torch.dtype:
        return torch.promote_types(dtype, torch.float32)

    def count_up(self, count: Any) -> Tensor:
        return torch.arange(count, device="cpu")

    def where(self, condition: Tensor, yes: Any, no: Any) -> Tensor:
        return torch.where(condition, yes, no)

    def sum_by(self, targets: Tensor, terms: Tensor, count: Any) -> Tensor:
        sums = torch.zeros(count + 1, dtype=terms.dtype, device="cpu")
        return sums.index_add(0, targets, terms)[:count]


HOST = _Host()


def unshared(tensor: Tensor) -> Tensor:
    """Autograd forbids changing a view that a function returns."""
    return tensor.clone() if tensor._is_view() else tensor


@dataclass
class _PullbackCall:
    """All of a call but its tensors, which autograd must be given one by one."""

    pullback: Pullback
    slots: list[Slot]
    rest: Record

    def record(self, tensors: Sequence[Tensor]) -> Record:
        return self.rest.replace(dict(zip(self.slots, tensors, strict=True)))


class _PullbackFunction(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(call: _PullbackCall, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(unshared, call.pullback.compute(HOST, call.record(tensors)).values()))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: tuple[Tensor, ...]) -> None:
        ctx.call = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        call: _PullbackCall = ctx.call
        needs = zip(call.slots, ctx.needs_input_grad[1:], strict=True)
        wanted = [slot for slot, is_wanted in needs if is_wanted]
        directions = _without_none(call.pullback.served(call.rest), incoming)
        found = call.pullback.backward(HOST, call.record(ctx.saved_tensors), directions, wanted)
        return None, *map(found.get, call.slots)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        call: _PullbackCall = ctx.call
        if forward_mode_depth() > 1:  # PyTorch would hide this method from the outer level.
            raise NotImplementedError(
                f"{call.pullback.plan.op.caller}: a gradient cannot be differentiated twice in "
                "forward mode; use reverse mode for one of the two"
            )
        record = call.record(ctx.saved_tensors)
        found = call.pullback.forward(HOST, record, _without_none(call.slots, tangents))
        return tuple(
            found[name] if name in found else HOST.zeros(record.argument_layouts[name])
            for name in call.pullback.served(record)
        )


def _without_none(keys: Sequence[Any], values: Sequence[Tensor | None]) -> dict[Any, Tensor]:
    return {key: value for key, value in zip(keys, values, strict=True) if value is not None}
