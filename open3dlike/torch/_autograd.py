"""An op as a node of autograd's graph: what it saves, and how that reaches the bridge's rules."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from open3dlike import Op
from open3dlike._bridge import derivatives
from open3dlike._bridge.plan import Plan, may_be_real, plan_of
from open3dlike._bridge.record import Layout, Record, Slot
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


@dataclass
class _Keeping:
    """What a call keeps if the `wanted` arguments need gradients.

    Each value has its place among the arguments and then the results. Working these out once for
    each op, and leaving the record to the backward pass, halves the cost of a tiny call.
    """

    wanted: list[str]
    #: They go through save_for_backward, which notices a later change to them.
    tensors: dict[Slot, int]
    others: dict[Slot, int]
    layouts: dict[Slot, int]
    #: The results that depend on a wanted argument, and the places of the other real ones.
    followed: set[str]
    constants: list[int]


def _keeping(plan: Plan, wanted: list[str]) -> _Keeping:
    schema = plan.op.schema
    parameters = {Slot("arguments", each.name): each for each in schema.arguments}
    parameters |= {Slot("results", each.name): each for each in schema.returns}
    places = {slot: place for place, slot in enumerate(parameters)}
    kept = {slot: place for slot, place in places.items() if slot in plan.slots_for(wanted)}
    arrays = {slot for slot, e in parameters.items() if e.kind == "Tensor" and not e.is_list}
    followed: set[str] = set().union(*(plan.reaches[name] for name in wanted))
    with_layout = [Slot("arguments", name) for name in plan.rule_of]
    with_layout += [Slot("results", name) for name in plan.differentiable_results]
    return _Keeping(
        wanted,
        {slot: place for slot, place in kept.items() if slot in arrays},
        {slot: place for slot, place in kept.items() if slot not in arrays},
        {slot: place for slot, place in places.items() if slot in with_layout},
        followed,
        [
            places[slot]
            for slot in arrays
            if slot.field == "results"
            and slot.name not in followed
            and may_be_real(parameters[slot])
        ],
    )


class Autograd:
    def __init__(self, op: Op) -> None:
        self.plan = plan = plan_of(op)
        self._arguments = [each.name for each in op.schema.arguments]
        self._results = [each.name for each in op.schema.returns]
        self._places = {name: self._arguments.index(name) for name in plan.rule_of}
        self._refused_places = [
            place
            for place, each in enumerate(op.schema.arguments)
            if each.kind == "Tensor" and any(each.name in names for names in plan.missing.values())
        ]
        self._keepings: dict[tuple[bool, ...] | None, _Keeping] = {}
        methods = {"forward": self._forward, "backward": self._backward, "jvp": self._jvp}
        namespace = {name: staticmethod(method) for name, method in methods.items()}
        function: Any = type(SingleLevelFunction)(op.__name__, (SingleLevelFunction,), namespace)
        self._apply = function.apply

    def apply(self, compute: Compute, values: Sequence[Any]) -> Any:
        off = self.plan.switched_off(values)
        for name, place in self._places.items():
            is_on = not (off and self.plan.reaches[name] <= off)
            if is_on and values[place] is not None and may_be_tracked(values[place]):
                output = self._apply(*values, compute)
                break
        else:
            output = compute(*values)
        sources = []
        for place in self._refused_places:
            for item in values[place] if isinstance(values[place], list) else [values[place]]:
                if item is not None and may_be_tracked(item):
                    sources.append((self._arguments[place], item))
        return self.refuse(InsideOperator, output, sources, off) if sources else output

    def refuse(
        self, function: Any, output: Any, sources: Sequence[tuple[str, Tensor]], off: Set[str]
    ) -> Any:
        """The output, with a backward pass that raises for each gradient that is missing."""
        values = output if len(self._results) > 1 else (output,)
        results = [
            refuse_gradients(function, self.plan, name, value, sources)
            if name in self.plan.missing and name not in off
            else value
            for name, value in zip(self._results, values, strict=True)
        ]
        return tuple(results) if len(results) > 1 else results[0]

    def _keeping_for(self, needs: tuple[bool, ...] | None) -> _Keeping:
        """`needs` tells for each argument whether it needs a gradient. None is all."""
        wanted = [name for name, place in self._places.items() if needs is None or needs[place]]
        return self._keepings.setdefault(needs, _keeping(self.plan, wanted))

    def _forward(self, ctx: Any, *inputs: Any) -> Any:
        *values, compute = inputs
        output = compute(*values)
        results = output if len(self._results) > 1 else (output,)
        # PyTorch does not tell yet which arguments have tangents.
        may_go_forward = in_forward_mode() or is_transformed()
        needs = None if may_go_forward else ctx.needs_input_grad
        keeping = self._keepings.get(needs) or self._keeping_for(needs)

        get = [*values, *results].__getitem__
        layouts = []
        for each in map(get, keeping.layouts.values()):
            layouts.append(None if each is None else Layout(each.shape, each.dtype))
        others = list(map(get, keeping.others.values()))
        ctx.kept = keeping, others, layouts, self.plan.find_sizes(values, results)
        ctx.save_for_backward(*map(get, keeping.tensors.values()))
        if may_go_forward:
            ctx.save_for_forward(*map(get, keeping.tensors.values()))
        if keeping.constants:
            constants = map(get, keeping.constants)
            ctx.mark_non_differentiable(*(e for e in constants if e is not None and is_real(e)))
        ctx.set_materialize_grads(False)
        return output

    def _record(self, ctx: Any, tensors: Sequence[Tensor | None]) -> Record:
        keeping, others, layouts, sizes = ctx.kept
        record = Record({}, {}, sizes, {}, {}, {}, {})
        for (field, name), value in zip(
            (*keeping.tensors, *keeping.others), (*tensors, *others), strict=True
        ):
            getattr(record, field)[name] = value
        for (field, name), layout in zip(keeping.layouts, layouts, strict=True):
            if layout is not None:
                (record.argument_layouts if field == "arguments" else record.result_layouts)[
                    name
                ] = layout
        return record

    def _backward(self, ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        record = self._record(ctx, ctx.saved_tensors)
        for name, gradient in zip(self._results, incoming, strict=True):
            if gradient is not None and name in record.result_layouts:
                record.gradients[name] = gradient
        needs = ctx.needs_input_grad
        wanted = (self._keepings.get(needs) or self._keeping_for(needs)).wanted
        found = derivatives.backward(HOST, self.plan, record, wanted)
        return *map(found.get, self._arguments), None

    def _jvp(self, ctx: Any, *tangents: Tensor | None) -> Any:
        given = {
            name: tangents[at] for name, at in self._places.items() if tangents[at] is not None
        }
        with forward_mode_enabled():
            record = self._record(
                ctx, [each if each is None else without_tangent(each) for each in ctx.saved_tensors]
            )
            found = derivatives.forward(HOST, self.plan, record, given)
            for name in ctx.kept[0].followed & record.result_layouts.keys():
                is_zero = name not in found
                found[name] = (
                    HOST.zeros(record.result_layouts[name]) if is_zero else unshared(found[name])
                )
        return tuple(map(found.get, self._results))
