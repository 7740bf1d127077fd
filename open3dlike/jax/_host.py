"""Calls with derivatives: JAX as the host of `open3dlike._bridge.derivatives`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from open3dlike import Op
from open3dlike._bridge import derivatives
from open3dlike._bridge.derivatives import Pullback
from open3dlike._bridge.plan import Plan, plan_of
from open3dlike._bridge.record import Layout, Record, Slot
from open3dlike.jax._arguments import convert
from open3dlike.jax._call import Call
from open3dlike.jax._linear import linear

#: From a record, and arrays by some key, to arrays by another. Zeros may be left out.
Derivative = Callable[[Record, dict[Any, Any]], Mapping[Any, Any]]


class _Arrays:
    """Takes JAX's arrays out of nested values, and later puts others in their places."""

    def __init__(self, nest: Any) -> None:
        leaves, self._structure = jax.tree.flatten(nest)
        self._places = [at for at, each in enumerate(leaves) if isinstance(each, jax.Array)]
        self._rest = [None if isinstance(each, jax.Array) else each for each in leaves]

    def of(self, nest: Any) -> list[Any]:
        leaves = jax.tree.leaves(nest)
        return [leaves[at] for at in self._places]

    def put(self, arrays: Sequence[Any], *, alone: bool = False) -> Any:
        """With `alone`, None stands for all other values."""
        leaves = [None] * len(self._rest) if alone else list(self._rest)
        for place, array in zip(self._places, arrays, strict=True):
            leaves[place] = array
        return jax.tree.unflatten(self._structure, leaves)


def _is_real(value: Any) -> bool:
    return isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jnp.inexact)


def _moves(tangent: Any) -> bool:
    return not isinstance(tangent, SymbolicZero) and _is_real(tangent)


