"""Derivatives of every order, from the `gradient`, `linear` and `reduces` clauses of a contract.

A *record* is one list that describes a call: its arguments, its results, the gradients of those,
the contract's sizes that a gradient op asks for, and the shapes. Slots that no derivative reads
hold None.

For an op f that is linear in each x_i, the number <g, f(x_1, ..., x_n)> is linear in g and in each
x_i. Its derivative by g is f, and by x_i a gradient op. So a derivative of any order is f or a
gradient op again, on a record in which one slot has been replaced.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from open3dlike import Op
from open3dlike._library import sibling
from open3dlike.torch._internals import forward_mode_depth, in_forward_mode, is_transformed

Record = list[Any]


@dataclass
class GradientOp:
    op: Op
    #: The slot of the record for each of its keywords but those left at their defaults.
    slots: dict[str, int]
    #: From the place of each forward argument to that of its gradient among the results.
    results: dict[int, int]


class Gradients:
    """How the derivatives of one op are computed."""

    def __init__(self, op: Op) -> None:
        schema = op.schema
        self.op = op
        inputs = [each for gradient in schema.gradients for each in gradient.inputs]
        self.sizes = sorted({each.name for each in inputs if each.source == "size"})
        names = [("argument", each.name) for each in schema.arguments]
        names += [(kind, each.name) for kind in ("result", "gradient") for each in schema.returns]
        names += [("size", name) for name in self.sizes]
        self.first_result = len(schema.arguments)
        self.first_gradient = self.first_result + len(schema.returns)
        #: Holds the shapes of the differentiated arguments, by place.
        self.shapes_slot = len(names)
        #: Holds the shapes and dtypes of the differentiable results, by place.
        self.layouts_slot = len(names) + 1
        #: Holds an empty tensor that depends on the differentiated arguments, or None.
        self.link_slot = len(names) + 2
        self.gradient_ops = self._find_gradient_ops({name: at for at, name in enumerate(names)})
        self.places = sorted({place for each in self.gradient_ops for place in each.results})
        self.read = {at for each in self.gradient_ops for at in each.slots.values()}
        self.outputs = [
            place
            for place in range(len(schema.returns))
            if self.first_gradient + place in self.read
        ]

        differentiated = {schema.arguments[place].name for place in self.places}
        reads_output = any(self.first_result + place in self.read for place in self.outputs)
        self.is_linear = differentiated <= set(schema.linear) and not reads_output
        self.is_reduction = len(self.places) == len(self.outputs) == 1 and differentiated <= set(
            schema.reduces
        )
        if self.is_linear:  # Derivatives call the op again, with one argument replaced.
            replaced = self.places if len(self.places) == 1 else []
            self.read |= {place for place in range(self.first_result) if place not in replaced}

    def _find_gradient_ops(self, slots: dict[tuple[str, str], int]) -> list[GradientOp]:
        found: dict[Any, GradientOp] = {}
        for gradient in self.op.schema.gradients:
            op = sibling(self.op, gradient.op)
            named = {each.parameter: slots[each.source, each.name] for each in gradient.inputs}
            sources = [
                named.get(name, slots.get(("argument", name), slots.get(("result", name))))
                for name in (each.name for each in op.schema.arguments)
            ]
            pairs = zip(op._argument_names, sources, strict=True)
            given = {keyword: slot for keyword, slot in pairs if slot is not None}
            entry = found.setdefault((op, *sources), GradientOp(op, given, {}))
            entry.results[slots["argument", gradient.argument]] = gradient.result
        return list(found.values())

    def backward(self, record: Record, wanted: Sequence[bool]) -> dict[int, Tensor]:
        """The gradients of the wanted arguments, by place, and perhaps of others."""
        found: dict[int, Tensor] = {}
        is_watched = torch.is_grad_enabled() or is_transformed() or in_forward_mode()
        for each in self.gradient_ops:
            if any(map(wanted.__getitem__, each.results)):
                found |= (
                    self._differentiably(each, record) if is_watched else self.run(each, record)
                )
        return found

    def run(self, gradient_op: GradientOp, record: Record) -> dict[int, Tensor]:
        given = {keyword: record[slot] for keyword, slot in gradient_op.slots.items()}
        results, shapes, found = _call(gradient_op.op, given), record[self.shapes_slot], {}
        for place, result in gradient_op.results.items():
            if place in shapes:
                found[place] = _reshaped(results[result], shapes[place])
        return found

    def _differentiably(self, gradient_op: GradientOp, record: Record) -> dict[int, Tensor]:
        if gradient_op.op.schema.gradients and not (self.is_linear or self.is_reduction):
            return self.run(gradient_op, record)
        call = _GradientCall(self, gradient_op, record)
        results = _Gradient.apply(call, *(record[slot] for slot in call.slots))  # type: ignore[no-untyped-call]
        return dict(zip(call.places, results, strict=True))

    def forward(self, record: Record, tangents: dict[int, Tensor]) -> dict[int, Tensor]:
        """The tangents of the results from those of the arguments, both by place."""
        total: dict[int, Tensor] = {}
        for place, tangent in tangents.items():
            if self.is_linear:
                values = _replaced(record, {place: tangent})
                results = _call(self.op, dict(zip(self.op._argument_names, values, strict=False)))
                _add(total, {output: results[output] for output in self.outputs})
            elif self.is_reduction:
                total[self.outputs[0]] = self._reduce_tangent(record, tangent)
            else:
                raise self.no_derivative("forward-mode")
        return total

    def _reduce_tangent(self, record: Record, tangent: Tensor) -> Tensor:
        """Each element reaches at most one result, with some weight. The gradient of ones gives
        that weight, and the gradient of 0, 1, 2... the weight times that result's position."""
        [gradient_op], [place], [output] = self.gradient_ops, self.places, self.outputs
        shape, dtype = record[self.layouts_slot][output]
        fixed = [each.detach() if isinstance(each, Tensor) else each for each in record]
        count = math.prod(shape)
        positions = torch.arange(count, dtype=torch.float64, device="cpu").reshape(shape)
        weights, weighted_positions = (
            self.run(gradient_op, _replaced(fixed, {self.first_gradient + output: each}))[place]
            for each in (torch.ones_like(positions), positions)
        )
        is_used = weights != 0
        targets = torch.where(is_used, (weighted_positions / weights).round(), count).long()
        sums = torch.zeros(count + 1, dtype=torch.float64, device="cpu")
        terms = weights * torch.where(is_used, tangent, 0)
        sums = sums.index_add(0, targets.reshape(-1), terms.reshape(-1))
        return sums[:count].reshape(shape).to(dtype, copy=True)

    def no_derivative(self, kind: str) -> NotImplementedError:
        return NotImplementedError(
            f"{self.op.schema.name} has no {kind} derivative: its contract has no `linear` or "
            "`reduces` clause for the arguments that have gradients"
        )


