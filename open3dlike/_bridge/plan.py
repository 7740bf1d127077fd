"""What an op's contract says of its gradients, worked out once for each op."""

import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from open3dlike._bridge.binding import Binding
from open3dlike._bridge.record import Layout, Record, Slot
from open3dlike._library import sibling
from open3dlike._open3dlike import LEFT_OUT, Op
from open3dlike.contract import evaluate, names_in, parse_shape
from open3dlike.schema import Gradient, Parameter

_FIELDS = {
    "argument": "arguments",
    "result": "results",
    "gradient": "gradients",
    "size": "sizes",
    "choice": "choice",  # No field of a record: the slot's name is the value.
}
_NONE: frozenset[str] = frozenset()
_PLAIN_OPTIONS = {bool, int, str, type(LEFT_OUT)}


def may_be_real(parameter: Parameter) -> bool:
    """Whether it can be a float, or an array of floats or complex numbers."""
    if parameter.kind != "Tensor":
        return parameter.kind == "float"
    return not parameter.dtypes or any("float" in e or "complex" in e for e in parameter.dtypes)


@dataclass(frozen=True, eq=False)
class Rule:
    """One call of a gradient op."""

    op: Op
    #: Where each of its arguments comes from. None leaves it at its default.
    inputs: tuple[Slot | None, ...]
    #: For each forward argument that it serves, the place of that gradient among its results.
    serves: dict[str, int]

    def reads(self, field: str) -> set[str]:
        return {slot.name for slot in self.inputs if slot and slot.field == field}

    def values_from(self, record: Record) -> list[Any]:
        values = []
        for slot in self.inputs:
            if slot is None:
                values.append(LEFT_OUT)
            elif slot.field == "choice":
                values.append(slot.name)
            else:
                values.append(getattr(record, slot.field)[slot.name])
        return values


class Plan:
    """Get it from `plan_of`."""

    def __init__(self, op: Op) -> None:
        self.op, schema = op, op.schema
        self.rules = _find_rules(op)
        self.rule_of = {name: rule for rule in self.rules for name in rule.serves}
        #: For each argument that has a gradient, the results that depend on it.
        self.reaches = {name: rule.reads("gradients") for name, rule in self.rule_of.items()}
        self.differentiable_results: set[str] = set().union(*self.reaches.values())
        self.reduced = self.rule_of.keys() & schema.reduces
        self.linear = {
            name
            for name in self.rule_of.keys() & schema.linear
            if not self.rule_of[name].reads("results") & self.reaches[name]
        }
        #: The rules whose op is differentiated by its own clauses, and not by the forward op's.
        self.self_reliant = {
            rule
            for rule in self.rules
            if rule.op.schema.gradients and not rule.serves.keys() <= self.linear | self.reduced
        }
        #: For each real result, the arguments that it may depend on with no gradient declared.
        self.missing: dict[str, list[str]] = {}
        sources = [e.name for e in schema.arguments if may_be_real(e) or e.kind == "Handle"]
        for result in filter(may_be_real, schema.returns):
            if names := [each for each in sources if not self._accounts_for(each, result.name)]:
                self.missing[result.name] = names

        sizes = sorted(set().union(*(rule.reads("sizes") for rule in self.rules)))
        self._size_axes = {name: _find_axis(op, name) for name in sizes}
        options = {e.name: at for at, e in enumerate(schema.arguments) if e.kind in ("bool", "str")}
        self._switches = {
            each.name: each.condition
            for each in filter(may_be_real, schema.returns)
            if each.condition
            and each.shapes[1] == "[0]"
            and options.keys() >= {*names_in(each.condition)}
        }
        self._switch_places = sorted(
            {options[name] for test in self._switches.values() for name in names_in(test)}
        )
        self._results_off_for = functools.lru_cache(self._find_results_off)

    def _accounts_for(self, argument: str, result: str) -> bool:
        """Whether the contract gives the derivative, or shows that it is zero."""
        if (result, argument) in self.op.schema.constants:
            return True
        # The gradient of a linear argument does not depend on it, so nor does what that reads.
        if argument in self.linear and result in self.rule_of[argument].reads("results"):
            return True
        return argument in self.rule_of and result in self.differentiable_results

    def switched_off(self, values: Sequence[Any]) -> frozenset[str]:
        """The results that an option such as `return_distances` has left empty."""
        if not self._switches:
            return _NONE
        options = [*map(values.__getitem__, self._switch_places)]
        is_known = all(map(_PLAIN_OPTIONS.__contains__, map(type, options)))
        return self._results_off_for(*options) if is_known else _NONE

    def _find_results_off(self, *options: Any) -> frozenset[str]:
        declared = [self.op.schema.arguments[place] for place in self._switch_places]
        names = {
            each.name: each.default if value is LEFT_OUT else value
            for each, value in zip(declared, options, strict=True)
        }
        return frozenset(name for name, test in self._switches.items() if not evaluate(test, names))

    def slots_for(self, wanted: Collection[str]) -> set[Slot]:
        """The arguments and results that derivatives of any order by the `wanted` ones read."""
        slots: set[Slot | None] = set()
        for name in self.rule_of.keys() & wanted:
            slots.update(self.rule_of[name].inputs)
            if name in self.linear | self.reduced:  # The op is run again with this one replaced.
                others = (each.name for each in self.op.schema.arguments if each.name != name)
                slots.update(Slot("arguments", each) for each in others)
        return {slot for slot in slots if slot and slot.field in ("arguments", "results")}

    def record(self, values: Sequence[Any], results: Sequence[Any]) -> Record:
        """Of a call whose arguments are all given, in the order of the signature."""
        schema = self.op.schema
        record = Record({}, {}, self.find_sizes(values, results), {}, {})
        for each, value in zip(schema.arguments, values, strict=True):
            record.arguments[each.name] = value
            if each.name in self.rule_of and hasattr(value, "dtype"):
                record.argument_layouts[each.name] = Layout(value.shape, value.dtype)
        for each, value in zip(schema.returns, results, strict=True):
            record.results[each.name] = value
            if each.name in self.differentiable_results and value is not None:
                record.result_layouts[each.name] = Layout(value.shape, value.dtype)
        return record

    def find_sizes(self, values: Sequence[Any], results: Sequence[Any]) -> dict[str, Any]:
        """Those that the gradient ops ask for."""
        sizes = {}
        for name, found in self._size_axes.items():
            shape = getattr(values[found.place], "shape", ()) if found else ()
            if found is None or len(shape) < found.rank:  # [] is an array of no rows.
                break
            sizes[name] = shape[found.axis]
        else:
            return sizes
        binding = Binding(self.op, values)
        for place, result in enumerate(results):
            binding.learn_from(place, getattr(result, "shape", ()))
        return {name: binding.lengths.get(name) for name in self._size_axes}

    def no_gradient(self, result: str, argument: str, advice: str) -> str:
        """The message for a pair of `missing`. `advice` is how the framework detaches `{}`."""
        return (
            f"{self.op.caller}: {result} has no gradient for {argument}; "
            f"to treat it as a constant, detach it: {advice.format(argument)}"
        )


