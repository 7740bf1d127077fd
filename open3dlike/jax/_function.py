"""An op as a function on JAX's arrays, and the choice of a call's route."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from open3dlike import Op
from open3dlike._open3dlike import LEFT_OUT
from open3dlike.jax import _arguments
from open3dlike.jax._call import Call, Size
from open3dlike.jax._host import call_with_derivatives
from open3dlike.jax._padding import has_padding


def wrap(op: Op) -> Callable[..., Any]:
    """Return an op of any library as a function that JAX can trace and differentiate.

    The function takes the op's arguments and the keyword `size`, or `size_` if the op has a `size`
    of its own. That is the room for each length that only the run decides: an int for all of them,
    or a dict by their names in the contract. Results are padded to it.
    """
    if not isinstance(op, Op):
        raise TypeError(f"wrap needs an op, got {type(op).__name__}")
    keyword = "size_" if "size" in op.keywords else "size"

    def function(*args: Any, **kwargs: Any) -> Any:
        size = kwargs.pop(keyword, None)
        values = op.bind(*args, **kwargs)
        if size is None and not _arguments.is_traced(values) and not has_padding(op, values):
            return _call_on_numpy(op, values)
        return _call_on_xla(op, values, size)

    function.__name__ = function.__qualname__ = op.__name__
    function.__module__ = op.__module__.replace("open3dlike.ops", "open3dlike.jax.ops")
    function.__doc__ = op.__doc__
    parameters = [
        each.replace(annotation=each.empty) for each in op.__signature__.parameters.values()
    ]
    parameters.append(inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None))
    vars(function).update(schema=op.schema, __signature__=inspect.Signature(parameters))
    return function


def call_through_jax(op: Op, *values: Any) -> Any:
    """For a tracer that is passed to the op itself."""
    return _call_on_xla(op, values, None)


def _call_on_numpy(op: Op, values: Sequence[Any]) -> Any:
    """It needs no compilation, and its results have their exact lengths."""
    _arguments.refuse_wide_data(op, values)
    pairs = zip(op.keywords, map(_arguments.to_numpy, values), strict=True)
    output = op(**{name: value for name, value in pairs if value is not LEFT_OUT})
    returns = op.schema.returns
    results = output if len(returns) > 1 or op.schema.list_result else [output] * len(returns)
    arrays = [each[0] if isinstance(each, list) and each else each for each in results]
    _arguments.warn_of_rounding(
        op,
        [
            each.dtype.name if isinstance(each, np.ndarray) and each.size else None
            for each in arrays
        ],
    )
    named = zip(returns, results, strict=True)
    return _pack(op, [_arguments.from_numpy(op, each.name, result) for each, result in named])


def _call_on_xla(op: Op, given: Sequence[Any], size: Size) -> Any:
    _arguments.refuse_wide_data(op, given)
    values = _arguments.convert(op, given)
    call = Call(op, values, size)
    pairs = zip(op.schema.returns, call.types, strict=True)
    _arguments.warn_of_rounding(
        op, [t.dtype if each.kind == "Tensor" and t.shape != (0,) else None for each, t in pairs]
    )
    return _pack(op, call_with_derivatives(call, values, {}))


def _pack(op: Op, results: list[Any]) -> Any:
    if op.schema.list_result:
        return results
    if op.result_type:
        return op.result_type(*results)
    return results[0] if results else None