class _GradientCall:
    """A call of a gradient op but for its tensors, which autograd must be given one by one."""

    def __init__(self, owner: Gradients, gradient_op: GradientOp, record: Record) -> None:
        self.owner, self.gradient_op = owner, gradient_op
        self.slots = [slot for slot, value in enumerate(record) if isinstance(value, Tensor)]
        self.places = [each for each in gradient_op.results if each in record[owner.shapes_slot]]
        self._rest = _replaced(record, dict.fromkeys(self.slots))

    def record(self, tensors: Sequence[Tensor]) -> Record:
        return _replaced(self._rest, dict(zip(self.slots, tensors, strict=True)))


class _Gradient(torch.autograd.Function):
    """A gradient op, as a function of the forward arguments and of the incoming gradients."""

    generate_vmap_rule = True

    @staticmethod
    def forward(call: _GradientCall, *tensors: Tensor) -> tuple[Tensor, ...]:
        found = call.owner.run(call.gradient_op, call.record(tensors))
        # Autograd forbids changing a view that a function returns.
        return tuple(each.clone() if each._is_view() else each for each in found.values())

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: tuple[Tensor, ...]) -> None:
        ctx.call = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])
        ctx.dtypes = [each.dtype for each in output]

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        call: _GradientCall = ctx.call
        owner, record = call.owner, call.record(ctx.saved_tensors)
        if not (owner.is_linear or owner.is_reduction):
            raise owner.no_derivative("second")
        wanted = {
            at for at, needs in zip(call.slots, ctx.needs_input_grad[1:], strict=True) if needs
        }
        total: dict[int, Tensor] = {}
        for place, direction in zip(call.places, incoming, strict=True):
            if any(owner.first_gradient + output in wanted for output in owner.outputs):
                tangents = owner.forward(record, {place: direction})
                _add(total, {owner.first_gradient + at: each for at, each in tangents.items()})
            others = [each != place and each in wanted for each in range(owner.first_result)]
            found = owner.backward(_replaced(record, {place: direction}), others)
            _add(total, {other: each for other, each in found.items() if others[other]})
        return None, *(total.get(slot) for slot in call.slots)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        call: _GradientCall = ctx.call
        owner, record = call.owner, call.record(ctx.saved_tensors)
        if not (owner.is_linear or owner.is_reduction):
            raise owner.no_derivative("second")
        if forward_mode_depth() > 1:  # PyTorch would hide this method from the outer level.
            raise NotImplementedError(
                f"{owner.op.schema.name}: a gradient cannot be differentiated twice in forward "
                "mode; use reverse mode for one of the two"
            )
        shapes = record[owner.shapes_slot]
        total = {
            place: torch.zeros(shapes[place], dtype=dtype, device="cpu")
            for place, dtype in zip(call.places, ctx.dtypes, strict=True)
        }
        given = {
            at: each for at, each in zip(call.slots, tangents, strict=True) if each is not None
        }
        # All incoming gradients together are one factor, and each other argument is one.
        incoming = [owner.first_gradient + output for output in owner.outputs]
        factors = [{slot: given.get(slot, torch.zeros_like(record[slot])) for slot in incoming}]
        factors += [{place: given[place]} for place in owner.places if place in given]
        for factor in factors:
            wanted = [each in total and each not in factor for each in range(owner.first_result)]
            found = owner.backward(_replaced(record, factor), wanted)
            _add(total, {place: each for place, each in found.items() if wanted[place]})
        return tuple(total.values())


def _call(op: Op, given: dict[str, Any]) -> Sequence[Any]:
    results = op.native(**given)
    return (results,) if isinstance(results, Tensor) else results


def _reshaped(tensor: Tensor, shape: torch.Size) -> Tensor:
    # Comparing symbolic lengths would tie a compiled graph to them.
    return tensor if type(tensor) is Tensor and tensor.shape == shape else tensor.reshape(shape)


def _replaced(record: Record, changes: dict[int, Any]) -> Record:
    return [changes.get(slot, value) for slot, value in enumerate(record)]


def _add(total: dict[int, Tensor], terms: dict[int, Tensor]) -> None:
    for key, term in terms.items():
        total[key] = total[key] + term if key in total else term
