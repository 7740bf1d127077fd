"""An op's arguments in a traced call, and what JAX's lack of 64-bit types means for any call.

Tracers and JAX's arrays pass as they are. The extension converts all else, so the rules are those
of any other call.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from open3dlike import Op, OpError
from open3dlike._bridge.binding import NUMBER_KINDS
from open3dlike.schema import Parameter

_ADVICE = "turn on jax_enable_x64"


def is_traced(value: Any) -> bool:
    """Whether it is or holds a tracer, or a symbolic length of `jax.export`."""
    if isinstance(value, list | tuple):
        return any(map(is_traced, value))
    return isinstance(value, jax.core.Tracer) or jax.export.is_symbolic_dim(value)


def convert(op: Op, values: Sequence[Any]) -> list[Any]:
    return [_convert(op, place, value) for place, value in enumerate(values)]


def _convert(op: Op, place: int, value: Any) -> Any:
    parameter = op.schema.arguments[place]
    if parameter.kind == "Tensor" and not parameter.is_list:
        if isinstance(value, jax.Array):
            return value
        return jnp.asarray(value) if is_traced(value) else op.convert_argument(place, value)
    if parameter.kind == "Tensor" and isinstance(value, list | tuple):
        kept = [isinstance(each, jax.Array) or is_traced(each) for each in value]
        others = op.convert_argument(
            place, [0 if k else e for k, e in zip(kept, value, strict=True)]
        )
        return [jnp.asarray(e) if k else o for k, e, o in zip(kept, value, others, strict=True)]
    if parameter.kind not in NUMBER_KINDS or not is_traced(value):
        return op.convert_argument(place, to_numpy(value))
    if not parameter.is_list:
        return _traced_number(op, parameter, value)
    is_single = not isinstance(value, list | tuple) and not np.ndim(jnp.asarray(value))
    items = [value] * parameter.list_length if is_single and parameter.list_length else list(value)
    others = op.convert_argument(place, [0 if is_traced(e) else to_numpy(e) for e in items])
    return [
        _traced_number(op, parameter, item) if is_traced(item) else other
        for item, other in zip(items, others, strict=True)
    ]


def _traced_number(op: Op, parameter: Parameter, value: Any) -> Any:
    number = jnp.asarray(value)
    kinds = {"int": ("integral",), "float": ("integral", "real floating"), "bool": ("bool",)}
    if number.ndim or not jnp.isdtype(number.dtype, kinds[parameter.kind]):
        raise TypeError(
            f"{op.caller}: {parameter.name} must be one {parameter.kind}, "
            f"got {number.dtype} of shape {list(number.shape)}"
        )
    return value


def to_numpy(value: Any) -> Any:
    """For a value with no tracer. On the CPU, this copies nothing."""
    if type(value) in (list, tuple):
        return type(value)(map(to_numpy, value))
    return np.asarray(value) if isinstance(value, jax.Array) else value


def refuse_wide_data(op: Op, values: Sequence[Any]) -> None:
    """Refuses float64 arrays where the op would follow them, and JAX could not hold its results."""
    if jax.config.jax_enable_x64:
        return
    for parameter, value in zip(op.schema.arguments, values, strict=True):
        follows = parameter.role == "data" and "float32" in (parameter.dtypes or ["float32"])
        for item in value if parameter.is_list and isinstance(value, list | tuple) else [value]:
            is_wide = isinstance(item, np.ndarray) and item.dtype.kind == "f" and item.itemsize > 4
            if parameter.kind == "Tensor" and follows and is_wide and item.size:
                raise OpError(
                    f"{op.caller}: {parameter.name} is float64, and JAX has only float32 now; "
                    f"{_ADVICE}, or subtract a nearby origin and convert it to float32 yourself"
                )


def warn_of_rounding(op: Op, dtypes: Sequence[Any]) -> None:
    """`dtypes` has the op's own for each array result, and None for the others."""
    rounded = [
        each.name
        for each, dtype in zip(op.schema.returns, dtypes, strict=True)
        if dtype in ("float64", "complex128") and jax.dtypes.canonicalize_dtype(dtype) != dtype
    ]
    if rounded:
        warnings.warn(
            f"{op.caller}: JAX gets {' and '.join(rounded)} rounded to single precision; "
            f"to keep the op's double precision, {_ADVICE}",
            stacklevel=4,
        )


def from_numpy(op: Op, name: str, value: Any) -> Any:
    """A result of a call that NumPy's route has made."""
    if isinstance(value, list):
        return [from_numpy(op, name, each) for each in value]
    if not isinstance(value, np.ndarray | int | float):
        return value
    array = np.asarray(value)
    narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
    if narrow is not array and array.dtype.kind in "iu" and not np.array_equal(narrow, array):
        raise OpError(f"{op.caller}: {name} has values that do not fit 32 bits; {_ADVICE}")
    return jax.device_put(narrow)