def _derive(
    record: Record,
    tangents: Mapping[Any, Any],
    like: Mapping[Any, Any],
    forward: Derivative,
    backward: Derivative,
) -> dict[Any, Any]:
    """The tangents of the arrays in `like`, by a map that JAX can run or transpose."""
    values = dict(record.values())
    arrays, rest = _Arrays(values), record.replace(dict.fromkeys(values))
    inputs, layouts = list(tangents), {key: Layout(e.shape, e.dtype) for key, e in like.items()}

    def run(constants: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        found = forward(rest.replace(arrays.put(constants)), dict(zip(inputs, given, strict=True)))
        return [found[key] if key in found else HOST.zeros(each) for key, each in layouts.items()]

    def transpose(constants: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        incoming = {key: each for key, each in zip(layouts, given, strict=True) if each is not None}
        found = backward(rest.replace(arrays.put(constants)), incoming)
        return [found.get(key) for key in inputs]

    results = linear(
        run, transpose, arrays.of(values), list(tangents.values()), list(like.values())
    )
    return dict(zip(like, results, strict=True))


def _refusal(message: str, tangent: Any, like: Any) -> Any:
    """A tangent that raises if a derivative comes to need it."""

    def refuse(*_: Any) -> NoReturn:
        raise NotImplementedError(message)

    return linear(refuse, refuse, [], [tangent], [like])[0]


def _result_tangents(plan: Plan, record: Record, moving: Mapping[str, list[Any]]) -> dict[str, Any]:
    """`moving` has the tangents of each argument that has any."""
    off = plan.switched_off(list(record.arguments.values()))
    real = {
        name: each for name, each in record.results.items() if _is_real(each) and name not in off
    }
    given = {name: each[0] for name, each in moving.items() if name in plan.rule_of}
    wanted = list(given)
    like = {name: real[name] for name in real if any(name in plan.reaches[each] for each in given)}

    def backward(kept: Record, incoming: dict[str, Any]) -> Mapping[str, Any]:
        kept.gradients = incoming
        return derivatives.backward(HOST, plan, kept, wanted)

    def forward(kept: Record, tangents: dict[str, Any]) -> Mapping[str, Any]:
        return derivatives.forward(HOST, plan, kept, tangents)

    found = {}
    if like:
        slots = plan.slots_for(wanted)
        unread = [
            slot for slot, _ in record.values() if slot not in slots and slot.field != "filled"
        ]
        found = _derive(record.replace(dict.fromkeys(unread)), given, like, forward, backward)
    for name, result in real.items():
        for argument in filter(moving.__contains__, plan.missing.get(name, ())):
            message = plan.no_gradient(name, argument, "pass jax.lax.stop_gradient({})")
            for tangent in moving[argument]:
                term = _refusal(message, tangent, result)
                found[name] = found[name] + term if name in found else term
    return found


def call_with_derivatives(
    call: Call, values: Sequence[Any], filled: Mapping[str, Any]
) -> list[Any]:
    schema, plan = call.op.schema, plan_of(call.op)
    nest = list(values), dict(filled)
    arrays = _Arrays(nest)

    def run(*given: Any) -> Any:
        return _varying_like(given, call.run(*arrays.put(given)))

    def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        results, lengths = differentiable(*primals)
        arguments, filled = arrays.put(primals)
        record = plan.record(arguments, results)
        record.sizes, record.filled = record.sizes | call.sizes, filled | lengths
        layouts = record.argument_layouts.items()
        record.argument_layouts = {n: e for n, e in layouts if _is_real(record.arguments[n])}
        by_argument, _ = arrays.put(
            [each if _moves(each) else None for each in tangents], alone=True
        )
        moving = {
            each.name: leaves
            for each, tangent in zip(schema.arguments, by_argument, strict=True)
            if (leaves := jax.tree.leaves(tangent))
        }
        found = _result_tangents(plan, record, moving)
        result_tangents = [
            found[each.name] if each.name in found else _zero(result)
            for each, result in zip(schema.returns, results, strict=True)
        ]
        return (results, lengths), (result_tangents, jax.tree.map(_zero, lengths))

    differentiable = jax.custom_jvp(run)
    differentiable.defjvp(jvp, symbolic_zeros=True)
    operands = arrays.of(nest)
    results: list[Any] = differentiable(*_varying_like(operands, operands))[0]
    return results


def _varying_like(operands: Sequence[Any], nest: Any) -> Any:
    """In `shard_map`, an array's type says along which axes of the mesh it differs."""

    def axes_of(array: Any) -> frozenset[Any]:
        return frozenset(jax.typeof(array).manual_axis_type.varying)

    if not (axes := frozenset().union(*map(axes_of, operands))):
        return nest
    return jax.tree.map(
        lambda each: jax.lax.pcast(each, tuple(axes - axes_of(each)), to="varying"), nest
    )


def _zero(primal: Any) -> Any:
    return zero_from_primal(primal, symbolic_zeros=True)


class _Host:
    def call(
        self, op: Op, values: Sequence[Any], sizes: Mapping[str, Any], filled: Mapping[str, Any]
    ) -> Sequence[Any]:
        values = convert(op, values)
        return call_with_derivatives(Call(op, values, known=sizes), values, filled)

    def pull_back(self, pullback: Pullback, record: Record) -> dict[str, Any]:
        values = dict(record.values())
        arrays, rest = _Arrays(values), record.replace(dict.fromkeys(values))

        def compute(*given: Any) -> dict[str, Any]:
            return pullback.compute(self, rest.replace(arrays.put(given)))

        def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
            gradients = differentiable(*primals)
            by_slot = arrays.put([each if _moves(each) else None for each in tangents], alone=True)
            moving = {
                slot: leaves[0] for slot, e in by_slot.items() if (leaves := jax.tree.leaves(e))
            }
            wanted: list[Slot] = list(moving)
            return gradients, _derive(
                rest.replace(arrays.put(primals)),
                moving,
                gradients,
                lambda kept, given: pullback.forward(self, kept, given),
                lambda kept, directions: pullback.backward(self, kept, directions, wanted),
            )

        differentiable = jax.custom_jvp(compute)
        differentiable.defjvp(jvp, symbolic_zeros=True)
        found: dict[str, Any] = differentiable(*arrays.of(values))
        return found

    def zeros(self, layout: Layout) -> Any:
        return jnp.zeros(layout.shape, layout.dtype)

    def cast(self, array: Any, layout: Layout) -> Any:
        return array.reshape(layout.shape).astype(layout.dtype)

    def constant(self, value: Any) -> Any:
        return jax.lax.stop_gradient(value) if isinstance(value, jax.Array) else value

    def at_least_float32(self, dtype: Any) -> Any:
        return jnp.promote_types(dtype, jnp.float32)

    def count_up(self, count: Any) -> Any:
        return jnp.arange(count)

    def where(self, condition: Any, yes: Any, no: Any) -> Any:
        return jnp.where(condition, yes, no)

    def sum_by(self, targets: Any, terms: Any, count: Any) -> Any:
        return jax.ops.segment_sum(terms, targets, count)


HOST = _Host()
