"""What must hold of any call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike import Handle, OpError
from open3dlike._bridge.binding import Binding
from open3dlike.contract import evaluate
from open3dlike.schema import Parameter
from open3dlike.testing._draw import Call
from open3dlike.testing._values import forbids_nan, limits


def check_call(call: Call) -> Any:
    """Make the call, and raise AssertionError unless the op behaves.

    A broken call must raise an OpError or a TypeError that names the culprit. A valid one must give
    results that keep the contract, and the same bits for clean copies of its arrays; or the op may
    refuse it with an OpError or a MemoryError. Neither may change its inputs.

    Returns the result, or the exception if the call was refused.
    """
    clean = {name: _cleaned(value) for name, value in call.arguments.items()}
    try:
        result = call()
    except (OpError, TypeError, MemoryError) as error:
        if call.culprit is None:
            _demand(not isinstance(error, TypeError), f"a valid call raised {error!r}")
        else:
            # Two arguments that disagree may be blamed on either.
            names_it = call.culprit in str(error) or "too long on axis" in str(call.fault)
            _demand(names_it, f"{error!r} does not name {call.culprit}, which is {call.fault}")
        result = error
    else:
        _demand(call.culprit is None, f"no error, though {call.culprit} is {call.fault}")
        _check_results(call, result)
        _demand(_same(result, call.op(**clean)), "clean copies of the arrays give other results")
    for name, value in call.arguments.items():
        _demand(_same(_cleaned(value), clean[name]), f"the op changed its input {name}")
    return result


def _demand(holds: Any, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return np.array(value, value.dtype.newbyteorder("="), order="C")
    return value


def _same(first: Any, second: Any) -> bool:
    """Numbers and arrays bit for bit. Of a handle, only its sizes can be seen."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, Handle):
        return bool(first._shape == second._shape)
    if isinstance(first, float):
        return _same(np.array(first), np.array(second))
    if isinstance(first, np.ndarray):
        same_type = (first.shape, first.dtype) == (second.shape, second.dtype)
        return same_type and first.tobytes() == second.tobytes()
    return bool(first == second)


def _check_results(call: Call, result: Any) -> None:
    schema, names = call.op.schema, dict(call.names)
    values = result if len(schema.returns) > 1 or schema.list_result else [result]
    arrays = [
        (parameter, item)
        for parameter, value in zip(schema.returns, values, strict=False)
        for item in (value or [] if parameter.is_list else [value])
        if isinstance(item, np.ndarray)
    ]
    binding = Binding(call.op, call.op.bind(**call.arguments))
    for parameter, array in arrays:
        binding.learn_from(schema.returns.index(parameter), array.shape)
    names |= binding.lengths
    for parameter, array in arrays:
        if array.size and not (parameter.unless and evaluate(parameter.unless, names)):
            _demand(
                _keeps_rule(parameter, array, names),
                f"the result {parameter.name} breaks its rule: {parameter.rule}",
            )


def _keeps_rule(parameter: Parameter, array: NDArray[Any], names: dict[str, Any]) -> Any:
    total = None if parameter.total is None else evaluate(parameter.total, names)
    if parameter.splits:
        ends = np.diff(array, prepend=0, append=array[-1] if total is None else total)
        return (ends >= 0).all() and (parameter.splits == "within" or ends[0] == ends[-1] == 0)
    if total is not None and array.sum() != total:
        return False
    if not forbids_nan(parameter):
        return True
    low, high = limits(parameter, array.dtype, names)
    return low <= array.min().item() and array.max().item() <= high
