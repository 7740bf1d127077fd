"""An op as a node of autograd's graph: what it saves, and how that reaches the bridge's rules."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from open3dlike import Op
from open3dlike._bridge import derivatives
from open3dlike._bridge.plan import plan_of
from open3dlike._bridge.record import Record
from open3dlike.torch._host import HOST, unshared
from open3dlike.torch._internals import (
    SingleLevelFunction,
    forward_mode_enabled,
    in_forward_mode,
    is_transformed,
    without_tangent,
)
from open3dlike.torch._refusal import InsideOperator, is_real, refuse_gradients
from open3dlike.torch._tensors import may_be_tracked

#: Gives the results as PyTorch wants them: one bare, and several in a plain tuple.
Compute = Callable[..., Any]


class Autograd:
    def __init__(self, op: Op) -> None:
        self.plan = plan = plan_of(op)
        self._arguments = [each.name for each in op.schema.arguments]
        self._results = [each.name for each in op.schema.returns]
        self._places = {name: self._arguments.index(name) for name in plan.rule_of}
        self._slots_for = functools.cache(plan.slots_for)
        methods = {"forward": self._forward, "backward": self._backward, "jvp": self._jvp}
        namespace = {name: staticmethod(method) for name, method in methods.items()}
        function: Any = type(SingleLevelFunction)(op.__name__, (SingleLevelFunction,), namespace)
        self._apply = function.apply

    def apply(self, compute: Compute, values: Sequence[Any]) -> Any:
        plan, arguments = self.plan, dict(zip(self._arguments, values, strict=True))
        off, is_followed = plan.switched_off(arguments), False
        for name, results in plan.reaches.items():
            if arguments[name] is not None and may_be_tracked(arguments[name]):
                is_followed = is_followed or not results.issubset(off)
        output = self._apply(*values, compute) if is_followed else compute(*values)
        if not plan.missing:
            return output
        sources = [
            (name, item)
            for name, value in arguments.items()
            for item in (value if isinstance(value, list) else [value])
            if isinstance(item, Tensor)
        ]
        return self.refuse(InsideOperator, output, sources, off)

    def refuse(
        self, function: Any, output: Any, sources: Sequence[tuple[str, Tensor]], off: Sequence[str]
    ) -> Any:
        """The output, with a backward pass that raises for each gradient that is missing."""
        results = [
            refuse_gradients(function, self.plan, name, value, sources)
            if name in self.plan.missing and name not in off
            else value
            for name, value in zip(self._results, self._listed(output), strict=True)
        ]
        return tuple(results) if len(results) > 1 else results[0]

    def _listed(self, output: Any) -> Sequence[Any]:
        results: Sequence[Any] = output if len(self._results) > 1 else (output,)
        return results

    def _wanted(self, ctx: Any) -> tuple[str, ...]:
        needs = ctx.needs_input_grad
        return tuple([name for name, place in self._places.items() if needs[place]])

    def _forward(self, ctx: Any, *inputs: Any) -> Any:
        *values, compute = inputs
        output = compute(*values)
        record = self.plan.record(values, self._listed(output))
        # PyTorch does not tell yet which arguments have tangents.
        may_go_forward = in_forward_mode() or is_transformed()
        wanted = tuple(self._places) if may_go_forward else self._wanted(ctx)

        followed: set[str] = set().union(*map(self.plan.reaches.__getitem__, wanted))
        constants = [
            value
            for name, value in record.results.items()
            if name not in followed and isinstance(value, Tensor) and is_real(value)
        ]
        if constants:
            ctx.mark_non_differentiable(*constants)
        ctx.followed = followed

        # Tensors go through save_for_backward, which notices a later change to them.
        kept = {slot: getattr(record, slot.field)[slot.name] for slot in self._slots_for(wanted)}
        saved = {slot: value for slot, value in kept.items() if isinstance(value, Tensor)}
        record.arguments, record.results = {}, {}
        ctx.record, ctx.slots = record.replace(kept | dict.fromkeys(saved)), list(saved)
        ctx.save_for_backward(*saved.values())
        if may_go_forward:
            ctx.save_for_forward(*saved.values())
        ctx.set_materialize_grads(False)
        return output

    def _record(self, ctx: Any, tensors: Sequence[Tensor]) -> Record:
        record: Record = ctx.record.replace(dict(zip(ctx.slots, tensors, strict=True)))
        return record

    def _backward(self, ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        record = self._record(ctx, ctx.saved_tensors)
        for name, gradient in zip(self._results, incoming, strict=True):
            if gradient is not None and name in record.result_layouts:
                record.gradients[name] = gradient
        found = derivatives.backward(HOST, self.plan, record, self._wanted(ctx))
        return *map(found.get, self._arguments), None

    def _jvp(self, ctx: Any, *tangents: Tensor | None) -> Any:
        given = {
            name: tangents[at] for name, at in self._places.items() if tangents[at] is not None
        }
        with forward_mode_enabled():
            record = self._record(ctx, [without_tangent(each) for each in ctx.saved_tensors])
            found = derivatives.forward(HOST, self.plan, record, given)
            for name in ctx.followed & record.result_layouts.keys():
                is_zero = name not in found
                found[name] = (
                    HOST.zeros(record.result_layouts[name]) if is_zero else unshared(found[name])
                )
        return tuple(map(found.get, self._results))
