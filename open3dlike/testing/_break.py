"""The ways to break one argument of a valid call."""

import dataclasses
from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike.contract import evaluate, parse_shape
from open3dlike.schema import Parameter
from open3dlike.testing._draw import Call
from open3dlike.testing._values import forbids_nan, limits

_LEFT_OUT = object()
Faults = Iterator[tuple[str, Any]]


def break_call(call: Call, random: Random) -> Call | None:
    """None if the op has no arguments."""
    pairs = list(zip(call.op.keywords, call.op.schema.arguments, strict=True))
    if not pairs:
        return None
    name, parameter = random.choice(pairs)
    fault, value = random.choice(list(_faults(call, parameter, call.arguments[name], random)))
    arguments = {**call.arguments, name: value}
    if value is _LEFT_OUT:
        del arguments[name]
    return dataclasses.replace(call, arguments=arguments, culprit=parameter.name, fault=fault)


def _faults(call: Call, parameter: Parameter, value: Any, random: Random) -> Faults:
    yield "of the wrong kind", 1.5 if parameter.kind in ("str", "Handle") else "no such thing"
    if not parameter.has_default:
        yield "left out", _LEFT_OUT
    if not parameter.optional:
        yield "None", None
    if not parameter.is_list:
        yield from _item_faults(call, parameter, value, random)
    elif value:
        if parameter.list_length:
            yield "one item too long", [*value, value[0]]
        for fault, item in _item_faults(call, parameter, value[0], random):
            yield f"its first item {fault}", [item, *value[1:]]


def _item_faults(call: Call, parameter: Parameter, value: Any, random: Random) -> Faults:
    match parameter.kind:
        case "Tensor" if value is not None and not (
            parameter.may_be_absent and value.shape == (0,)
        ):
            yield from _form_faults(call, parameter, value)
            if value.size and not (parameter.unless and evaluate(parameter.unless, call.names)):
                yield from _content_faults(call, parameter, value, random)
        case "int":
            yield "a fraction", 0.5
            yield "beyond 64 bits", 2**64
            yield from _outside(parameter, np.dtype(np.int64), call)
        case "float":
            dtype = np.dtype(call.names.get(parameter.dtype_from or "", float))
            yield from ((fault, float(bad)) for fault, bad in _outside(parameter, dtype, call))
        case "str":
            yield "with a null character", "\0"
            if parameter.choices:
                yield "not among the choices", "?".join(parameter.choices) + "?"
        case "ScalarType" if parameter.dtypes and "complex128" not in parameter.dtypes:
            yield "not among the dtypes", np.complex128


def _form_faults(call: Call, parameter: Parameter, array: NDArray[Any]) -> Faults:
    yield "of objects", array.astype(object)
    if array.size:
        yield "masked", np.ma.array(array, mask=True)
        if parameter.dtypes and not any("complex" in each for each in parameter.dtypes):
            yield "complex", np.zeros(array.shape, complex)
        if parameter.role == "index":
            yield "of floats", array.astype(float)
    shapes = [parse_shape(each) for each in parameter.shapes]
    if not shapes or any(axis.is_group for axes in shapes for axis in axes):
        return
    extra = max(map(len, shapes)) + 1 - array.ndim
    yield "with too many axes", array.reshape(array.shape + (1,) * extra)
    if len(parameter.shapes) > 1:
        return
    fixed_elsewhere = {
        axis.length
        for other in call.op.schema.arguments
        if other is not parameter and len(other.shapes) == 1 and not other.is_list
        if call.names.get(other.name) is not None
        for axis in parse_shape(other.shapes[0])
    }
    for place, axis in enumerate(shapes[0]):
        if axis.length and (axis.length[0] == "number" or axis.length in fixed_elsewhere):
            widths = [(0, each == place) for each in range(array.ndim)]
            yield f"too long on axis {place}", np.pad(array, np.array(widths, int))


def _content_faults(
    call: Call, parameter: Parameter, array: NDArray[Any], random: Random
) -> Faults:
    def changed(place: int, value: Any) -> NDArray[Any]:
        copy = array.copy(order="C")
        copy.reshape(-1)[place] = value
        return copy

    place = random.randrange(array.size)
    total = None if parameter.total is None else evaluate(parameter.total, call.names)
    if parameter.splits:
        yield "with a negative split", changed(place, -1)
    if total is not None and total < np.iinfo(array.dtype).max:
        yield "past the total", changed(place, total + 1)
    if array.dtype.kind in "iuf":
        native = array.dtype.newbyteorder("=")
        yield from (
            (fault, changed(place, bad)) for fault, bad in _outside(parameter, native, call)
        )


def _outside(parameter: Parameter, dtype: np.dtype[Any], call: Call) -> Faults:
    low, high = limits(parameter, dtype, call.names)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        near = [("just too low", low - 1), ("just too high", high + 1)]
        far = [("far too low", info.min), ("far too high", info.max)]
        yield from (
            (fault, bad)
            for fault, bad in near + far
            if info.min <= bad <= info.max and not low <= bad <= high
        )
    elif forbids_nan(parameter):
        yield "NaN", np.nan
        for fault, end, outward in ("too low", low, -np.inf), ("too high", high, np.inf):
            if end != outward:
                with np.errstate(all="ignore"):
                    bad = np.nextafter(end, dtype.type(outward))
                yield fault, bad