@functools.cache
def plan_of(op: Op) -> Plan:
    return Plan(op)


def _inputs_of(op: Op, gradient: Gradient) -> tuple[Slot | None, ...]:
    """One that the clause does not list takes the argument of its name, or else the result."""
    slots = {each.name: Slot("results", each.name) for each in op.schema.returns}
    slots |= {each.name: Slot("arguments", each.name) for each in op.schema.arguments}
    slots |= {each.parameter: Slot(_FIELDS[each.source], each.name) for each in gradient.inputs}
    return tuple(slots.get(each.name) for each in sibling(op, gradient.op).schema.arguments)


def _find_rules(op: Op) -> list[Rule]:
    """Autograd follows no list, so a clause that needs it to gives no rule."""
    lists = {Slot("arguments", each.name) for each in op.schema.arguments if each.is_list}
    unfollowed = {
        Slot("gradients", e.name) for e in op.schema.returns if e.is_list or e.kind != "Tensor"
    }
    rules: dict[Any, Rule] = {}
    for gradient in op.schema.gradients:
        inputs = _inputs_of(op, gradient)
        if Slot("arguments", gradient.argument) not in lists and unfollowed.isdisjoint(inputs):
            rule = Rule(sibling(op, gradient.op), inputs, {})
            rule = rules.setdefault((gradient.op, inputs), rule)
            rule.serves[gradient.argument] = gradient.result
    return list(rules.values())


@dataclass(frozen=True)
class _SizeAxis:
    place: int
    axis: int
    rank: int  #: The least that the argument has, unless it is an empty list.


def _find_axis(op: Op, size: str) -> _SizeAxis | None:
    """An argument that always shows the size. Reading it is far quicker than a Binding."""
    for place, each in enumerate(op.schema.arguments):
        is_plain = each.kind == "Tensor" and not (each.optional or each.is_list)
        axes = parse_shape(each.shapes[0]) if is_plain and len(each.shapes) == 1 else ()
        fixed = list(itertools.takewhile(lambda axis: not axis.is_group, axes))
        for position, axis in enumerate(fixed):
            if axis.size == size and not axis.offset:
                return _SizeAxis(place, position, len(fixed))
    return None
