"""Derivatives of every order, from the `gradient`, `linear` and `reduces` clauses of a contract.

Write f for an op, g for the gradients that come in, and s = <g, f(x, y, ...)>. A gradient op gives
ds/dx. All else follows from one of three facts:

linear x    s is linear in x and in g. So f with a direction in the place of x is the derivative
            along it, and a derivative of any order is f or a gradient op on such a record.
reduces x   The same piece by piece, and an element reaches at most one of a result. The gradient op
            then tells where each element goes, and with what weight.
neither     ds/dx is still linear in g. If the gradient op has a gradient for g, that is f's
            derivative along a direction, and its other gradients are f's second derivatives.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from open3dlike._bridge.plan import Plan, Rule, plan_of
from open3dlike._bridge.record import Layout, Record, Slot
from open3dlike._open3dlike import LEFT_OUT, Op
from open3dlike.contract import parse_shape
from open3dlike.schema import Parameter

Array = Any
# A float32 product and quotient give back a number below this to the nearest integer.
_DIGIT = 1 << 18


class Host(Protocol):
    """A framework. Its arrays must also have arithmetic, `reshape` and `round`."""

    def call(
        self, op: Op, values: Sequence[Any], sizes: Mapping[str, Any], filled: Mapping[str, Array]
    ) -> Sequence[Any]:
        """Calls an op so that it can be differentiated in turn. Only a host that pads needs the
        `sizes` to pad to, and to know how much of the arguments is `filled`."""

    def pull_back(self, pullback: "Pullback", record: Record) -> dict[str, Array]:
        """`pullback.compute`, with `pullback.backward` and `forward` as its derivatives."""

    def zeros(self, layout: Layout) -> Array: ...
    def cast(self, array: Array, layout: Layout) -> Array: ...
    def constant(self, value: Any) -> Any: ...
    def at_least_float32(self, dtype: Any) -> Any: ...
    def count_up(self, count: Any) -> Array: ...
    def where(self, condition: Array, yes: Any, no: Any) -> Array: ...
    def sum_by(self, targets: Array, terms: Array, count: Any) -> Array:
        """The sum of the flat terms for each target below `count`."""


def backward(host: Host, plan: Plan, record: Record, wanted: Collection[str]) -> dict[str, Array]:
    """The gradients of the wanted arguments, from `record.gradients`, which may lack zeros."""
    found: dict[str, Array] = {}
    for name in wanted:
        if name in record.argument_layouts and name not in found:
            record, pullback = (
                _with_zero_gradients(host, record),
                Pullback(plan, plan.rule_of[name]),
            )
            if pullback.rule in plan.self_reliant:
                found |= pullback.compute(host, record)
            else:
                found |= host.pull_back(pullback, record)
    for name in found.keys() - wanted:
        del found[name]
    return found


def forward(
    host: Host, plan: Plan, record: Record, tangents: Mapping[str, Array]
) -> dict[str, Array]:
    """The tangents of the results from those of the arguments. Both may lack zeros."""
    total: dict[str, Array] = {}
    for rule in plan.rules:
        others = {}
        for name in filter(tangents.__contains__, rule.serves):
            if name in plan.linear:
                results = _run_again(host, plan, _along(record, name, tangents[name]))
                _add(total, {each: results[each] for each in plan.reaches[name]})
            elif name in plan.reduced:
                _add(total, _reduce_tangent(host, plan, record, name, tangents[name]))
            else:
                others[name] = tangents[name]
        if others:
            _add(total, _transpose(host, plan, rule, record, others))
    layouts = record.result_layouts
    return {name: host.cast(total[name], layouts[name]) for name in layouts if name in total}


class Pullback(NamedTuple):
    """A gradient op, as a function of the forward call's record."""

    plan: Plan
    rule: Rule

    def served(self, record: Record) -> list[str]:
        """The arguments whose gradients `compute` gives, in its order."""
        return [name for name in self.rule.serves if name in record.argument_layouts]

    def run(self, host: Host, record: Record) -> Sequence[Array]:
        filled = record.filled and _filled_inputs(self.plan, self.rule, record)
        return host.call(self.rule.op, self.rule.values_from(record), {}, filled)

    def compute(self, host: Host, record: Record) -> dict[str, Array]:
        results, found = self.run(host, record), {}
        for name, place in self.rule.serves.items():
            if name in record.argument_layouts:
                found[name] = host.cast(results[place], record.argument_layouts[name])
        return found

    def backward(
        self,
        host: Host,
        record: Record,
        directions: Mapping[str, Array],
        wanted: Collection[Slot],
    ) -> dict[Slot, Array]:
        """The gradients of the wanted slots, from those of `compute`'s results."""
        plan = self.plan
        arguments = [slot.name for slot in wanted if slot.field == "arguments"]
        total: dict[Slot, Array] = {}
        for name, direction in directions.items():
            self._demand_derivatives(name, wanted)
            if any(slot.field == "gradients" for slot in wanted):
                tangents = forward(host, plan, record, {name: direction})
                _add(total, {Slot("gradients", key): each for key, each in tangents.items()})
            if name in plan.linear and (others := [each for each in arguments if each != name]):
                found = backward(
                    host, plan, self._linear_part(host, record, name, direction), others
                )
                _add(total, {Slot("arguments", key): each for key, each in found.items()})
        return {slot: gradient for slot, gradient in total.items() if slot in wanted}

    def forward(
        self, host: Host, record: Record, tangents: Mapping[Slot, Array]
    ) -> dict[str, Array]:
        """The tangents of `compute`'s results, from those of the slots."""
        plan, served = self.plan, self.served(record)
        changes = [slot for slot in tangents if slot.field != "gradients"]
        for name in served:
            self._demand_derivatives(name, changes)
        total: dict[str, Array] = {}
        incoming = {slot.name: each for slot, each in tangents.items() if slot.field == "gradients"}
        if incoming:
            changed = record.replace({})
            changed.gradients = incoming
            _add(total, backward(host, plan, changed, served))
        for slot in changes:
            others = [name for name in served if name in plan.linear and name != slot.name]
            if slot.field == "arguments" and others:
                if slot.name not in plan.linear:
                    raise self._no_derivative(others[0], slot.name)
                part = self._linear_part(host, record, slot.name, tangents[slot])
                _add(total, backward(host, plan, part, others))
        return total

    def _demand_derivatives(self, name: str, slots: Collection[Slot]) -> None:
        """Raises unless the clauses tell how the gradient of `name` changes with each slot."""
        plan = self.plan
        for slot in slots:
            if name in plan.linear:
                is_known = slot.field != "arguments" or slot.name in plan.rule_of
            elif name in plan.reduced:
                is_known = slot.field != "arguments" or slot.name in plan.reduced
            else:
                is_known = False
            if not is_known:
                raise self._no_derivative(name, slot.name if slot.field == "arguments" else name)

    def _no_derivative(self, first: str, second: str) -> NotImplementedError:
        names = first if first == second else f"{first} and {second}"
        return NotImplementedError(
            f"{self.plan.op.caller} has no second derivative by {names}: "
            "its contract gives only the first; detach what need not be differentiated"
        )

    def _linear_part(self, host: Host, record: Record, name: str, direction: Array) -> Record:
        """The record of the op's derivative along a direction of a linear argument."""
        plan, part = self.plan, _along(record, name, direction)
        reached = plan.reaches[name]
        part.gradients = {key: each for key, each in part.gradients.items() if key in reached}
        if any(rule.reads("results") & reached for rule in plan.rules):
            part.results = _run_again(host, plan, part)
        return part


def _along(record: Record, name: str, direction: Array) -> Record:
    return record.replace({Slot("arguments", name): direction})


def _run_again(host: Host, plan: Plan, record: Record) -> dict[str, Any]:
    schema = plan.op.schema
    values = [record.arguments[each.name] for each in schema.arguments]
    results = host.call(plan.op, values, record.sizes, record.filled)
    return {each.name: result for each, result in zip(schema.returns, results, strict=True)}


def _with_zero_gradients(host: Host, record: Record) -> Record:
    if len(record.gradients) == len(record.result_layouts):
        return record
    absent = [name for name in record.result_layouts if name not in record.gradients]
    return record.replace(
        {Slot("gradients", name): host.zeros(record.result_layouts[name]) for name in absent}
    )


def _reduce_tangent(
    host: Host, plan: Plan, record: Record, name: str, tangent: Array
) -> dict[str, Array]:
    """A gradient of ones gives each element's weight. A gradient of 0, 1, 2... gives that weight
    times the position of the result that the element reaches."""
    pullback = Pullback(plan, plan.rule_of[name])
    fixed = record.replace({slot: host.constant(value) for slot, value in record.values()})
    found = {}
    for result in plan.reaches[name] & record.result_layouts.keys():
        layout = record.result_layouts[result]
        wide = Layout(layout.shape, host.at_least_float32(layout.dtype))
        count = math.prod(layout.shape)

        def gradient_of(numbers: Array, result: str = result, wide: Layout = wide) -> Array:
            fixed.gradients = {result: host.cast(numbers, wide)}
            results = pullback.run(host, _with_zero_gradients(host, fixed))
            return results[pullback.rule.serves[name]].reshape(-1)

        positions = host.count_up(count)
        weights = gradient_of(positions * 0 + 1)
        is_used = weights != 0
        is_small = isinstance(count, int) and count <= _DIGIT
        targets = 0
        for unit in [1] if is_small else [1, _DIGIT]:
            digits = gradient_of(positions // unit % _DIGIT) / weights
            digits = host.where(is_used, digits, 0).round()
            targets += unit * host.cast(digits, Layout(digits.shape, positions.dtype))
        terms = weights * host.where(is_used, tangent.reshape(-1), 0)
        found[result] = host.sum_by(host.where(is_used, targets, count), terms, count)
    return found


def _transpose(
    host: Host, plan: Plan, rule: Rule, record: Record, tangents: Mapping[str, Array]
) -> dict[str, Array]:
    """The gradient op's own gradient for what comes in, with the tangents coming in to it."""
    inner, declared = plan_of(rule.op), rule.op.schema
    incoming = {
        each.name: slot.name
        for each, slot in zip(declared.arguments, rule.inputs, strict=True)
        if slot and slot.field == "gradients"
    }
    served = {declared.returns[rule.serves[name]].name: each for name, each in tangents.items()}
    if not incoming.keys() <= inner.rule_of.keys() or not inner.differentiable_results >= {*served}:
        raise NotImplementedError(
            f"{plan.op.caller} has no forward-mode derivative by {' and '.join(tangents)}: "
            "use reverse mode, or detach what need not be differentiated"
        )
    at_zero = record.replace({})
    at_zero.gradients = {}
    at_zero = _with_zero_gradients(host, at_zero)
    values = [
        each.default if value is LEFT_OUT else value
        for each, value in zip(declared.arguments, rule.values_from(at_zero), strict=True)
    ]
    nested = inner.record(values, Pullback(plan, rule).run(host, at_zero))
    nested.filled = _filled_inputs(plan, rule, record)
    nested.gradients = {
        name: host.cast(tangent, nested.result_layouts[name]) for name, tangent in served.items()
    }
    total: dict[str, Array] = {}
    for each in dict.fromkeys(inner.rule_of[name] for name in incoming):
        found = Pullback(inner, each).compute(host, _with_zero_gradients(host, nested))
        for name in filter(incoming.__contains__, found):
            _add(total, {incoming[name]: found[name]})
    return total


def _filled_inputs(plan: Plan, rule: Rule, record: Record) -> dict[str, Array]:
    """`record.filled`, by the gradient op's names for the same sizes."""
    schema, filled = plan.op.schema, {}
    sources = {Slot("arguments", each.name): each for each in schema.arguments}
    for each in schema.returns:
        sources[Slot("results", each.name)] = sources[Slot("gradients", each.name)] = each
    for parameter, slot in zip(rule.op.schema.arguments, rule.inputs, strict=True):
        if slot in sources:
            for ours, theirs in zip(_sizes_of(sources[slot]), _sizes_of(parameter), strict=False):
                if ours in record.filled and theirs:
                    filled[theirs] = record.filled[ours]
        elif slot and slot.field == "sizes" and slot.name in record.filled:
            filled[parameter.name] = record.filled[slot.name]
    return filled


def _sizes_of(parameter: Parameter) -> list[str | None]:
    """The size of each axis of its first shape, up to the first group."""
    sizes: list[str | None] = []
    for axis in parse_shape(parameter.shapes[0]) if parameter.shapes else ():
        if axis.is_group:
            break
        sizes.append(axis.size)
    return sizes


def _add(total: dict[Any, Array], terms: Mapping[Any, Array]) -> None:
    for key, term in terms.items():
        total[key] = total[key] + term if key in total else term
